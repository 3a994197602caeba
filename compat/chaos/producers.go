package main

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/picokafka/picokafka/compat/chaos/internal/history"
)

const (
	producerCount = 2
	sweepPause    = 75 * time.Millisecond
)

// producer is idempotent, and lasts the whole round. Every record of its must be acknowledged in the end.
type producer struct {
	*workload
	name   string
	client *kgo.Client
	pulses map[history.Partition]pulse
}

func (w *workload) newProducer(name string) *producer {
	p := &producer{workload: w, name: name, pulses: map[history.Partition]pulse{}}
	p.client = w.newClient(w.ctx, kgo.ProducerBatchMaxBytes(4<<10)) // A backlog is then many requests in flight.
	for _, partition := range partitionsOf(eventsTopic) {
		p.pulses[partition] = w.writes.add(fmt.Sprint(name, " to ", partition))
	}
	return p
}

func (w *workload) startProducers() {
	for i := range producerCount {
		w.writers.Go(w.newProducer(fmt.Sprint("producer ", i+1)).run)
	}
}

func (p *producer) run() {
	defer p.client.Close()
	for rest(p.writing, sweepPause) {
		p.sweep()
	}
	ctx, cancel := context.WithTimeout(p.ctx, patience)
	defer cancel()
	_ = p.client.Flush(ctx) // Close fails what is left, and each such record is a complaint.
}

// sweep sends a record to each partition.
func (p *producer) sweep() {
	began := time.Now()
	for partition, beat := range p.pulses {
		p.produce(p.ctx, p.client, history.Write{Writer: p.name, Partition: partition}, func(err error) {
			if err == nil {
				beat(began)
			} else if p.ctx.Err() == nil {
				p.rec.complain(history.WrongAnswer, "%s, in %s: %v", p.name, partition, err)
			}
		})
	}
}
