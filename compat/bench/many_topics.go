package main

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

const (
	// topicsInARequest keeps each below the 10,000 metadata records that Kafka's controller takes at once.
	topicsInARequest = 1000
	topicsInAClient  = 500
	sampledTopics    = 1000
	// quickRetry keeps a client's own pauses out of what is timed.
	quickRetry = 20 * time.Millisecond
)

func nthTopic(prefix string, n int) string { return fmt.Sprint(prefix, ".", n) }

// writeToNewTopics creates topics of one partition, and returns once a record in each is acknowledged.
func writeToNewTopics(ctx context.Context, addr, prefix string, count int) error {
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(addr))
	if err != nil {
		return err
	}
	defer admin.Close()
	admin.SetTimeoutMillis(int32(startTimeout.Milliseconds()))
	names, records := make([]string, count), make([]*kgo.Record, count)
	for n := range names {
		names[n] = nthTopic(prefix, n)
		records[n] = &kgo.Record{Topic: names[n], Value: nthValue(n, httpRecordBytes)}
	}
	for some := range slices.Chunk(names, topicsInARequest) {
		created, err := admin.CreateTopics(ctx, 1, 1, nil, some...)
		if err == nil {
			err = created.Error()
		}
		if err != nil {
			return err
		}
	}
	// One client for all would take longer than picokafka: franz-go copies its map of topics for each new one.
	group, ctx := errgroup.WithContext(ctx)
	for some := range slices.Chunk(records, topicsInAClient) {
		group.Go(func() error { return writeOnce(ctx, addr, some) })
	}
	return group.Wait()
}

func writeOnce(ctx context.Context, addr string, records []*kgo.Record) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(addr), kgo.ProducerLinger(0), kgo.UnknownTopicRetries(-1), kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.MetadataMinAge(quickRetry), kgo.RetryBackoffFn(func(int) time.Duration { return quickRetry }), kgo.ProduceRequestTimeout(startTimeout))
	if err != nil {
		return err
	}
	defer client.Close()
	defer context.AfterFunc(ctx, client.Close)()
	return client.ProduceSync(ctx, records...).FirstErr()
}

// readTopics checks the one record in the first, the last and some random ones of such topics.
func readTopics(ctx context.Context, addr, prefix string, count int) error {
	wanted, starts := map[string]int{}, map[string]map[int32]kgo.Offset{}
	for _, n := range append(rand.Perm(count)[:min(count, sampledTopics)], 0, count-1) {
		topic := nthTopic(prefix, n)
		wanted[topic], starts[topic] = n, map[int32]kgo.Offset{0: kgo.NewOffset().At(0)}
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(addr), kgo.ConsumePartitions(starts))
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for len(wanted) > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("%d topics are not read yet: %w", len(wanted), err)
		}
		for r := range fetches.RecordsAll() {
			if n, ok := wanted[r.Topic]; !ok || !bytes.Equal(r.Value, nthValue(n, httpRecordBytes)) {
				return fmt.Errorf("offset %d of %s is not what was written", r.Offset, r.Topic)
			}
			delete(wanted, r.Topic)
		}
	}
	return nil
}
