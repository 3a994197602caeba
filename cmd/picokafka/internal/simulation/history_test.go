package simulation

import (
	"bytes"
	"fmt"
	"math"
	"strings"
	"sync"
	"time"
)

// The states that the quick set of seeds must reach between them.
const (
	acknowledged  = "records acknowledged"
	committed     = "transactions committed"
	landedUnseen  = "calls that took effect and reported failure"
	objectDeleted = "data objects deleted"
	snapshotRead  = "snapshot chunks read"
	tookOver      = "failovers"
	writerFenced  = "live processes fenced"
	offsetStored  = "group offsets committed"
	compactedAway = "records compacted away"
	expired       = "records expired or deleted"
	matchWon      = "conditional appends won"
)

// Rarer states, which are only counted.
const (
	segmentAdopted = "WAL files adopted"
	tornFrameCut   = "torn WAL frames cut"
)

var milestones = []string{
	acknowledged, committed, landedUnseen, objectDeleted, snapshotRead, tookOver, writerFenced, offsetStored, compactedAway, expired, matchWon,
}

// moment orders events. The fake clock cannot, since it stands still while anything runs.
type moment int

// never is the moment of what has not happened.
const never moment = math.MaxInt

const noOffset = -1

// attempt is what a client knows of a change that it asked for.
type attempt struct {
	begun, acked moment
	// doubted says that some request for it went unanswered, or was answered with a timeout.
	doubted bool
}

func (a attempt) isAcked() bool   { return a.acked != never }
func (a attempt) isRefused() bool { return !a.isAcked() && !a.doubted }

// record is one that a client tried to write. Its id travels in a header.
type record struct {
	attempt
	id        string
	partition partition
	key       string
	value     []byte // Nil for a tombstone.
	time      time.Time
	offset    int64 // From the acknowledgement, if that gave one.
	// mustBeAt is the only offset that a conditional append allows.
	mustBeAt int64
	// after is the record that its writer had numbered just before it.
	after *record
	txn   *txn
}

// txn is a transaction. Its attempt is that of the commit, which may never have begun.
type txn struct {
	attempt
	name string
}

type sighting struct {
	offset int64
	record *record
}

// read is a reply's claim that offsets from up to next hold just these records.
type read struct {
	partition     partition
	from, next    int64
	committedOnly bool
	saw           []sighting
	ended         moment
}

// bounds is a reply's claim of where a partition starts, and that it reaches end.
type bounds struct {
	partition  partition
	start, end int64
	time       time.Time
	// audited replies come from a calm cluster, and so are not stale.
	audited      bool
	begun, ended moment
}

// deletion is a DeleteRecords on the expiring partition.
type deletion struct {
	attempt
	before int64
}

// position is where a group stores an offset. Each has one writer, whose values rise.
type position struct {
	group string
	index int32
}

type offsetCommit struct {
	attempt
	position   position
	value      int64
	generation int32
	txn        *txn
}

type offsetFetch struct {
	position     position
	value        int64
	begun, ended moment
}

// assignment is a completed SyncGroup. Its plan is made up by the generation's leader.
type assignment struct {
	generation int32
	plan       string
	ended      moment
}

// history is all that the clients did and saw. An attempt is changed only by the client that made it.
type history struct {
	began time.Time

	mu          sync.Mutex
	clock       moment
	text        bytes.Buffer
	counts      map[string]int
	violations  []string
	records     map[string]*record
	ends        map[partition]int64 // The furthest that any client has been told of.
	reads       []read
	bounds      []bounds
	deletions   []*deletion
	commits     []*offsetCommit
	fetches     []offsetFetch
	assignments []assignment
}

func newHistory() *history {
	return &history{began: time.Now(), counts: map[string]int{}, records: map[string]*record{}, ends: map[partition]int64{}}
}

func (h *history) now() moment {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.clock++
	return h.clock
}

func (h *history) begin() attempt { return attempt{begun: h.now(), acked: never} }

func (h *history) note(actor, format string, args ...any) {
	h.mu.Lock()
	defer h.mu.Unlock()
	fmt.Fprintf(&h.text, "%10.6f %-12s %s\n", time.Since(h.began).Seconds(), actor, fmt.Sprintf(format, args...))
}

func (h *history) linesOf(actor string) string {
	var lines strings.Builder
	for line := range strings.Lines(h.text.String()) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[1] == actor {
			lines.WriteString(line)
		}
	}
	return lines.String()
}

func (h *history) count(what string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.counts[what]++
}

// violate is for what is wrong on sight.
func (h *history) violate(format string, args ...any) {
	h.note("VIOLATION", format, args...)
	keep(h, &h.violations, fmt.Sprintf(format, args...))
}

func (h *history) isViolated() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.violations) > 0
}

// keep adds an event to one of h's lists.
func keep[T any](h *history, list *[]T, event T) {
	h.mu.Lock()
	defer h.mu.Unlock()
	*list = append(*list, event)
}

func (h *history) addRecord(r *record) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.records[r.id] = r
}

// acknowledge takes noOffset for a repeat whose reply names none.
func (h *history) acknowledge(batch []*record, base int64) {
	for i, r := range batch {
		h.count(acknowledged)
		if r.acked = h.now(); base != noOffset {
			r.offset = base + int64(i)
			h.reach(r.partition, r.offset+1)
		}
	}
}

// reach notes that p holds the offsets below end, and returns the furthest such end.
func (h *history) reach(p partition, end int64) int64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ends[p] = max(h.ends[p], end)
	return h.ends[p]
}

// sight adds to r a record that was read, which must be one that was written there.
func (h *history) sight(r *read, offset int64, id, key string, value []byte) {
	h.mu.Lock()
	written := h.records[id]
	h.mu.Unlock()
	if written == nil || written.partition != r.partition || written.key != key || !bytes.Equal(written.value, value) {
		h.violate("%v holds at %d what nobody wrote there: id %q, key %q, value %.40q", r.partition, offset, id, key, value)
		return
	}
	r.saw = append(r.saw, sighting{offset, written})
}
