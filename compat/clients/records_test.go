//go:build realtools

package clients

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// partitions is the size of every topic: two on each of three nodes, or three for each of two members.
const partitions = 6

// offsets holds a position for each partition.
type offsets map[int32]int64

func (o offsets) sum() (total int) {
	for _, offset := range o {
		total += int(offset)
	}
	return total
}

// client returns a franz-go client, with which the tests prepare and check what drivers do.
func (c *cluster) client(t *testing.T, opts ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append(opts,
		kgo.SeedBrokers(c.seeds...),
		kgo.MetadataMinAge(100*time.Millisecond),
		kgo.MetadataMaxAge(2*time.Second), // Admin requests go to a dead coordinator until metadata no longer lists it.
	)...)
	check(t, err)
	t.Cleanup(client.Close)
	return client
}

func (c *cluster) admin(t *testing.T) *kadm.Client {
	t.Helper()
	return kadm.NewClient(c.client(t))
}

// topic is a topic of one test.
type topic struct {
	name    string
	cluster *cluster
	admin   *kadm.Client
}

// nameTopic does not create it.
func (c *cluster) nameTopic(t *testing.T) *topic {
	t.Helper()
	return &topic{uniqueName(), c, c.admin(t)}
}

func (c *cluster) createTopic(t *testing.T) *topic {
	t.Helper()
	topic := c.nameTopic(t)
	_, err := topic.admin.CreateTopic(deadline(t), partitions, -1, nil, topic.name)
	check(t, err)
	topic.settle(t)
	return topic
}

// settle waits until every partition answers and has no open transaction, and returns their ends.
func (p *topic) settle(t *testing.T) offsets {
	t.Helper()
	var ends offsets
	ctx := deadline(t)
	eventually(t, fmt.Sprintf("%s has %d partitions and no open transaction", p.name, partitions), func() bool {
		ends = listed(p.admin.ListEndOffsets(ctx, p.name))
		return len(ends) == partitions && maps.Equal(ends, listed(p.admin.ListCommittedOffsets(ctx, p.name)))
	})
	return ends
}

// listed returns nil unless every partition answered.
func listed(list kadm.ListedOffsets, err error) offsets {
	if errors.Join(err, list.Error()) != nil {
		return nil
	}
	found := offsets{}
	list.Each(func(o kadm.ListedOffset) { found[o.Partition] = o.Offset })
	return found
}

// read returns all the records that a consumer at an isolation level sees, each partition's in order.
func (p *topic) read(t *testing.T, isolation kgo.IsolationLevel) []*kgo.Record {
	t.Helper()
	unread := p.settle(t)
	maps.DeleteFunc(unread, func(_ int32, end int64) bool { return end == 0 })
	// A partition may end in a marker, so only with those can the reader tell that it is done.
	client := p.cluster.client(t, kgo.ConsumeTopics(p.name), kgo.FetchIsolationLevel(isolation), kgo.KeepControlRecords())
	defer client.Close()
	var records []*kgo.Record
	for ctx := deadline(t); len(unread) > 0; {
		fetches := client.PollFetches(ctx)
		check(t, fetches.Err())
		for r := range fetches.RecordsAll() {
			if !r.Attrs.IsControl() {
				records = append(records, r)
			}
			if r.Offset+1 >= unread[r.Partition] {
				delete(unread, r.Partition)
			}
		}
	}
	return records
}

// writer returns a client that writes each record to the partition that it names.
func (p *topic) writer(t *testing.T, opts ...kgo.Opt) *kgo.Client {
	t.Helper()
	return p.cluster.client(t, append(opts,
		kgo.DefaultProduceTopic(p.name),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.GzipCompression()), // The one codec that every client has built in.
	)...)
}

// committed returns a group's offsets on the topic, once no transaction holds any of them.
func (p *topic) committed(t *testing.T, group string) offsets {
	t.Helper()
	found, ctx := offsets{}, kadm.RequireStable(deadline(t))
	eventually(t, "the group's offsets are stable", func() bool {
		fetched, err := p.admin.FetchOffsets(ctx, group)
		if errors.Join(err, fetched.Error()) != nil {
			return false
		}
		for partition, offset := range fetched[p.name] {
			found[partition] = offset.At
		}
		return true
	})
	return found
}

// sample returns records that are spread over the partitions, and whose keys sort in their order.
// Labels must sort in the order of their use.
func sample(label string) []*kgo.Record {
	records := make([]*kgo.Record, 50*partitions)
	for i := range records {
		records[i] = &kgo.Record{
			Partition: int32(i % partitions),
			Key:       fmt.Appendf(nil, "%s-%04d", label, i),
			Value:     fmt.Appendf(nil, "größe %d%s", i, strings.Repeat(".", i)),
		}
	}
	return records
}

// write returns the records, with the offsets that they were given.
func write(t *testing.T, writer *kgo.Client, records []*kgo.Record) []*kgo.Record {
	t.Helper()
	check(t, writer.ProduceSync(deadline(t), records...).FirstErr())
	return records
}

// after returns the offsets that a consumer of these records commits.
func after(records []*kgo.Record) offsets {
	next := offsets{}
	for _, r := range records {
		next[r.Partition] = max(next[r.Partition], r.Offset+1)
	}
	return next
}

// asLines is the form in which drivers read and print records.
func asLines(records []*kgo.Record) string {
	var lines strings.Builder
	for _, r := range records {
		fmt.Fprintf(&lines, "%s=%s\n", r.Key, r.Value)
	}
	return lines.String()
}

// distinct drops the lines that are repeated.
func distinct(text string) string {
	return strings.Join(slices.Compact(slices.Sorted(strings.Lines(text))), "")
}

// expectSameLines compares two texts whose lines may come in any order.
func expectSameLines(t *testing.T, what, gotText, wantText string) {
	t.Helper()
	got, want := slices.Sorted(strings.Lines(gotText)), slices.Sorted(strings.Lines(wantText))
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Fatalf("%s: got %d lines, want %d; the first that differ:\n got %swant %s", what, len(got), len(want), got[i], want[i])
		}
	}
	if len(got) != len(want) {
		t.Fatalf("%s: got %d lines, want %d", what, len(got), len(want))
	}
}
