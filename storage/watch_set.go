package storage

import "github.com/picokafka/picokafka/storage/catalog"

// WatchSet is a Watcher whose streams come and go, and which tells which of
// them woke it. Its holder knows each stream by a key. No call but Close takes
// time in proportion to the set's size. It is not safe for concurrent use.
//
// A stream leaves the engine's lists once it has woken the set, until Woken
// reports it. So a set that nobody reads costs appends nothing.
type WatchSet[K comparable] struct {
	// C is signalled when Woken may have more to report.
	C <-chan struct{}

	signal  wakeChannel
	table   *watchTable
	members map[K]*setMember[K]
	woken   []*setMember[K] // Guarded by the table's lock.
}

type setMember[K comparable] struct {
	link  watchLink
	set   *WatchSet[K]
	key   K
	place int // In set.woken, or linked. Guarded by the table's lock.
}

// linked is the place of a member that is in its stream's list.
const linked = -1

// NewWatchSet returns an empty set, which the caller must Close.
func NewWatchSet[K comparable](e *Engine) *WatchSet[K] {
	wake := make(wakeChannel, 1)
	return &WatchSet[K]{C: wake, signal: wake, table: &e.watchers, members: map[K]*setMember[K]{}}
}

// Watch makes key stand for a stream, in place of any other. A change after the
// call is reported by a later Woken.
func (s *WatchSet[K]) Watch(key K, id catalog.StreamID) {
	if m := s.members[key]; m != nil && m.link.stream == id {
		return
	}
	s.Forget(key)
	m := &setMember[K]{set: s, key: key, place: linked}
	m.link = watchLink{stream: id, sleeper: m}
	s.members[key] = m
	s.table.mu.Lock()
	defer s.table.mu.Unlock()
	s.table.link(&m.link)
}

// Forget stops watching key's stream, if there is one.
func (s *WatchSet[K]) Forget(key K) {
	m := s.members[key]
	if m == nil {
		return
	}
	delete(s.members, key)
	s.table.mu.Lock()
	defer s.table.mu.Unlock()
	if m.place == linked {
		s.table.unlink(&m.link)
		return
	}
	last := len(s.woken) - 1
	s.woken[m.place], s.woken[last].place = s.woken[last], m.place
	s.woken[last] = nil
	s.woken = s.woken[:last]
}

// Woken appends the key of each stream that has changed since it was last
// reported. To miss nothing, call Woken, then read, then wait on C.
func (s *WatchSet[K]) Woken(keys []K) []K {
	s.table.mu.Lock()
	defer s.table.mu.Unlock()
	select {
	case <-s.signal:
	default:
	}
	for _, m := range s.woken {
		m.place = linked
		s.table.link(&m.link)
		keys = append(keys, m.key)
	}
	clear(s.woken)
	s.woken = s.woken[:0]
	return keys
}

// Close forgets all keys. It takes the lock for each, so that appends need not
// wait for a large set.
func (s *WatchSet[K]) Close() {
	for key := range s.members {
		s.Forget(key)
	}
}

func (m *setMember[K]) wake() {
	s := m.set
	s.table.unlink(&m.link)
	m.place = len(s.woken)
	s.woken = append(s.woken, m)
	s.signal.wake()
}
