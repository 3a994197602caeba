package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// runRecords go to one partition in a row, as with franz-go's default partitioner.
const runRecords = 64

// producerSettings all keep franz-go's defaults of acks=all and idempotence.
type producerSettings struct {
	name                string
	options             []kgo.Opt
	unacknowledgedBytes int
	topicConfigs        map[string]*string
}

const (
	tunedBatchBytes  = 8_000_000
	tunedBufferBytes = 96 * mib
)

var (
	plainProducer = producerSettings{
		options:             []kgo.Opt{kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.RecordPartitioner(kgo.ManualPartitioner())},
		unacknowledgedBytes: 32 * mib, // The Java producer's default buffer.
	}
	// The client's limit on records would otherwise come long before that on bytes.
	tinyProducer = producerSettings{
		options:             append(slices.Clone(plainProducer.options), kgo.MaxBufferedRecords(plainProducer.unacknowledgedBytes/tinyRecordBytes)),
		unacknowledgedBytes: plainProducer.unacknowledgedBytes,
	}
	// Idempotence allows five requests in flight, so only larger batches can fill a slow round trip.
	tunedProducer = producerSettings{
		name: "tuned client",
		options: []kgo.Opt{
			kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerBatchMaxBytes(tunedBatchBytes),
			kgo.MaxBufferedRecords(tunedBufferBytes / recordBytes),
		},
		unacknowledgedBytes: tunedBufferBytes,
		topicConfigs:        map[string]*string{"max.message.bytes": new(strconv.Itoa(tunedBatchBytes))},
	}
	// The client's own limit of 50,000 buffered records comes first.
	defaultProducer = producerSettings{name: "default client", unacknowledgedBytes: 64 * mib}
)

// recordRun is reused once all its records are acknowledged. franz-go calls promises one at a time.
type recordRun struct {
	records     [runRecords]kgo.Record
	firstOffset int64
	settled     int64
	err         error
	promise     func(*kgo.Record, error)
}

func newRecordRun(free chan<- *recordRun) *recordRun {
	run := &recordRun{}
	run.promise = func(r *kgo.Record, err error) {
		if want := run.firstOffset + run.settled; err == nil && r.Offset != want {
			err = fmt.Errorf("partition %d: acknowledged at offset %d, want %d", r.Partition, r.Offset, want)
		}
		if run.err == nil {
			run.err = err
		}
		if run.settled++; run.settled == runRecords {
			free <- run
		}
	}
	return run
}

func (l *load) produce(ctx context.Context) error { return l.produceRange(ctx, 0, l.perPartition) }

// produceRange writes each partition from one offset up to another. Both are multiples of runRecords.
func (l *load) produceRange(ctx context.Context, from, to int64) error {
	client, err := kgo.NewClient(append([]kgo.Opt{kgo.SeedBrokers(l.addr)}, l.producer.options...)...)
	if err != nil {
		return err
	}
	defer client.Close()
	defer context.AfterFunc(ctx, client.Close)() // Frees a Produce that waits for room.

	free := make(chan *recordRun, l.producer.unacknowledgedBytes/int(l.recordBytes)/runRecords)
	for range cap(free) {
		free <- newRecordRun(free)
	}
	for offset := from; offset < to; offset += runRecords {
		for partition := range l.partitions {
			run, err := takeRun(ctx, free)
			if err != nil {
				return err
			}
			run.firstOffset, run.settled = offset, 0
			now := time.Now()
			for i := range run.records {
				run.records[i] = kgo.Record{Topic: l.topic, Partition: partition, Timestamp: now, Value: l.value(partition, offset+int64(i))}
				client.Produce(context.Background(), &run.records[i], run.promise)
			}
		}
	}
	err = client.Flush(ctx)
	for i := 0; err == nil && i < cap(free); i++ {
		_, err = takeRun(ctx, free)
	}
	return err
}

// takeRun waits for a free run, and returns the failure of its last use.
func takeRun(ctx context.Context, free <-chan *recordRun) (*recordRun, error) {
	select {
	case run := <-free:
		return run, run.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
