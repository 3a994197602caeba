package groups

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/picokafka/picokafka/groups/internal/classic"
	"github.com/picokafka/picokafka/groups/internal/record"
	"github.com/picokafka/picokafka/storage/batch"
)

// batchBytes is the size at which the writer stops merging writes into a batch.
const batchBytes = 1 << 20

// write is a change to one group on its way into the log. Its records go into
// one batch, so they survive a crash together or not at all.
type write struct {
	group   *group
	records []record.Record
	bytes   int           // charged to Coordinator.queuedBytes
	applied chan struct{} // closed once it is durable and visible
	flight  *flight       // nil until the writer takes it

	// For a write of classic membership: whom to tell, and of which snapshot.
	members *classic.Group
	serial  uint64
}

// flight is a batch on its way to being durable.
type flight struct {
	writes []*write
	// appended is closed when the log has taken or refused it, and the rest is set.
	appended   chan struct{}
	refusal    error
	base, next int64
	durability
}

// checkQueue pushes back on clients while the log is not keeping up.
func (s *shard) checkQueue() error {
	if s.c.queuedBytes.room() <= 0 {
		return fmt.Errorf("%w: too many changes are waiting to be written", ErrUnavailable)
	}
	return nil
}

func recordSize(r *record.Record) int {
	size := len(r.Group) + len(r.MemberID) + offsetSize(r.Offset)
	if r.Member != nil {
		size += r.Member.Bytes() + r.Member.Partitions()*partitionOverhead
	}
	return size
}

// submit queues records behind every earlier change. It does not wait.
func (s *shard) submit(g *group, records []record.Record) *write {
	w := &write{group: g, records: records, applied: make(chan struct{})}
	for i := range records {
		w.bytes += recordSize(&records[i])
		if records[i].Membership != nil {
			w.bytes += g.members.Bytes()
		}
	}
	g.writes++
	s.c.queuedBytes.add(w.bytes)
	s.unsettled, g.latest = append(s.unsettled, w), w
	s.wakeWriter()
	return w
}

func (s *shard) wakeWriter() {
	if !s.writing && s.ctx.Err() == nil {
		s.writing = true
		s.tasks.Go(s.runWriter)
	}
	select {
	case s.queued <- struct{}{}:
	default:
	}
}

// save queues a classic group's membership. That cannot be refused, so to keep the
// queue bounded it takes over from an earlier one that is still unsent.
func (s *shard) save(g *group, output classic.Output) {
	w := s.submit(g, []record.Record{{Kind: record.KindMembership, Group: g.id, Membership: output.Save}})
	w.members, w.serial = g.members, output.Serial
	if g.saving != nil && g.saving.members == g.members {
		if i := slices.Index(s.unsettled, g.saving); i >= s.sent {
			w.applied = g.saving.applied
			s.unsettled = slices.Delete(s.unsettled, i, i+1)
			s.c.queuedBytes.add(-g.saving.bytes)
			g.writes--
		}
	}
	g.saving = w
}

// await waits, without the lock, until w is durable and visible.
func (s *shard) await(ctx context.Context, w *write) error {
	ctx, cancel := context.WithTimeout(ctx, storageTimeout)
	defer cancel()
	var cause error
	select {
	case <-w.applied:
		return nil
	case <-ctx.Done():
		cause = ctx.Err()
	case <-s.ctx.Done():
		if cause = s.whyDropped(); s.moved() && s.c.ctx.Err() == nil && !isClosed(w.applied) {
			return s.awaitAcrossMove(ctx, w)
		}
	}
	if isClosed(w.applied) {
		return nil
	}
	return fmt.Errorf("%w: %s", ErrUnknownOutcome, cause.Error())
}

// awaitAcrossMove finds out what became of w when its partition left. A planned
// move takes along all that was appended, and refuses the rest.
func (s *shard) awaitAcrossMove(ctx context.Context, w *write) error {
	s.mu.Lock()
	f := w.flight
	s.mu.Unlock()
	if f == nil {
		return ErrNotCoordinator
	}
	var err error
	select {
	case <-ctx.Done():
		err = ctx.Err()
	case <-f.appended:
		if f.refusal != nil {
			return ErrNotCoordinator
		}
		err = f.Wait(ctx)
	}
	if err != nil {
		return fmt.Errorf("%w: %s", ErrUnknownOutcome, err.Error())
	}
	return nil
}

// runWriter sends writes to the log without waiting for earlier ones, and
// applies them as they become durable, with what others have put in between. It
// returns when there is nothing to send or apply.
func (s *shard) runWriter() {
	var flights []*flight
	for s.ctx.Err() == nil {
		f, wanted, more := s.take()
		if !more {
			return
		}
		if len(flights) > 0 {
			wanted = min(wanted, flights[0].base)
		}
		var err error
		switch {
		case f != nil:
			err, flights = s.send(f), append(flights, f)
		case s.next < wanted:
			err = s.follow(wanted)
		default:
			select {
			case <-flights[0].Done():
			case <-s.queued:
			case <-s.ctx.Done():
			}
		}
		for err == nil && len(flights) > 0 && isClosed(flights[0].Done()) {
			err, flights = s.land(flights[0]), flights[1:]
		}
		if err != nil && s.ctx.Err() == nil {
			if s.drop(err); !s.moved() {
				s.c.logger.Warn("reloading groups after a failed write", "partition", s.index, "err", err)
			}
		}
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// take returns the next batch to send, if there is one, how far the log should be
// applied, and whether the writer has anything left to do.
func (s *shard) take() (f *flight, wanted int64, more bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for bytes := 0; s.sent < len(s.unsettled) && bytes < batchBytes; s.sent++ {
		if f == nil {
			f = &flight{appended: make(chan struct{})}
		}
		w := s.unsettled[s.sent]
		f.writes, w.flight = append(f.writes, w), f
		bytes += w.bytes
	}
	s.writing = len(s.unsettled) > 0 || s.next < s.wanted
	return f, s.wanted, s.writing
}

func encode(encoded []batch.Record, records []record.Record) []batch.Record {
	for i := range records {
		key, value := records[i].Encode()
		encoded = append(encoded, batch.Record{Key: key, Value: value})
	}
	return encoded
}

func (s *shard) send(f *flight) error {
	defer close(f.appended)
	var records []batch.Record
	for _, w := range f.writes {
		records = encode(records, w.records)
	}
	if f.base, f.durability, f.refusal = s.log.append(s.ctx, s.epoch, records); f.refusal == nil {
		f.next, s.lastAppend = f.base+int64(len(records)), f.durability
	}
	return f.refusal
}

// land applies the oldest flight, whose outcome is known.
func (s *shard) land(f *flight) error {
	if err := f.Wait(s.ctx); err != nil {
		return err
	}
	if err := s.follow(f.base); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.ctx.Err(); err != nil {
		return err
	}
	if f.base != s.next {
		return errForeignRecords
	}
	s.unsettled, s.sent = slices.Delete(s.unsettled, 0, len(f.writes)), s.sent-len(f.writes)
	s.advance(f.next)
	for _, w := range f.writes {
		s.finish(w)
	}
	return nil
}

func (s *shard) finish(w *write) {
	g := w.group
	for i := range w.records {
		s.apply(g, &w.records[i])
	}
	if g.saving == w {
		g.saving = nil
	}
	if g.latest == w {
		g.latest = nil
	}
	if w.members == g.members { // Else the group was deleted or converted meanwhile, or w holds something else.
		g.members.Saved(time.Now(), w.serial)
	}
	g.writes--
	s.c.queuedBytes.add(-w.bytes)
	s.settle(g)
	close(w.applied)
}
