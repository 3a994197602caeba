package main

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/picokafka/picokafka/compat/chaos/internal/history"
)

const (
	groupMembers = 2
	pollPause    = 200 * time.Millisecond
)

// reader adds what it is given to the history. Its pulses are as recent as the records that it has got to.
type reader struct {
	rec    *recorder
	id     readerID
	name   string
	pulses map[history.Partition]pulse
}

func (w *workload) newReader(h history.Reader, topics ...string) *reader {
	r := &reader{rec: w.rec, id: w.rec.addReader(h), name: h.Name, pulses: map[history.Partition]pulse{}}
	for _, partition := range partitionsOf(topics...) {
		r.pulses[partition] = w.reads.add(fmt.Sprint(h.Name, " of ", partition))
	}
	return r
}

func (r *reader) add(read history.Read) { r.pulses[read.Partition](r.rec.read(r.id, read)) }

func (w *workload) poll(r *reader, client *kgo.Client) []*kgo.Record {
	records := w.recordsIn(client.PollFetches(w.ctx), r.name)
	for _, record := range records {
		r.add(readOf(record))
	}
	return records
}

func (w *workload) startTails() {
	w.startTail(history.Reader{Name: "the committed tail", CommittedOnly: true}, kgo.ReadCommitted(), eventsTopic, copiesTopic)
	w.startTail(history.Reader{Name: "the uncommitted tail"}, kgo.ReadUncommitted(), eventsTopic)
}

func (w *workload) startTail(h history.Reader, level kgo.IsolationLevel, topics ...string) {
	r, client := w.newReader(h, topics...), w.newClient(w.ctx, kgo.ConsumeTopics(topics...), kgo.FetchIsolationLevel(level))
	w.readers.Go(func() {
		defer client.Close()
		for rest(w.ctx, pollPause) {
			w.poll(r, client)
		}
	})
}

// startGroup starts members on the KIP-848 protocol. They commit only what is in the history.
func (w *workload) startGroup() {
	r := w.newReader(history.Reader{Name: "the group", CommittedOnly: true, MayRepeat: true}, eventsTopic)
	w.group = r.id
	beat := w.writes.add("the group's commits")
	for range groupMembers {
		client := w.newClient(w.ctx, kgo.ConsumerGroup("readers"), kgo.ServerSideBalancer(), kgo.DisableAutoCommit(),
			kgo.ConsumeTopics(eventsTopic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
		w.readers.Go(func() {
			defer client.Close()
			for rest(w.ctx, pollPause) {
				records := w.poll(r, client)
				ctx, cancel := context.WithTimeout(w.ctx, sessionTimeout)
				if began := time.Now(); len(records) > 0 && client.CommitRecords(ctx, records...) == nil {
					beat(began)
				}
				cancel()
			}
		})
	}
}
