// Package metrics names a node's figures, and writes them for Prometheus.
//
// Invariants:
//   - No label holds a stream, a path or a token, so the series are bounded whatever
//     clients do. Only groups are named, and the admin listener caps those.
//   - Observing takes no lock and allocates nothing, once its series exists.
//   - Writing does no I/O but on the process's own files under /proc.
//   - docs/operations.md describes every metric.
package metrics

import (
	"io"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/common/expfmt"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/cmd/picokafka/internal/certs"
	"github.com/picokafka/picokafka/httpview"
	"github.com/picokafka/picokafka/storage/meter"
)

// Registry holds what servers and buckets report. It is safe for concurrent use.
type Registry struct {
	runtime *prometheus.Registry

	httpRequests  table[httpRequest, atomic.Uint64]
	httpTimes     table[httpMethod, meter.Histogram]
	kafkaTimes    table[string, meter.Histogram]
	kafkaErrors   table[string, atomic.Uint64]
	refusedTokens table[string, atomic.Uint64]
	s3            table[string, s3Operation]
	census        censusCache
}

// New returns a registry that has seen nothing.
func New() *Registry {
	r := &Registry{runtime: prometheus.NewRegistry()}
	r.runtime.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), collectors.NewBuildInfoCollector())
	return r
}

// Node is the parts that keep figures of their own.
type Node struct {
	Broker           *broker.Broker
	Serving          func() bool
	KafkaConnections func() int    // Nil with no Kafka listener.
	Certs            *certs.Keeper // Nil with no TLS file.
}

// Write gives the text of one scrape. groups may be nil.
func (r *Registry) Write(w io.Writer, n Node, groups *httpview.GroupFigures) error {
	own := prometheus.NewRegistry()
	err := own.Register(collector(func(s sheet) {
		figures := n.Broker.Figures()
		s.storage(figures.Storage)
		s.metadata(figures, n.Broker.Snapshots())
		s.cluster(n, r.census.take(n.Broker))
		s.requests(r, n)
		s.buckets(r)
		if n.Certs != nil {
			s.tls(n.Certs.Figures())
		}
		if groups != nil {
			s.groups(groups)
		}
	}))
	if err != nil {
		return err
	}
	families, err := prometheus.Gatherers{r.runtime, own}.Gather()
	for i := 0; i < len(families) && err == nil; i++ {
		_, err = expfmt.MetricFamilyToText(w, families[i])
	}
	return err
}
