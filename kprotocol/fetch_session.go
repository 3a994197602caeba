package kprotocol

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/storage"
)

// freeSessionPartitions is how many partitions a session may add to those that a
// request names, without drawing on memory that connections share.
const freeSessionPartitions = allowanceBytes / itemBytes / 2

// maxSpareDue keeps a request that repeats a partition from growing a small session's list.
const maxSpareDue = 16

// fetchSession remembers what a consumer fetches, so that its requests and
// their responses hold only what changed (KIP-227).
//
// Each partition is either due, and read by the next fetch, or at rest: it is
// watched, has nothing to read, and the client knows its bounds. So a fetch
// costs nothing for those at rest.
type fetchSession struct {
	cacheEntry

	// The rest belongs to the request that has begun the session.
	partitions map[partitionRef]*sessionPartition
	bytes      int
	isolation  int8
	due        []*sessionPartition // May hold repeats and forgotten ones until loadDue.
	watch      broker.WatchSet[*sessionPartition]
	turns      uint64
}

type sessionPartition struct {
	fetchPosition
	// turn orders the reads. A partition that had records goes to the back, so
	// that a busy one cannot take all of every response.
	turn      uint64
	told      storage.Bounds // What the client last heard.
	forgotten bool
}

// untold differs from the bounds of any partition.
var untold = storage.Bounds{End: -1}

func (r partitionRef) sessionBytes() int { return sessionPartitionBytes + len(r.topic.name) }

// update adds, moves and then forgets the partitions that a request names. It
// returns the most bytes that the session had meanwhile, since its maps do not shrink.
func (s *fetchSession) update(req *kmsg.FetchRequest) (peakBytes int) {
	if req.IsolationLevel != s.isolation {
		s.isolation = req.IsolationLevel
		for _, p := range s.partitions {
			s.due = append(s.due, p)
		}
	}
	for position := range askedPositions(req) {
		p := s.partitions[position.partitionRef]
		if p == nil {
			p = &sessionPartition{fetchPosition: position, turn: s.nextTurn(), told: untold}
			s.partitions[position.partitionRef] = p
			s.bytes += position.sessionBytes()
		}
		p.offset, p.maxBytes, p.epoch = position.offset, position.maxBytes, position.epoch
		if s.due = append(s.due, p); len(s.due) > 2*len(s.partitions)+maxSpareDue {
			s.loadDue()
		}
	}
	if peakBytes = s.bytes; req.SessionEpoch == openSession {
		return peakBytes
	}
	for _, from := range req.ForgottenTopics {
		for _, index := range from.Partitions {
			s.forget(partitionRef{fetchRef(req.Version, from.Topic, from.TopicID), index})
		}
	}
	return peakBytes
}

func (s *fetchSession) forget(ref partitionRef) {
	if p := s.partitions[ref]; p != nil {
		delete(s.partitions, ref)
		s.bytes -= ref.sessionBytes()
		s.watch.Forget(p)
		p.forgotten = true
	}
}

func (s *fetchSession) nextTurn() uint64 {
	s.turns++
	return s.turns
}

// loadDue adds the partitions that have changed, and puts all in order.
func (s *fetchSession) loadDue() {
	s.due = slices.DeleteFunc(s.watch.Woken(s.due), func(p *sessionPartition) bool { return p.forgotten })
	slices.SortFunc(s.due, func(a, b *sessionPartition) int { return cmp.Compare(a.turn, b.turn) })
	s.due = slices.Compact(s.due)
}

// collectInSession serves a request that has begun s, and ends its use of s.
func (f *fetch) collectInSession(ctx context.Context, c *conn, s *fetchSession) {
	defer c.server.sessions.end(s)
	read := func() (enough bool) {
		whole := f.takeDue(c, s)
		return f.read(c) || !whole
	}
	if !read() && f.req.MaxWaitMillis > 0 && len(s.partitions) > 0 {
		f.await(ctx, s.watch.C, s.dropped, read)
	}
	f.sessionID = s.id
	f.settle(s)
}

// takeDue makes f.partitions the first of s.due. It takes them all unless memory
// is short, in which case the next fetch goes on with the rest.
func (f *fetch) takeDue(c *conn, s *fetchSession) (whole bool) {
	s.loadDue()
	due, free := s.due, freeSessionPartitions
	for i := range f.req.Topics {
		free += len(f.req.Topics[i].Partitions)
	}
	if f.unasked.release(); len(due) > free {
		var ok bool
		if f.unasked, ok = c.server.memory.waiting.tryReserve(itemBytes * (len(due) - free)); !ok {
			due = due[:free]
		}
	}
	f.partitions = slices.Grow(f.partitions[:0], len(due))
	for _, p := range due {
		f.partitions = append(f.partitions, fetchPartition{fetchPosition: p.fetchPosition})
	}
	f.resolve(c)
	for i, p := range due {
		// One that failed stays due, and needs no watching.
		if found := &f.partitions[i]; found.errorCode == 0 {
			s.watch.Watch(p, found.Partition)
		}
	}
	return len(due) == len(s.due)
}

// settle leaves in f.partitions those with news, and in s.due those not at rest.
func (f *fetch) settle(s *fetchSession) {
	answered, due := f.partitions[:0], s.due[:0]
	for i := range f.partitions {
		p, kept := &f.partitions[i], s.due[i]
		if p.errorCode != 0 || f.behind(p) {
			due = append(due, kept)
		}
		switch {
		case p.errorCode != 0 && len(f.partitions) < len(s.due):
			kept.told, kept.turn = untold, s.nextTurn() // Or those left out would never be read.
		case p.errorCode != 0:
			kept.told = untold
		case f.req.SessionEpoch == openSession:
			kept.told = p.bounds
		case p.bytes > 0:
			kept.told, kept.turn = p.bounds, s.nextTurn()
		case p.bounds != kept.told:
			kept.told = p.bounds
		default:
			continue
		}
		answered = append(answered, *p)
	}
	due = append(due, s.due[len(f.partitions):]...)
	clear(f.partitions[len(answered):])
	clear(s.due[len(due):])
	f.partitions, s.due = answered, due
}
