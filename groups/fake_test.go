package groups

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing/synctest"
	"time"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/groups/internal/consumer"
	"github.com/picokafka/picokafka/groups/internal/consumertest"
	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/batch"
)

var errInjected = errors.New("injected fault")

// fakeHost is a broker whose log does what a test tells it to.
type fakeHost struct {
	mu sync.Mutex
	faults
	known    consumertest.Topics
	changed  chan struct{}
	logs     [broker.GroupPartitions][]batch.Batch // durable
	inFlight []*fakeAck
}

// faults is the part of a fakeHost that tests change.
type faults struct {
	owner, epoch  int32
	manual        bool          // appends stay in flight until the test lands them
	full          chan struct{} // appends wait for it, if not nil
	deaf          bool          // and notice neither their context end nor a new epoch
	slowReads     chan struct{} // reads wait for it, if not nil
	slowProducers chan struct{} // appends in transactions wait for it, if not nil
	producerErr   error
	appendErr     error
	readErr       error
	metadataErr   error
	skew          time.Duration // of the cluster's clock
	matchCost     time.Duration // of trying an expression on one topic
	onCatchUp     func(*faults)
	onLeader      func()
}

func (h *fakeHost) set(change func(*faults)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change(&h.faults)
}

func (h *fakeHost) get() faults {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.faults
}

func (h *fakeHost) NodeID() int32                { return 0 }
func (h *fakeHost) Nodes() []broker.Node         { return []broker.Node{{ID: 0}, {ID: 1}} }
func (h *fakeHost) log(index int32) partitionLog { return fakeLog{h, index} }

func (h *fakeHost) Now() time.Time { return time.Now().Add(h.get().skew) }

func (h *fakeHost) Changed() <-chan struct{} {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.changed = make(chan struct{})
	return h.changed
}

// announce tells the coordinator of a change of owner, which set alone does not.
func (h *fakeHost) announce(owner, epoch int32) {
	synctest.Wait()
	h.set(func(f *faults) {
		f.owner, f.epoch = owner, epoch
		close(h.changed)
	})
	synctest.Wait()
}

func (h *fakeHost) CatchUpOnOwners(ctx context.Context) { _ = h.CatchUpOnce(ctx) }

func (h *fakeHost) CatchUpOnce(context.Context) error {
	if f := h.get(); f.onCatchUp != nil {
		h.set(f.onCatchUp)
	}
	return h.get().metadataErr
}

func (h *fakeHost) topics() consumer.Topics {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slowTopics{h.known, h.matchCost}
}

func (h *fakeHost) deleteTopic(name string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.known = h.known.Without(name)
}

func (h *fakeHost) flights() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.inFlight)
}

// land makes the oldest n appends durable.
func (h *fakeHost) land(n int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.landLocked(n)
}

func (h *fakeHost) landLocked(n int) {
	n = min(n, len(h.inFlight))
	for _, ack := range h.inFlight[:n] {
		h.logs[ack.index] = append(h.logs[ack.index], ack.batch)
		if ack.err == nil {
			close(ack.done)
		}
	}
	h.inFlight = h.inFlight[n:]
}

// loseOutcomes reports every append in flight as unknown. They may still land.
func (h *fakeHost) loseOutcomes() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, ack := range h.inFlight {
		if ack.err == nil {
			ack.err = storage.ErrUnknownOutcome
			close(ack.done)
		}
	}
}

// heal lands everything and ends all faults.
func (h *fakeHost) heal() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.faults = faults{epoch: h.epoch}
	h.landLocked(len(h.inFlight))
}

// compact keeps each key's newest committed record below the first open
// transaction, and drops tombstones there. It returns how many records remain.
func (h *fakeHost) compact() (kept int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for index, log := range h.logs {
		committed, rest := splitAtStable(log)
		newest := map[string]int64{}
		eachRecord(committed, func(r batch.Record) { newest[string(r.Key)] = r.Offset })
		h.logs[index] = nil
		eachRecord(committed, func(r batch.Record) {
			if newest[string(r.Key)] == r.Offset && r.Value != nil {
				b := batch.Build(nil, 0, []batch.Record{r})
				b.Place(r.Offset, 0)
				h.logs[index] = append(h.logs[index], b)
				kept++
			}
		})
		h.logs[index] = append(h.logs[index], rest...)
	}
	return kept
}

