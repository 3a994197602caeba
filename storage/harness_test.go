package storage_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"maps"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/batch"
	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/codec"
	"github.com/picokafka/picokafka/storage/objstore"
	"github.com/picokafka/picokafka/storage/vfs"
	"github.com/picokafka/picokafka/storage/vfs/vfstest"
	"github.com/picokafka/picokafka/storage/wal"
	"github.com/picokafka/picokafka/storage/wal/filewal"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	errInjected = errors.New("injected fault")
	quiet       = slog.New(slog.DiscardHandler)
)

// Besides the file system's operations, a hook sees these two around each commit.
const (
	beforeCommit vfstest.Op = "before commit"
	afterCommit  vfstest.Op = "after commit"
)

// machine is a disk and a database that engines come and go on.
type machine struct {
	t       *testing.T
	disk    *vfs.Mem
	cluster [16]byte
	limits  storage.Limits
	tuning  wal.Tuning
	// adjust may replace parts of an engine's configuration.
	adjust func(*storage.Config)

	mu       sync.Mutex
	working  *catalog.Catalog
	view     *catalog.Catalog
	changed  chan struct{}
	epoch    int64
	hook     vfstest.Hook
	policies map[catalog.StreamID]storage.Policy
}

func newMachine(t *testing.T) *machine {
	return &machine{
		t: t, disk: vfs.NewMem(), cluster: [16]byte{1}, working: catalog.New(), view: catalog.New(), changed: make(chan struct{}),
		policies: map[catalog.StreamID]storage.Policy{},
		limits:   storage.Limits{TailCacheBytes: 4 << 20, BlockCacheBytes: 4 << 20}, tuning: filewal.DefaultTuning(),
	}
}

// powerLoss returns what would be left of the machine now.
func (m *machine) powerLoss(rng *rand.Rand, keep float64) *machine {
	m.mu.Lock()
	defer m.mu.Unlock()
	after := newMachine(m.t)
	after.disk, after.limits, after.tuning, after.epoch = m.disk.Crash(rng, keep), m.limits, m.tuning, m.epoch
	after.policies = maps.Clone(m.policies)
	after.working = m.working.Clone()
	after.view = after.working.Clone()
	return after
}

// crash is a power loss that keeps nothing unsynced.
func (m *machine) crash() *machine { return m.powerLoss(rand.New(rand.NewPCG(1, 1)), 0) }

func (m *machine) setHook(hook vfstest.Hook) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.hook = hook
}

func (m *machine) runHook(op vfstest.Op, name string) error {
	m.mu.Lock()
	hook := m.hook
	m.mu.Unlock()
	if hook == nil {
		return nil
	}
	return hook(op, name)
}

// hold blocks op on names that contain part, until release is called.
func (m *machine) hold(op vfstest.Op, part string) (release func()) {
	gate := make(chan struct{})
	m.setHook(func(seen vfstest.Op, name string) error {
		if seen == op && strings.Contains(name, part) {
			<-gate
		}
		return nil
	})
	release = sync.OnceFunc(func() { close(gate) })
	m.t.Cleanup(release)
	return release
}

func (m *machine) catalog() *catalog.Catalog {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.view
}

func (m *machine) change(fn func(*catalog.Catalog)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	fn(m.working)
	m.view = m.working.Clone()
	close(m.changed)
	m.changed = make(chan struct{})
}

func (m *machine) createStream() (id catalog.StreamID) {
	m.change(func(c *catalog.Catalog) { id = c.CreateStream(1) })
	return id
}

func (m *machine) createStreamWith(policy storage.Policy) (id catalog.StreamID) {
	m.change(func(c *catalog.Catalog) {
		id = c.CreateStream(1)
		m.policies[id] = policy
	})
	return id
}

// session is one engine's storage.Metadata.
type session struct {
	m  *machine
	id catalog.SessionID
}

func (s session) Catalog() *catalog.Catalog { return s.m.catalog() }

func (s session) Changed() <-chan struct{} {
	s.m.mu.Lock()
	defer s.m.mu.Unlock()
	return s.m.changed
}

func (s session) Maintains() bool { return true }

func (s session) IsInternal(catalog.StreamID) bool { return false }

func (s session) Now() time.Time { return time.Now() }

func (s session) CatchUp(context.Context) error { return nil }

func (s session) Policies() iter.Seq2[catalog.StreamID, storage.Policy] {
	s.m.mu.Lock()
	defer s.m.mu.Unlock()
	return maps.All(maps.Clone(s.m.policies))
}

func (s session) Propose(_ context.Context, cmd catalog.Command) (err error) {
	name := fmt.Sprintf("%T", cmd)
	if err := s.m.runHook(beforeCommit, name); err != nil {
		return err
	}
	var e codec.Encoder
	cmd.Encode(&e)
	d := codec.NewDecoder(e.B)
	decoded := catalog.DecodeCommand(d)
	if err := d.Finish(); err != nil {
		return err
	}
	s.m.change(func(c *catalog.Catalog) { err = c.Apply(catalog.Origin{Session: s.id, Time: nowMs()}, decoded) })
	if err != nil {
		return err
	}
	return s.m.runHook(afterCommit, name)
}

// engine is a storage.Engine with helpers that fail the test.
type engine struct {
	*storage.Engine
	t *testing.T
}

func (m *machine) tryOpen() (engine, error) { return m.tryOpenNode(1) }

