package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/picokafka/picokafka/storage/meter"
)

// collector announces no metric beforehand, so each is named in one place: where it gets its value.
type collector func(sheet)

func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) { c(sheet{out: out}) }

// sheet takes the samples of one scrape.
type sheet struct {
	out    chan<- prometheus.Metric
	labels prometheus.Labels
}

// with takes names and values in turn.
func (s sheet) with(pairs ...string) sheet {
	s.labels = prometheus.Labels{}
	for i := 0; i < len(pairs); i += 2 {
		s.labels[pairs[i]] = pairs[i+1]
	}
	return s
}

func (s sheet) counter(name, help string, value uint64) {
	s.value(name, help, prometheus.CounterValue, float64(value))
}

func (s sheet) gauge(name, help string, value float64) {
	s.value(name, help, prometheus.GaugeValue, value)
}

func (s sheet) flag(name, help string, set bool) {
	value := 0.0
	if set {
		value = 1
	}
	s.gauge(name, help, value)
}

func (s sheet) value(name, help string, kind prometheus.ValueType, value float64) {
	s.out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, s.labels), kind, value)
}

func (s sheet) histogram(name, help string, d meter.Durations) {
	buckets, below := make(map[float64]uint64, len(meter.Bounds)), uint64(0)
	for i, bound := range meter.Bounds {
		below += d.Counts[i]
		buckets[bound.Seconds()] = below
	}
	s.out <- prometheus.MustNewConstHistogram(prometheus.NewDesc(name, help, nil, s.labels), d.Count(), d.Seconds, buckets)
}
