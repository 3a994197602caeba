package kprotocol

import (
	"cmp"
	"container/list"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/access"
)

const (
	firstFetchWithSessions = 7

	// Session epochs that mark a request as whole. Any other continues a session.
	openSession  = 0
	closeSession = -1
)

// sessionCache holds the fetch sessions of a server, within a count and a number
// of bytes. A client that gets none, or loses its own, sends whole requests.
type sessionCache struct {
	broker             *broker.Broker
	maxCount, maxBytes int

	mu     sync.Mutex
	byID   map[int32]*fetchSession
	byUse  list.List // Of all sessions, the least recently used first.
	bytes  int
	unused []*fetchSession // Dropped, and to be closed once mu is released.
}

// sessionOwner is the token that made a session, which no other can use or close.
type sessionOwner struct {
	id       string
	verifier access.Verifier
}

func ownerOf(p *access.Principal) sessionOwner {
	if p == nil {
		return sessionOwner{}
	}
	return sessionOwner{p.Token.ID, p.Token.Verifier}
}

// cacheEntry is the part of a session that the cache's lock guards.
type cacheEntry struct {
	id         int32
	owner      sessionOwner
	byTopicID  bool
	epoch      int32 // Of the next request.
	made, used time.Time
	place      *list.Element // Nil once dropped.
	dropped    chan struct{}
	busy       bool // A request has begun it.
	// charged is the most bytes that it has had, since its maps do not shrink.
	charged int
}

func newSessionCache(b *broker.Broker) *sessionCache {
	return &sessionCache{broker: b, maxCount: maxSessions, maxBytes: sessionBudget, byID: map[int32]*fetchSession{}}
}

// begin returns the request's session, brought up to date, which the caller must
// end. It returns nil for a request that is to be served whole and forgotten.
func (c *sessionCache) begin(req *kmsg.FetchRequest, owner sessionOwner) (s *fetchSession, err error) {
	switch {
	case req.Version < firstFetchWithSessions, req.SessionEpoch == closeSession && req.SessionID == 0:
	case req.SessionEpoch == closeSession, req.SessionEpoch == openSession:
		s = c.replace(req, owner)
	default:
		s, err = c.resume(req, owner)
	}
	if s == nil {
		return nil, err
	}
	switch bytes := s.update(req); {
	case len(s.partitions) == 0 && req.SessionEpoch != openSession:
	case bytes <= s.charged || c.grow(s, bytes):
		return s, nil
	default:
		err = kerr.FetchSessionIDNotFound
	}
	c.mu.Lock()
	defer c.unlock()
	s.busy = false
	c.drop(s)
	return nil, err
}

// replace drops the session that a whole request names, and opens another if the
// request wants one and there is room.
func (c *sessionCache) replace(req *kmsg.FetchRequest, owner sessionOwner) *fetchSession {
	bytes := sessionBytes
	for position := range askedPositions(req) {
		bytes += position.sessionBytes()
	}
	c.mu.Lock()
	defer c.unlock()
	if old := c.byID[req.SessionID]; old != nil && old.owner == owner {
		c.drop(old)
	}
	if req.SessionEpoch == closeSession {
		return nil
	}
	now := time.Now()
	for oldest := c.oldest(); oldest != nil && now.Sub(oldest.used) > idleTimeout; oldest = c.oldest() {
		c.drop(oldest)
	}
	if !c.makeRoom(1, bytes, bytes) {
		return nil
	}
	s := &fetchSession{
		cacheEntry: cacheEntry{
			id: c.newID(), owner: owner, byTopicID: req.Version >= firstFetchWithTopicIDs, epoch: 1,
			made: now, used: now, dropped: make(chan struct{}), busy: true, charged: bytes,
		},
		partitions: map[partitionRef]*sessionPartition{},
		bytes:      sessionBytes,
		watch:      broker.NewWatchSet[*sessionPartition](c.broker),
	}
	c.byID[s.id], s.place = s, c.byUse.PushBack(s)
	c.bytes += bytes
	return s
}