func (m *machine) tryOpenNode(node int32) (engine, error) {
	m.mu.Lock()
	m.epoch++
	id := catalog.SessionID{Node: node, Epoch: m.epoch}
	m.mu.Unlock()
	disk := vfstest.Wrap(m.disk, m.runHook)
	bucket, err := objstore.OpenDir(disk, "objects")
	if err != nil {
		return engine{}, err
	}
	cfg := storage.Config{
		Identity: wal.Identity{Cluster: m.cluster, Session: id}, Metadata: session{m, id},
		Bucket: bucket, WAL: filewal.New(disk, "objects/wal", m.tuning, quiet), Limits: m.limits, Logger: quiet,
	}
	if m.adjust != nil {
		m.adjust(&cfg)
	}
	e, err := storage.Open(m.t.Context(), cfg)
	if err == nil {
		m.t.Cleanup(engine{e, m.t}.abandon)
	}
	return engine{e, m.t}, err
}

func (m *machine) open() engine {
	m.t.Helper()
	e, err := m.tryOpen()
	if err != nil {
		m.t.Fatal(err)
	}
	return e
}

// restart stops e cleanly, so that the next engine starts with empty caches.
func (m *machine) restart(e engine) engine {
	m.t.Helper()
	if err := e.Close(m.t.Context()); err != nil {
		m.t.Fatal(err)
	}
	return m.open()
}

// abandon stops the engine without waiting for a flush.
func (e engine) abandon() {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_ = e.Close(ctx)
}

func (e engine) enqueue(id catalog.StreamID, b batch.Batch) storage.Ack {
	e.t.Helper()
	ack, err := e.Append(e.t.Context(), id, bytes.Clone(b), storage.AppendOptions{})
	if err != nil {
		e.t.Fatal(err)
	}
	return ack
}

func (e engine) append(id catalog.StreamID, b batch.Batch) storage.Ack {
	e.t.Helper()
	ack := e.enqueue(id, b)
	if err := ack.Wait(e.t.Context()); err != nil {
		e.t.Fatal(err)
	}
	return ack
}

// batches reads a stream from offset to its end, in reads of maxBytes.
func (e engine) batches(id catalog.StreamID, offset int64, maxBytes int) (all []batch.Batch) {
	e.t.Helper()
	for {
		var records storage.Records
		bounds, err := e.Read(e.t.Context(), id, offset, storage.ReadLimit{MaxBytes: maxBytes, AtLeastOne: true}, &records)
		if err != nil {
			e.t.Fatalf("reading stream %d at %d: %v", id, offset, err)
		}
		data := bytes.Join(records.Slices, nil)
		records.Release()
		if len(data) == 0 {
			if offset != bounds.End {
				e.t.Fatalf("nothing at %d, but stream %d ends at %d", offset, id, bounds.End)
			}
			return all
		}
		for len(data) > 0 {
			var b batch.Batch
			if b, data, err = batch.Next(data); err != nil {
				e.t.Fatal(err)
			}
			all, offset = append(all, b), b.NextOffset()
		}
	}
}

// values returns all of a stream's values, and checks that their offsets count from zero.
func (e engine) values(id catalog.StreamID) (values []string) {
	e.t.Helper()
	for _, b := range e.batches(id, 0, 1<<20) {
		err := b.Each(func(r batch.Record) bool {
			if r.Offset != int64(len(values)) {
				e.t.Fatalf("record %d of stream %d has offset %d", len(values), id, r.Offset)
			}
			values = append(values, string(r.Value))
			return true
		})
		if err != nil {
			e.t.Fatal(err)
		}
	}
	return values
}

func batchAt(timeMs int64, values ...string) batch.Batch {
	records := make([]batch.Record, len(values))
	for i, value := range values {
		records[i].Value = []byte(value)
	}
	return batch.Build(nil, timeMs, records)
}

func batchOf(values ...string) batch.Batch { return batchAt(1, values...) }

// from makes b the batch of an idempotent producer.
func from(producer int64, epoch int16, sequence int32, b batch.Batch) batch.Batch {
	binary.BigEndian.PutUint64(b[43:], uint64(producer))
	binary.BigEndian.PutUint16(b[51:], uint16(epoch))
	binary.BigEndian.PutUint32(b[53:], uint32(sequence))
	binary.BigEndian.PutUint32(b[17:], codec.Checksum(0, b[21:]))
	return b
}

// padded returns a value of size bytes that starts with label.
func padded(label string, size int) string {
	return label + strings.Repeat(".", max(size-len(label), 0))
}

// files returns the paths under dir that contain part.
func (m *machine) files(dir, part string) (paths []string) {
	names, _ := m.disk.List(dir)
	for _, name := range names {
		path := dir + "/" + name
		if inner, _ := m.disk.List(path); len(inner) > 0 {
			paths = append(paths, m.files(path, part)...)
		} else if size := m.fileSize(path); strings.Contains(path, part) && (size > 0 || strings.HasSuffix(path, ".wal")) {
			paths = append(paths, path)
		}
	}
	return paths
}

func (m *machine) fileSize(path string) int64 {
	r, err := m.disk.Open(path)
	if err != nil {
		return 0
	}
	size, _ := r.Size()
	return size
}

func (m *machine) objects() []string { return m.files("objects/data", "") }

func (m *machine) editFile(path string, edit func([]byte) []byte) {
	m.t.Helper()
	data, err := vfs.ReadFile(m.disk, path, 1<<30)
	if err == nil {
		err = vfs.WriteTail(m.disk, path, 0, edit(data))
	}
	if err != nil {
		m.t.Fatal(err)
	}
}

// flip changes one bit of the first occurrence of text.
func flip(text string) func([]byte) []byte {
	return func(data []byte) []byte {
		data[bytes.Index(data, []byte(text))] ^= 1
		return data
	}
}

func isDone(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func wantError(t *testing.T, err, class error, text string) {
	t.Helper()
	if err == nil || class != nil && !errors.Is(err, class) || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v; want %v that mentions %q", err, class, text)
	}
}
