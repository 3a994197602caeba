package storage

import (
	"time"

	"github.com/picokafka/picokafka/storage/catalog"
)

const (
	// rateWindow is the time over which a stream's rate is a mean.
	rateWindow = 10 * time.Second
	// ratesAtOnce streams are looked at for each hold on their table.
	ratesAtOnce = 512
)

// rate is the bytes of two fixed windows, from which a sliding one is estimated.
type rate struct{ window, current, previous int64 }

func (r *rate) advance(now time.Duration) {
	switch window := int64(now / rateWindow); {
	case window == r.window+1:
		*r = rate{window: window, previous: r.current}
	case window > r.window:
		*r = rate{window: window}
	}
}

func (r *rate) add(now time.Duration, bytes int) {
	r.advance(now)
	r.current += int64(bytes)
}

func (r *rate) perSecond(now time.Duration) float64 {
	r.advance(now)
	overlap := 1 - float64(now%rateWindow)/float64(rateWindow)
	return (float64(r.current) + overlap*float64(r.previous)) / rateWindow.Seconds()
}

// AppendRates returns the bytes a second that each stream has lately been given here. The rate
// is kept with a stream's cached records, so it costs an idle stream nothing, and ends with them.
func (e *Engine) AppendRates() map[catalog.StreamID]float64 {
	rates, some := map[catalog.StreamID]float64{}, make([]*stream, 0, ratesAtOnce)
	measure := func() {
		for _, s := range some {
			s.mu.Lock()
			if bytes := s.rate.perSecond(e.counters.uptime()); bytes > 0 {
				rates[s.id] = bytes
			}
			s.mu.Unlock()
		}
		some = some[:0]
	}
	t := &e.streams
	t.mu.RLock()
	for _, s := range t.byID {
		if some = append(some, s); len(some) == cap(some) {
			// A stream's lock comes before the table's. A map may change between two steps of a range.
			t.mu.RUnlock()
			measure()
			t.mu.RLock()
		}
	}
	t.mu.RUnlock()
	measure()
	return rates
}
