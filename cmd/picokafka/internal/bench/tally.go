package bench

import (
	"cmp"
	"encoding/json"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/picokafka/picokafka/cmd/picokafka/internal/report"
)

const longestLatency = 3 * maxSeconds * time.Second

// tally is the records that went one way.
type tally struct {
	began  time.Time
	warmUp time.Duration
	all    atomic.Int64 // With those of the warm-up.

	mu     sync.Mutex
	micros *hdrhistogram.Histogram
	last   time.Duration
}

func (t *tally) start(began time.Time, warmUp time.Duration) {
	t.began, t.warmUp, t.micros = began, warmUp, hdrhistogram.New(1, longestLatency.Microseconds(), 3)
}

// add counts records that have just arrived, and were due so long after the start.
func (t *tally) add(due time.Duration, records int) {
	defer t.all.Add(int64(records))
	if due < t.warmUp {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.last = time.Since(t.began)
	_ = t.micros.RecordValues((t.last - due).Microseconds(), int64(records)) // No run outlasts the histogram's range.
}

type figures struct {
	Records       int64   `json:"records"`
	Seconds       float64 `json:"seconds"`
	RecordsPerSec float64 `json:"recordsPerSec"`
	MiBPerSec     float64 `json:"mibPerSec"`
	LatencyMs     struct {
		P50  float64 `json:"p50"`
		P90  float64 `json:"p90"`
		P99  float64 `json:"p99"`
		P999 float64 `json:"p999"`
		Max  float64 `json:"max"`
	} `json:"latencyMs"`
}

// figures takes rates over the time that the load was offered, or until the last record if that came later.
func (t *tally) figures(offered time.Duration, recordBytes int) *figures {
	round := func(x float64) float64 { return math.Round(x*1000) / 1000 }
	at := func(percentile float64) float64 { return float64(t.micros.ValueAtPercentile(percentile)) / 1000 }
	records, seconds := t.micros.TotalCount(), max(offered, t.last-t.warmUp).Seconds()
	rate := float64(records) / seconds
	f := &figures{Records: records, Seconds: round(seconds), RecordsPerSec: round(rate), MiBPerSec: round(rate * float64(recordBytes) / mib)}
	f.LatencyMs.P50, f.LatencyMs.P90, f.LatencyMs.P99, f.LatencyMs.P999, f.LatencyMs.Max = at(50), at(90), at(99), at(99.9), at(100)
	return f
}

func (l *load) print(out *report.Printer, protocol string) error {
	if l.written.micros.TotalCount() == 0 {
		return errors.New("no record was due after the warm-up, so there are no figures")
	}
	result := struct {
		Protocol   string   `json:"protocol"`
		RecordSize int      `json:"recordSize"`
		Batch      int      `json:"batch"`
		InFlight   int      `json:"inFlight"`
		Streams    int      `json:"streams"`
		Write      *figures `json:"write"`
		Read       *figures `json:"read,omitempty"`
	}{protocol, l.RecordSize, l.Batch, l.InFlight, l.Streams, l.written.figures(l.offered, l.RecordSize), nil}
	if !l.NoRead {
		result.Read = l.found.figures(l.offered, l.RecordSize)
	}
	encoded, err := json.Marshal(result)
	if err != nil {
		return err
	}
	return cmp.Or(out.Object(encoded), out.Close())
}