// newID is random, so that a client from before a restart finds no session.
func (c *sessionCache) newID() int32 {
	for {
		if id := 1 + rand.Int32N(math.MaxInt32); c.byID[id] == nil {
			return id
		}
	}
}

func (c *sessionCache) oldest() *fetchSession {
	if front := c.byUse.Front(); front != nil {
		return front.Value.(*fetchSession)
	}
	return nil
}

func (c *sessionCache) resume(req *kmsg.FetchRequest, owner sessionOwner) (*fetchSession, error) {
	c.mu.Lock()
	defer c.unlock()
	s := c.byID[req.SessionID]
	switch {
	case s == nil || s.owner != owner:
		return nil, kerr.FetchSessionIDNotFound
	case s.epoch != req.SessionEpoch || s.busy:
		return nil, kerr.InvalidFetchSessionEpoch
	case s.byTopicID != (req.Version >= firstFetchWithTopicIDs):
		return nil, kerr.FetchSessionTopicIDError
	}
	s.epoch = s.epoch%math.MaxInt32 + 1
	s.busy, s.used = true, time.Now()
	c.byUse.MoveToBack(s.place)
	return s, nil
}

// grow raises the charge of a session that is in use.
func (c *sessionCache) grow(s *fetchSession, bytes int) bool {
	c.mu.Lock()
	defer c.unlock()
	// Hidden meanwhile, or it could be chosen to make room for itself.
	if s.place == nil {
		return false
	}
	c.byUse.Remove(s.place)
	fits := c.makeRoom(0, bytes-s.charged, bytes)
	if s.place = c.byUse.PushBack(s); fits {
		c.bytes += bytes - s.charged
		s.charged = bytes
	}
	return fits
}

// makeRoom makes room for count more sessions and bytes more bytes, on behalf of
// a session of size bytes in all. It evicts nothing if that cannot be done.
func (c *sessionCache) makeRoom(count, bytes, size int) bool {
	count, bytes = len(c.byID)+count-c.maxCount, c.bytes+bytes-c.maxBytes
	if count <= 0 && bytes <= 0 {
		return true
	}
	victims := c.evictable(size)
	for i, s := range victims {
		if count, bytes = count-1, bytes-s.charged; count <= 0 && bytes <= 0 {
			for _, s := range victims[:i+1] {
				c.drop(s)
			}
			return true
		}
	}
	return false
}

// evictable lists, as Kafka would take them, the sessions that must give way to
// one of the given size: those out of use, and then smaller ones that are not new.
func (c *sessionCache) evictable(size int) []*fetchSession {
	var stale, smaller []*fetchSession
	now := time.Now()
	for place := c.byUse.Front(); place != nil; place = place.Next() {
		switch s := place.Value.(*fetchSession); {
		case now.Sub(s.used) > sessionGrace:
			stale = append(stale, s)
		case now.Sub(s.made) > sessionGrace && s.charged < size:
			smaller = append(smaller, s)
		}
	}
	slices.SortFunc(smaller, func(a, b *fetchSession) int { return cmp.Compare(a.charged, b.charged) })
	return append(stale, smaller...)
}

// end hands back the session that begin returned.
func (c *sessionCache) end(s *fetchSession) {
	c.mu.Lock()
	defer c.unlock()
	if s.busy = false; s.place == nil {
		c.drop(s)
	}
}

// drop takes a session out of the cache. A request that has begun it stops
// waiting, and drops it again to have it closed.
func (c *sessionCache) drop(s *fetchSession) {
	if s.place != nil {
		delete(c.byID, s.id)
		c.byUse.Remove(s.place)
		c.bytes -= s.charged
		s.place = nil
		close(s.dropped)
	}
	if !s.busy {
		c.unused = append(c.unused, s)
	}
}

// unlock releases mu, and then does the part of dropping that takes long.
func (c *sessionCache) unlock() {
	unused := c.unused
	c.unused = nil
	c.mu.Unlock()
	for _, s := range unused {
		s.watch.Close()
	}
}

func (c *sessionCache) close() {
	c.mu.Lock()
	defer c.unlock()
	for _, s := range c.byID {
		c.drop(s)
	}
}
