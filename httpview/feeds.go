package httpview

import (
	"bufio"
	"sync"
	"time"

	"github.com/picokafka/picokafka/broker/access"
)

// sharedPageLife is how long a page waits for readers that may never come to it.
const sharedPageLife = time.Second

// feeds lets the readers at one position share the work of reading and encoding
// a page. It is only a cache: a reader that gets nothing from it reads for itself.
type feeds struct {
	memory *budget

	mu    sync.Mutex
	byKey map[feedKey]*feed
}

type feedKey struct {
	topic      [16]byte
	partition  int32
	format     eventFormat
	decoded    bool
	decodedFor *access.Token
}

// feed is the readers of one partition in one format.
type feed struct {
	all *feeds
	key feedKey

	mu      sync.Mutex // Taken after that of all.
	readers int
	pages   map[int64]*sharedPage // By first seq.
}

// sharedPage is a page's data event, encoded once.
type sharedPage struct {
	start int64
	fill  sync.Once
	at    place
	event reservation // It has no buffer if the page could not be shared.

	// Under the feed's lock.
	takers int
	holds  int // By readers that are sending it, and by the feed.
	expiry *time.Timer
}

func newFeeds(memory *budget) *feeds { return &feeds{memory: memory, byKey: map[feedKey]*feed{}} }

// join returns a feed that the caller must leave.
func (all *feeds) join(key feedKey) *feed {
	all.mu.Lock()
	defer all.mu.Unlock()
	f := all.byKey[key]
	if f == nil {
		f = &feed{all: all, key: key}
		all.byKey[key] = f
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.readers++
	return f
}

func (f *feed) leave() {
	f.all.mu.Lock()
	defer f.all.mu.Unlock()
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.readers--; f.readers == 0 {
		delete(f.all.byKey, f.key)
		for _, p := range f.pages {
			f.drop(p)
		}
	}
}

// take returns the page that starts at seq, which the caller must give back, or
// nil. Only the first of its readers calls read.
func (f *feed) take(seq int64, read func() (*page, error)) *sharedPage {
	shared := f.hold(seq)
	if shared == nil {
		return nil
	}
	shared.fill.Do(func() {
		if p, err := read(); err == nil { // Otherwise each reader meets the error itself.
			defer p.memory.release()
			shared.at, shared.event = p.place(), f.encode(p)
		}
	})
	if shared.event.Buffer == nil {
		f.giveBack(shared)
		return nil
	}
	return shared
}

func (f *feed) hold(seq int64) *sharedPage {
	f.mu.Lock()
	defer f.mu.Unlock()
	p := f.pages[seq]
	if p == nil {
		if f.readers == 1 {
			return nil
		}
		p = f.add(seq)
	}
	p.holds++
	if p.takers++; p.takers >= f.readers {
		f.drop(p)
	}
	return p
}

func (f *feed) add(seq int64) *sharedPage {
	p := &sharedPage{start: seq, holds: 1}
	p.expiry = time.AfterFunc(sharedPageLife, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.drop(p)
	})
	if f.pages == nil {
		f.pages = map[int64]*sharedPage{}
	}
	f.pages[seq] = p
	return p
}

// drop ends the feed's own hold on p, if it still has it.
func (f *feed) drop(p *sharedPage) {
	if f.pages[p.start] == p {
		delete(f.pages, p.start)
		p.expiry.Stop()
		p.release()
	}
}

func (f *feed) giveBack(p *sharedPage) {
	f.mu.Lock()
	defer f.mu.Unlock()
	p.release()
}

func (p *sharedPage) release() {
	if p.holds--; p.holds == 0 && p.event.Buffer != nil {
		p.event.release()
	}
}

// encode measures the event first, since memory is reserved before it is used.
func (f *feed) encode(p *page) reservation {
	if p.Count() == 0 {
		return reservation{}
	}
	write := func(w *bufio.Writer) { f.key.format.writeData(w, p) }
	var measured filler
	_ = writeBuffered(&measured, write) // A filler never fails.
	event, ok := f.all.memory.tryReserve(measured.written)
	if ok {
		_ = writeBuffered(&filler{memory: event.B}, write)
	}
	return event
}

// filler keeps what fits in its memory, and counts all that it is given.
type filler struct {
	memory  []byte
	written int
}

func (f *filler) Write(data []byte) (int, error) {
	copy(f.memory[min(f.written, len(f.memory)):], data)
	f.written += len(data)
	return len(data), nil
}
