package storage

import (
	"sync"

	"github.com/picokafka/picokafka/storage/catalog"
)

// Watcher wakes a reader that waits for streams to grow. To miss nothing,
// watch first, then read, then wait.
type Watcher struct {
	// C is signalled when a watched stream has grown, been deleted or left this node.
	C <-chan struct{}

	table *watchTable
	links []watchLink
}

// watchLink is a watcher's place in one stream's list, which it can leave in
// constant time however many watch that stream.
type watchLink struct {
	stream     catalog.StreamID
	sleeper    sleeper
	prev, next *watchLink
}

// sleeper is what a link wakes, under the table's lock.
type sleeper interface{ wake() }

type wakeChannel chan struct{}

func (c wakeChannel) wake() { signal(c) }

type watchTable struct {
	mu    sync.Mutex
	first map[catalog.StreamID]*watchLink
}

// Watch starts to watch streams. The caller must Close the result.
func (e *Engine) Watch(ids ...catalog.StreamID) *Watcher {
	wake, t := make(wakeChannel, 1), &e.watchers
	w := &Watcher{C: wake, table: t, links: make([]watchLink, 0, len(ids))}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, id := range ids {
		if first := t.first[id]; first != nil && first.sleeper == wake {
			continue // A repeat: under the lock, this watcher's link is still first.
		}
		w.links = append(w.links, watchLink{stream: id, sleeper: wake})
		t.link(&w.links[len(w.links)-1])
	}
	return w
}

// Close stops watching.
func (w *Watcher) Close() {
	w.table.mu.Lock()
	defer w.table.mu.Unlock()
	for i := range w.links {
		w.table.unlink(&w.links[i])
	}
	w.links = nil
}

func (t *watchTable) link(link *watchLink) {
	if t.first == nil {
		t.first = map[catalog.StreamID]*watchLink{}
	}
	link.prev, link.next = nil, t.first[link.stream]
	if link.next != nil {
		link.next.prev = link
	}
	t.first[link.stream] = link
}

func (t *watchTable) unlink(link *watchLink) {
	if link.next != nil {
		link.next.prev = link.prev
	}
	switch {
	case link.prev != nil:
		link.prev.next = link.next
	case link.next != nil:
		t.first[link.stream] = link.next
	default:
		delete(t.first, link.stream)
	}
	link.prev, link.next = nil, nil
}

// Wake signals the watchers of streams that changed in the catalog.
func (e *Engine) Wake(ids ...catalog.StreamID) {
	e.watchers.mu.Lock()
	defer e.watchers.mu.Unlock()
	for _, id := range ids {
		e.watchers.wake(id)
	}
}

func (t *watchTable) wakeIf(changed func(catalog.StreamID) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for id := range t.first {
		if changed(id) {
			t.wake(id)
		}
	}
}

func (t *watchTable) wakeReadersOf(entries []entry) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.first) == 0 {
		return
	}
	for _, entry := range entries {
		t.wake(entry.stream.id)
	}
}

func (t *watchTable) wake(id catalog.StreamID) {
	for link := t.first[id]; link != nil; {
		next := link.next // The sleeper may unlink itself.
		link.sleeper.wake()
		link = next
	}
}
