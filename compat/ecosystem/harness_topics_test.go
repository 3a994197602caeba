//go:build realtools

package ecosystem

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// newClient returns a franz-go client that soon finds a broker again. seeds is a comma-separated list.
func newClient(t *testing.T, seeds string, opts ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(slices.Concat([]kgo.Opt{
		kgo.SeedBrokers(strings.Split(seeds, ",")...),
		kgo.RetryBackoffFn(func(int) time.Duration { return pollInterval }),
		kgo.MetadataMinAge(pollInterval),
		kgo.AlwaysRetryEOF(),
	}, rootLogin(seeds), opts)...)
	check(t, err)
	t.Cleanup(client.Close)
	return client
}

func newAdmin(t *testing.T, seeds string) *kadm.Client {
	t.Helper()
	return kadm.NewClient(newClient(t, seeds))
}

// createTopic returns once every partition answers. Each config is "key=value".
func createTopic(t *testing.T, admin *kadm.Client, topic string, partitions int32, configs ...string) {
	t.Helper()
	overrides := map[string]*string{}
	for _, config := range configs {
		key, value, _ := strings.Cut(config, "=")
		overrides[key] = &value
	}
	_, err := admin.CreateTopic(deadline(t), partitions, -1, overrides, topic)
	check(t, err)
	eventually(t, func(ctx context.Context) error {
		_, err := listOffsets(ctx, admin.ListEndOffsets, topic)
		return err
	})
}

// listOffsets returns one offset for each partition of a topic, as one of kadm's List methods gives it.
func listOffsets(ctx context.Context, list func(context.Context, ...string) (kadm.ListedOffsets, error), topic string) ([]int64, error) {
	listed, err := list(ctx, topic)
	if err := errors.Join(err, listed.Error()); err != nil {
		return nil, fmt.Errorf("offsets of %s: %w", topic, err)
	}
	if len(listed[topic]) == 0 {
		return nil, fmt.Errorf("%s has no partitions", topic)
	}
	offsets := make([]int64, len(listed[topic]))
	listed.Each(func(o kadm.ListedOffset) { offsets[o.Partition] = o.Offset })
	return offsets, nil
}

// topicOverrides returns the configs that are set on a topic itself, as sorted "key=value".
func topicOverrides(ctx context.Context, admin *kadm.Client, topic string) ([]string, error) {
	described, err := admin.DescribeTopicConfigs(ctx, topic)
	if err != nil {
		return nil, err
	}
	resource, err := described.On(topic, nil)
	var overrides []string
	for _, config := range resource.Configs {
		if config.Source.String() == "DYNAMIC_TOPIC_CONFIG" {
			overrides = append(overrides, config.Key+"="+config.MaybeValue())
		}
	}
	slices.Sort(overrides)
	return overrides, errors.Join(err, resource.Err)
}

// reader follows one topic from its start, and keeps what it has read.
type reader struct {
	topic   string
	client  *kgo.Client
	records []*kgo.Record   // Without markers.
	next    map[int32]int64 // For each partition, the offset after its last record or marker.
}

func readCommitted(t *testing.T, seeds, topic string) *reader {
	t.Helper()
	return newReader(t, seeds, topic, kgo.ReadCommitted())
}

func readUncommitted(t *testing.T, seeds, topic string) *reader {
	t.Helper()
	return newReader(t, seeds, topic, kgo.ReadUncommitted())
}

func newReader(t *testing.T, seeds, topic string, level kgo.IsolationLevel) *reader {
	t.Helper()
	client := newClient(t, seeds, kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(level), kgo.KeepControlRecords())
	return &reader{topic: topic, client: client, next: map[int32]int64{}}
}

// until reads until enough returns nil.
func (r *reader) until(t *testing.T, enough func() error) {
	t.Helper()
	ctx := deadline(t)
	for lack := enough(); lack != nil; lack = enough() {
		fetches := r.client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			t.Fatalf("read %s: %v: %v", r.topic, lack, err)
		}
		for record := range fetches.RecordsAll() {
			r.next[record.Partition] = record.Offset + 1
			if !record.Attrs.IsControl() {
				r.records = append(r.records, record)
			}
		}
	}
}

// atLeast reads until there are n records.
func (r *reader) atLeast(t *testing.T, n int) {
	t.Helper()
	r.until(t, func() error { return equal("records", min(len(r.records), n), n) })
}

// all waits for n records and for the end of every transaction, and returns all that the topic then holds.
func (r *reader) all(t *testing.T, n int) []*kgo.Record {
	t.Helper()
	r.atLeast(t, n)
	ends := settledEnds(t, kadm.NewClient(r.client), r.topic)
	r.until(t, func() error {
		for partition, end := range ends {
			if next := r.next[int32(partition)]; next < end {
				return fmt.Errorf("partition %d is at %d of %d", partition, next, end)
			}
		}
		return nil
	})
	return r.records
}

// settledEnds returns a topic's end offsets, once no transaction is open in it.
func settledEnds(t *testing.T, admin *kadm.Client, topic string) (ends []int64) {
	t.Helper()
	eventually(t, func(ctx context.Context) error {
		stable, err := listOffsets(ctx, admin.ListCommittedOffsets, topic)
		if err != nil {
			return err
		}
		if ends, err = listOffsets(ctx, admin.ListEndOffsets, topic); err != nil {
			return err
		}
		return equal("stable offsets of "+topic, fmt.Sprint(stable), fmt.Sprint(ends))
	})
	return ends
}

func describeEach(records []*kgo.Record, describe func(*kgo.Record) string) []string {
	described := make([]string, len(records))
	for i, record := range records {
		described[i] = describe(record)
	}
	return described
}

func value(r *kgo.Record) string { return string(r.Value) }

func sorted(items []string) []string { return slices.Sorted(slices.Values(items)) }
