package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

const (
	writerTopic   = "bench"
	hotPartition  = 0
	writerTick    = 10 * time.Millisecond
	clientBackoff = 100 * time.Millisecond

	bulkRecordBytes   = 16 << 10
	writerBufferBytes = 128 * mib
	// leadIn lets writes get in flight before an event.
	leadIn = 300 * time.Millisecond
)

// writer is the only producer of a topic, so it knows the offset that each acknowledgement must bear.
type writer struct {
	client *kgo.Client
	sweep  time.Duration

	mu      sync.Mutex
	next    []int64 // By partition.
	pending int
	longest time.Duration
	err     error
}

func newWriter(ctx context.Context, c *cluster, partitions int32, sweep time.Duration) (*writer, error) {
	if err := createTopic(ctx, c.Node(1).KafkaAddr, writerTopic, partitions, nil); err != nil {
		return nil, err
	}
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(c.KafkaAddrs()...), kgo.ProducerLinger(0), kgo.StopProducerOnDataLossDetected(), kgo.AlwaysRetryEOF(),
		kgo.RetryBackoffFn(func(int) time.Duration { return clientBackoff }), kgo.MetadataMinAge(clientBackoff),
		kgo.MaxBufferedRecords(math.MaxInt32), kgo.MaxBufferedBytes(writerBufferBytes), kgo.BrokerMaxWriteBytes(tunedBatchBytes),
	}, plainProducer.options...)...)
	return &writer{client: client, sweep: sweep, next: make([]int64, partitions)}, err
}

func (w *writer) all() []int32 {
	partitions := make([]int32, len(w.next))
	for i := range partitions {
		partitions[i] = int32(i)
	}
	return partitions
}

// leaders returns the leader of each partition.
func (w *writer) leaders(ctx context.Context) ([]int32, error) {
	topics, err := kadm.NewClient(w.client).ListTopics(ctx, writerTopic)
	if err != nil {
		return nil, err
	}
	leaders := make([]int32, len(w.next))
	topics.EachPartition(func(p kadm.PartitionDetail) { leaders[p.Partition] = p.Leader })
	return leaders, topics.Error()
}

func (w *writer) write(ctx context.Context, partition int32, value []byte, due time.Time) {
	w.mu.Lock()
	w.pending++
	w.mu.Unlock()
	w.client.Produce(ctx, &kgo.Record{Topic: writerTopic, Partition: partition, Value: value}, func(r *kgo.Record, err error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		if want := w.next[partition]; err == nil && r.Offset != want {
			err = fmt.Errorf("partition %d: acknowledged at offset %d, want %d", partition, r.Offset, want)
		}
		w.next[partition]++
		w.pending--
		w.longest, w.err = max(w.longest, time.Since(due)), cmp.Or(w.err, err)
	})
}

// drain waits for every acknowledgement, and returns the longest wait since it was last called.
func (w *writer) drain(ctx context.Context) (longest time.Duration, err error) {
	err = await(ctx, "every write is acknowledged", settlePoll, func() (bool, error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.pending == 0 {
			longest, w.longest = w.longest, 0
		}
		return w.pending == 0, w.err
	})
	return longest, err
}

// fill spreads about size bytes over partitions, with at least one record for each.
func (w *writer) fill(ctx context.Context, partitions []int32, recordBytes int, size int64) error {
	if len(partitions) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	for n := range max(len(partitions), int(size/int64(recordBytes))) {
		w.write(ctx, partitions[n%len(partitions)], nthValue(n, recordBytes), time.Now())
	}
	_, err := w.drain(ctx)
	return err
}

// longestWait writes at a steady rate, however slowly the answers come, from
// just before an event until each partition has had a write after it.
func (w *writer) longestWait(ctx context.Context, event func() error) (time.Duration, error) {
	writing, stop := context.WithCancel(ctx)
	var group errgroup.Group
	group.Go(func() error {
		defer stop()
		if err := pause(ctx, leadIn); err != nil {
			return err
		}
		if err := event(); err != nil {
			return err
		}
		return pause(ctx, w.sweep)
	})
	for began, tick, sent := time.Now(), 1, 0; ; tick++ {
		elapsed := time.Duration(tick) * writerTick
		due := began.Add(elapsed)
		if pause(writing, time.Until(due)) != nil {
			break
		}
		w.write(ctx, hotPartition, nthValue(tick, smallRecordBytes), due)
		for ; sent < int(elapsed*time.Duration(len(w.next))/w.sweep); sent++ {
			w.write(ctx, int32(sent%len(w.next)), nthValue(sent, smallRecordBytes), due)
		}
	}
	if err := group.Wait(); err != nil {
		return 0, err
	}
	return w.drain(ctx)
}

// checkEnds compares each partition's end with what was acknowledged.
func (w *writer) checkEnds(ctx context.Context) error {
	ends, err := kadm.NewClient(w.client).ListEndOffsets(ctx, writerTopic)
	if err = errors.Join(err, ends.Error()); err != nil {
		return err
	}
	for partition, want := range w.next {
		if got := ends[writerTopic][int32(partition)].Offset; got != want {
			return fmt.Errorf("partition %d ends at offset %d, but %d records were acknowledged", partition, got, want)
		}
	}
	return nil
}
