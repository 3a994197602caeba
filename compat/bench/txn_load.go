package main

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

const (
	// txnPartitions is how many partitions each transaction writes a record to.
	txnPartitions = 2
	// txnReadTimeout ends a read that waits for a record that was lost.
	txnReadTimeout = 2 * time.Minute
)

// txnLoad is producers that each commit one transaction after another to a topic.
type txnLoad struct {
	addr, topic string
	producers   []*kgo.Client
	committed   []int // By producer.
}

const txnBackoff = 10 * time.Millisecond

// record is one of those in a producer's nth transaction. A producer keeps to
// its partitions, so their order is known.
func (l *txnLoad) record(producer, n, part int) *kgo.Record {
	return &kgo.Record{
		Topic: l.topic, Partition: int32((producer*txnPartitions + part) % partitions),
		Key: strconv.AppendInt(nil, int64(producer), 10), Value: nthValue(n, smallRecordBytes),
	}
}

// prepare commits each producer's first transaction, so that connecting is not timed.
func (l *txnLoad) prepare(ctx context.Context, producers int) error {
	if err := createTopic(ctx, l.addr, l.topic, partitions, nil); err != nil {
		return err
	}
	l.committed = make([]int, producers)
	for i := range producers {
		client, err := kgo.NewClient(kgo.SeedBrokers(l.addr), kgo.TransactionalID(fmt.Sprint(l.topic, "-", i)),
			kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0), kgo.ProducerBatchCompression(kgo.NoCompression()),
			// Kafka often answers CONCURRENT_TRANSACTIONS, after which the default client waits up to 5 s.
			kgo.MetadataMinAge(txnBackoff), kgo.RetryBackoffFn(func(int) time.Duration { return txnBackoff }))
		if err != nil {
			return err
		}
		l.producers = append(l.producers, client)
	}
	_, err := l.commitFor(ctx, 0)
	return err
}

func (l *txnLoad) close() {
	for _, client := range l.producers {
		client.Close()
	}
}

// commitFor returns how long each transaction took. Each producer commits at least one.
func (l *txnLoad) commitFor(ctx context.Context, span time.Duration) (latencies, error) {
	took, end := make([]latencies, len(l.producers)), time.Now().Add(span)
	group, ctx := errgroup.WithContext(ctx)
	for i := range l.producers {
		group.Go(func() error {
			for len(took[i]) == 0 || time.Now().Before(end) {
				began := time.Now()
				if err := l.commit(ctx, i); err != nil {
					return fmt.Errorf("transaction %d of producer %d: %w", l.committed[i], i, err)
				}
				took[i] = append(took[i], time.Since(began))
				l.committed[i]++
			}
			return nil
		})
	}
	err := group.Wait()
	return slices.Concat(took...), err
}

func (l *txnLoad) commit(ctx context.Context, producer int) error {
	client, records := l.producers[producer], make([]*kgo.Record, txnPartitions)
	for part := range records {
		records[part] = l.record(producer, l.committed[producer], part)
	}
	if err := client.BeginTransaction(); err != nil {
		return err
	}
	if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return err
	}
	return client.EndTransaction(ctx, kgo.TryCommit)
}

// readBack checks that a reader of committed records gets each of them once and in order.
func (l *txnLoad) readBack(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, txnReadTimeout)
	defer cancel()
	reader, err := kgo.NewClient(kgo.SeedBrokers(l.addr), kgo.ConsumeTopics(l.topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if err != nil {
		return err
	}
	defer reader.Close()
	missing, seen := 0, make([][txnPartitions]int, len(l.committed))
	for _, n := range l.committed {
		missing += n * txnPartitions
	}
	for missing > 0 {
		fetches := reader.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("reading back, with %d records to go: %w", missing, err)
		}
		for r := range fetches.RecordsAll() {
			if missing--; !l.isNext(r, seen) {
				return fmt.Errorf("offset %d of partition %d is not the next record that producer %q committed there", r.Offset, r.Partition, r.Key)
			}
		}
	}
	return nil
}

// isNext counts r in seen, if it is due.
func (l *txnLoad) isNext(r *kgo.Record, seen [][txnPartitions]int) bool {
	producer, err := strconv.Atoi(string(r.Key))
	if err != nil || producer < 0 || producer >= len(seen) {
		return false
	}
	for part, n := range seen[producer] {
		if want := l.record(producer, n, part); n < l.committed[producer] && want.Partition == r.Partition && bytes.Equal(want.Value, r.Value) {
			seen[producer][part]++
			return true
		}
	}
	return false
}