// splitAtStable returns the batches that count below the first open transaction,
// and all from there on.
func splitAtStable(log []batch.Batch) (committed, rest []batch.Batch) {
	for i, b := range log {
		keep := !b.IsControl()
		if keep && b.IsTransactional() {
			end := slices.IndexFunc(log[i:], func(m batch.Batch) bool { return m.IsControl() && m.ProducerID() == b.ProducerID() })
			if end < 0 {
				return committed, log[i:]
			}
			keep, _ = log[i+end].Marker()
		}
		if keep {
			committed = append(committed, b)
		}
	}
	return committed, nil
}

func eachRecord(log []batch.Batch, visit func(batch.Record)) {
	for _, b := range log {
		if err := b.Each(func(r batch.Record) bool { visit(r); return true }); err != nil {
			panic(err)
		}
	}
}

type fakeAck struct {
	index int32
	batch batch.Batch
	done  chan struct{}
	err   error
}

func (a *fakeAck) Done() <-chan struct{} { return a.done }

func (a *fakeAck) Wait(ctx context.Context) error {
	if !isClosed(a.done) && passGate(ctx, a.done) != nil {
		return storage.ErrUnknownOutcome
	}
	return a.err
}

type fakeLog struct {
	*fakeHost
	index int32
}

func (l fakeLog) Leader() (node, epoch int32) {
	f := l.get()
	if f.onLeader != nil {
		f.onLeader()
	}
	return f.owner, f.epoch
}

func (l fakeLog) Bounds() (storage.Bounds, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return storage.Bounds{End: l.end()}, nil
}

func (l fakeLog) end() int64 {
	if log := l.logs[l.index]; len(log) > 0 {
		return log[len(log)-1].NextOffset()
	}
	return 0
}

// Read returns one batch at a time, the least that it may.
func (l fakeLog) Read(ctx context.Context, offset int64, _ storage.ReadLimit, into *storage.Records) (storage.Bounds, error) {
	if err := passGate(ctx, l.get().slowReads); err != nil {
		return storage.Bounds{}, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := slices.IndexFunc(l.logs[l.index], func(b batch.Batch) bool { return b.NextOffset() > offset }); i >= 0 {
		into.Slices = append(into.Slices, l.logs[l.index][i])
	}
	return storage.Bounds{End: l.end()}, l.readErr
}

func (l fakeLog) append(ctx context.Context, epoch int32, records []batch.Record) (int64, durability, error) {
	return l.appendBatch(ctx, epoch, batch.Build(nil, 0, records))
}

func (l fakeLog) appendFrom(ctx context.Context, epoch int32, producer broker.TxnProducer, records []batch.Record) (int64, durability, error) {
	if err := errors.Join(passGate(ctx, l.get().slowProducers), l.get().producerErr); err != nil {
		return 0, nil, err
	}
	b := batch.Build(nil, 0, records)
	b.Enlist(producer.ID, producer.Epoch)
	return l.appendBatch(ctx, epoch, b)
}

// mark ends a producer's transaction in a group's partition, as the broker would.
func (h *fakeHost) mark(group string, producerID int64, commit bool) {
	b := batch.BuildMarker(batch.Marker{ProducerID: producerID, Commit: commit}, 0, -1)
	h.mu.Lock()
	defer h.mu.Unlock()
	fakeLog{h, PartitionOf(group)}.enqueue(b)
}

func (l fakeLog) appendBatch(ctx context.Context, epoch int32, b batch.Batch) (int64, durability, error) {
	f := l.get()
	if f.deaf {
		ctx = context.WithoutCancel(ctx)
	}
	if err := passGate(ctx, f.full); err != nil {
		return 0, nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.appendErr != nil {
		return 0, nil, l.appendErr
	}
	if epoch != l.epoch && !f.deaf {
		return 0, nil, storage.ErrNotOwner
	}
	ack := l.enqueue(b)
	return ack.batch.BaseOffset(), ack, nil
}

func (l fakeLog) enqueue(b batch.Batch) *fakeAck {
	base := l.end()
	for _, ack := range l.inFlight {
		if ack.index == l.index {
			base = ack.batch.NextOffset()
		}
	}
	ack := &fakeAck{index: l.index, batch: b, done: make(chan struct{})}
	ack.batch.Place(base, l.epoch)
	if l.inFlight = append(l.inFlight, ack); !l.manual {
		l.landLocked(len(l.inFlight))
	}
	return ack
}

func passGate(ctx context.Context, gate <-chan struct{}) error {
	if gate == nil {
		return nil
	}
	select {
	case <-gate:
		return nil
	case <-ctx.Done():
		return storage.ErrUnavailable
	}
}
