package simulation

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

// script writes a history by hand.
type script struct{ *history }

// write adds a record that is acknowledged at offset, or is refused if that is noOffset.
func (s script) write(p partition, offset int64, changes ...func(*record)) *record {
	r := &record{attempt: s.begin(), id: fmt.Sprint("r", len(s.records)), partition: p, value: []byte("v"), time: s.began, offset: noOffset, mustBeAt: noOffset}
	if s.addRecord(r); offset != noOffset {
		s.acknowledge([]*record{r}, offset)
	}
	for _, change := range changes {
		change(r)
	}
	return r
}

// show adds a committed read from offset 0, in which nil is a gap.
func (s script) show(p partition, records ...*record) {
	r := read{partition: p, next: int64(len(records)), committedOnly: true, ended: s.now()}
	for offset, shown := range records {
		if shown != nil {
			r.saw = append(r.saw, sighting{int64(offset), shown})
		}
	}
	s.reads = append(s.reads, r)
}

func (s script) audit(p partition, start, end int64, after time.Duration) {
	s.bounds = append(s.bounds, bounds{partition: p, start: start, end: end, time: s.began.Add(after), audited: true, begun: s.now(), ended: s.now()})
}

func (s script) commit(value int64, generation int32, t *txn) {
	s.commits = append(s.commits, &offsetCommit{attempt: attempt{begun: s.now(), acked: s.now()}, value: value, generation: generation, txn: t})
}

func (s script) fetch(value int64) {
	s.fetches = append(s.fetches, offsetFetch{value: value, begun: s.now(), ended: s.now()})
}

func TestTheCheckerTellsEachAnomalyFromItsLawfulTwin(t *testing.T) {
	p := kept[0]
	inDoubt := func(r *record) { r.doubted = true }
	tombstone := func(r *record) { r.value = nil }
	in := func(t *txn) func(*record) { return func(r *record) { r.txn = t } }
	aborted := &txn{attempt: attempt{begun: never, acked: never}}
	unanswered := &txn{attempt: attempt{acked: never, doubted: true}}
	for i, tc := range []struct {
		want string // The start of a violation, or "" for none.
		play func(s script)
	}{
		{"", func(s script) { s.show(p, s.write(p, 0), s.write(p, 1)) }},
		{"lost", func(s script) { s.write(p, 0); s.show(p, nil, s.write(p, 1)) }},
		{"lost", func(s script) { s.write(p, 0); s.audit(p, 0, 0, 0) }},
		{"lost", func(s script) { s.write(p, 0).offset = noOffset }},
		{"lost", func(s script) { s.show(p, s.write(p, noOffset, inDoubt)); s.audit(p, 0, 0, 0) }},
		{"two records at one offset", func(s script) { s.write(p, 0); s.write(p, 0) }},
		{"duplicated", func(s script) { r := s.write(p, 0); s.show(p, r, r) }},
		{"reordered", func(s script) { s.write(p, 1); s.write(p, 0) }},
		{"reordered", func(s script) {
			first, second := s.write(p, noOffset, inDoubt), s.write(p, noOffset, inDoubt)
			second.after = first
			s.show(p, second, first)
		}},
		{"", func(s script) { s.show(p, s.write(p, noOffset, inDoubt)) }},
		{"reported as failed", func(s script) { s.show(p, s.write(p, noOffset)) }},
		{"condition ignored", func(s script) { s.write(p, 1).mustBeAt = 0 }},

		{"", func(s script) { s.write(p, 0, in(aborted)); s.show(p, nil) }},
		{"aborted read", func(s script) { s.show(p, s.write(p, 0, in(aborted))) }},
		{"", func(s script) { s.write(p, 0, in(unanswered)); s.show(p, nil) }},
		{"lost", func(s script) {
			s.write(web, 0, in(unanswered))
			s.show(web, nil)
			s.show(p, s.write(p, 0, in(unanswered)))
		}},

		{"", func(s script) { s.write(compacted, 0); s.show(compacted, nil, s.write(compacted, 1)) }},
		{"lost", func(s script) { s.write(compacted, 0); s.write(compacted, 1, in(aborted)); s.show(compacted, nil, nil) }},
		{"", func(s script) { s.write(compacted, 0); s.write(compacted, 1, tombstone); s.show(compacted, nil, nil) }},
		{"undeleted", func(s script) {
			r := s.write(compacted, 0)
			s.write(compacted, 1, tombstone)
			s.show(compacted, r, nil)
		}},

		{"", func(s script) { s.write(expiring, 0); s.audit(expiring, 1, 1, retention) }},
		{"lost", func(s script) { s.write(expiring, 0); s.audit(expiring, 1, 1, 0) }},
		{"lost", func(s script) { s.write(p, 0); s.audit(p, 1, 1, retention) }},
		{"went back", func(s script) { s.audit(expiring, 1, 1, 0); s.audit(expiring, 0, 1, 0) }},
		{"undeleted", func(s script) { s.deletions = []*deletion{{before: 1}}; s.audit(expiring, 0, 1, 0) }},

		{"", func(s script) { s.commit(1, 1, nil); s.commit(2, 1, aborted); s.fetch(1) }},
		{"lost", func(s script) { s.commit(1, 1, nil); s.commit(2, 1, nil); s.fetch(1) }},
		{"aborted read", func(s script) { s.commit(1, 1, aborted); s.fetch(1) }},
		{"two assignments", func(s script) { s.assignments = []assignment{{generation: 1, plan: "a"}, {generation: 1, plan: "b"}} }},
		{"not fenced", func(s script) { s.assignments = []assignment{{generation: 2}}; s.commit(1, 1, nil) }},
	} {
		h := newHistory()
		tc.play(script{h})
		found := check(h)
		if tc.want == "" && len(found) > 0 || tc.want != "" && !slices.ContainsFunc(found, func(v string) bool { return strings.HasPrefix(v, tc.want) }) {
			t.Errorf("case %d: found %q, want %q", i, found, tc.want)
		}
	}
}
