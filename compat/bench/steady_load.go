package main

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

const (
	steadyRate       = 10_000
	steadyPartitions = 100
	steadyTopic      = "steady"
	steadyPeriod     = time.Second / steadyRate
	// steadyWarmUp of the sample comes before it, and is not counted.
	steadyWarmUp = 3
)

// timeSteadyLoad sends records to each partition in turn at a fixed rate, with no linger. It
// returns the times from when each was due until it was acknowledged, and until a consumer had it.
func timeSteadyLoad(ctx context.Context, addr string, sample time.Duration) (acks, deliveries latencies, err error) {
	if err := createTopic(ctx, addr, steadyTopic, steadyPartitions, nil); err != nil {
		return nil, nil, err
	}
	producer, err := kgo.NewClient(append([]kgo.Opt{kgo.SeedBrokers(addr), kgo.ProducerLinger(0), kgo.MaxBufferedRecords(1 << 20)}, plainProducer.options...)...)
	if err != nil {
		return nil, nil, err
	}
	defer producer.Close()
	consumer, err := kgo.NewClient(kgo.SeedBrokers(addr), kgo.ConsumeTopics(steadyTopic))
	if err != nil {
		return nil, nil, err
	}
	defer consumer.Close()

	skipped := int(sample / steadyWarmUp / steadyPeriod)
	total, began := skipped+int(sample/steadyPeriod), time.Now()
	acks, deliveries = make(latencies, total), make(latencies, total)
	late := func(n int) time.Duration { return time.Since(began) - time.Duration(n)*steadyPeriod }
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return sendSteadily(ctx, producer, late, acks) })
	group.Go(func() error { return receiveSteadily(ctx, consumer, late, deliveries) })
	err = group.Wait()
	return acks[skipped:], deliveries[skipped:], err
}

func steadyNumber(r *kgo.Record) int { return int(r.Offset)*steadyPartitions + int(r.Partition) }

func sendSteadily(ctx context.Context, producer *kgo.Client, late func(n int) time.Duration, took latencies) error {
	var failure error // franz-go calls promises one at a time.
	for n := range took {
		if early := -late(n); early > 0 {
			time.Sleep(early)
		}
		record := &kgo.Record{Topic: steadyTopic, Partition: int32(n % steadyPartitions), Value: nthValue(n, tinyRecordBytes)}
		producer.Produce(ctx, record, func(r *kgo.Record, err error) {
			if took[n] = late(n); err != nil || steadyNumber(r) != n {
				failure = fmt.Errorf("record %d was answered with offset %d, and the error %w", n, r.Offset, err)
			}
		})
	}
	if err := producer.Flush(ctx); err != nil {
		return err
	}
	return failure
}

func receiveSteadily(ctx context.Context, consumer *kgo.Client, late func(n int) time.Duration, took latencies) error {
	for left := len(took); left > 0; {
		fetches := consumer.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		for r := range fetches.RecordsAll() {
			n := steadyNumber(r)
			if n >= len(took) || took[n] != 0 || !bytes.Equal(r.Value, nthValue(n, tinyRecordBytes)) {
				return fmt.Errorf("offset %d of partition %d is not what was written", r.Offset, r.Partition)
			}
			took[n] = late(n)
			left--
		}
	}
	return nil
}
