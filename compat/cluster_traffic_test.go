//go:build realtools

package compat

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	trafficPartitions = 6
	trafficMembers    = 2
	// trafficPace is the rest after a record for each partition. It leaves the CPUs to heartbeats.
	trafficPace = 200 * time.Millisecond
)

// traffic is an idempotent producer, a consumer group and an HTTP tail on one topic, and
// watchers of the group's offsets and of the leader epochs. The group is named as the topic.
type traffic struct {
	*trio
	topic    string
	producer *load
	unpaced  atomic.Int32 // Records still to be sent with no rest.
	members  []*kgo.Client

	stop    context.CancelFunc
	reading sync.WaitGroup

	mu         sync.Mutex
	violation  error
	consumed   [trafficPartitions][]*kgo.Record
	tailed     [trafficPartitions][]*kgo.Record
	committed  [trafficPartitions]int64 // The highest that a commit or a fetch of offsets has confirmed.
	leaders    [trafficPartitions]map[int32]int32
	generation int32 // Of the group, once it has formed.
}

func (c *trio) startTraffic(t *testing.T) *traffic {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	w := &traffic{trio: c, topic: createTopic(t, c.other().KafkaAddr, trafficPartitions), stop: stop}
	t.Cleanup(w.reading.Wait)
	w.startProducer(t)
	for range trafficMembers {
		member := w.newClient(t, kgo.ConsumerGroup(w.topic), kgo.ConsumeTopics(w.topic), kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(),
			kgo.ConsumeResetOffset(kgo.NoResetOffset().AtStart()), kgo.FetchMaxWait(500*time.Millisecond),
			kgo.HeartbeatInterval(500*time.Millisecond), kgo.SessionTimeout(patience), kgo.Balancers(kgo.RangeBalancer()))
		w.members = append(w.members, member)
		w.reading.Go(func() { w.consume(ctx, member) })
	}
	for partition := range int32(trafficPartitions) {
		w.leaders[partition] = map[int32]int32{}
		w.reading.Go(func() { w.tail(ctx, partition) })
	}
	for _, p := range c.peers {
		direct := newClient(t, p.KafkaAddr).SeedBrokers()[0]
		w.reading.Go(func() { w.watch(ctx, p.id, direct) })
	}
	w.awaitGroup(t)
	w.advance(t)
	return w
}

// newClient never gives up, but soon abandons a request to a node that does not answer.
// franz-go leaves such a coordinator only when a refresh of the metadata no longer lists it.
func (w *traffic) newClient(t *testing.T, opts ...kgo.Opt) *kgo.Client {
	t.Helper()
	return newClient(t, "", slices.Concat([]kgo.Opt{
		kgo.SeedBrokers(w.kafkaAddrs()...), kgo.AlwaysRetryEOF(), kgo.RequestRetries(math.MaxInt32), kgo.RetryTimeout(patience),
		kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }), kgo.MetadataMinAge(100 * time.Millisecond),
		kgo.RequestTimeoutOverhead(2 * time.Second), kgo.ProduceRequestTimeout(2 * time.Second),
		kgo.MetadataMaxAge(time.Second), kgo.Dialer(dialHopefully),
	}, opts)...)
}

// dialHopefully has a refused connection tried again, as the Java client does. franz-go would fail
// the heartbeat that needed it and rejoin its group, which would hide a rebalance of the cluster's making.
func dialHopefully(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: network, Err: os.ErrDeadlineExceeded}
	}
	return conn, nil
}

func (w *traffic) startProducer(t *testing.T) {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	l := &load{stop: stop, client: w.newClient(t,
		kgo.DefaultProduceTopic(w.topic), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.StopProducerOnDataLossDetected(), kgo.UnknownTopicRetries(-1),
		kgo.ProducerBatchMaxBytes(4<<10), // A surge is then many requests.
	)}
	values := noise(400)
	l.producing.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			l.client.Produce(t.Context(), &kgo.Record{Partition: int32(i % trafficPartitions), Key: fmt.Append(nil, i), Value: values[i*7919%300:]}, l.settle)
			if w.unpaced.Add(-1) < 0 && (i+1)%trafficPartitions == 0 {
				rest(ctx, trafficPace)
			}
		}
	})
	w.producer = l
}

func rest(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

// surge returns at a random point of a burst, so that a fault meets writes in flight.
func (w *traffic) surge(t *testing.T) {
	t.Helper()
	const burst = 1500
	w.unpaced.Store(burst)
	w.producer.awaitMore(t, burst/10+rand.IntN(burst/2))
}

// violated keeps the first broken promise. The caller holds mu.
func (w *traffic) violated(format string, args ...any) {
	if w.violation == nil {
		w.violation = fmt.Errorf("at %s: "+format, append([]any{time.Now().Format(time.StampMilli)}, args...)...)
	}
}

func (w *traffic) locked(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

// extend adds a record to what a reader has seen, which must have no gap and no repeat. The caller holds mu.
func (w *traffic) extend(reader string, seen *[trafficPartitions][]*kgo.Record, r *kgo.Record) {
	if want := int64(len(seen[r.Partition])); r.Offset != want {
		w.violated("%s was given offset %d of partition %d in place of %d", reader, r.Offset, r.Partition, want)
	}
	seen[r.Partition] = append(seen[r.Partition], r)
}

// consume commits all that it has read before it lets go of a partition, so no record may come twice.
func (w *traffic) consume(ctx context.Context, member *kgo.Client) {
	defer member.AllowRebalance()
	for ctx.Err() == nil {
		fetches := member.PollFetches(ctx)
		records := fetches.Records()
		w.locked(func() {
			fetches.EachError(func(_ string, partition int32, err error) {
				if _, truncated := errors.AsType[*kgo.ErrDataLoss](err); truncated || errors.Is(err, kerr.OffsetOutOfRange) {
					w.violated("the group, in partition %d: %w", partition, err)
				}
			})
			for _, r := range records {
				w.extend("the group", &w.consumed, r)
			}
		})
		w.commit(ctx, member, records)
		member.AllowRebalance()
		rest(ctx, trafficPace)
	}
}

func (w *traffic) commit(ctx context.Context, member *kgo.Client, records []*kgo.Record) {
	for len(records) > 0 && ctx.Err() == nil {
		err := member.CommitRecords(ctx, records...)
		refusal, refused := errors.AsType[*kerr.Error](err)
		switch {
		case err == nil:
			w.locked(func() {
				for _, r := range records {
					w.committed[r.Partition] = max(w.committed[r.Partition], r.Offset+1)
				}
			})
			return
		case refused && !refusal.Retriable:
			w.locked(func() { w.violated("a commit was refused: %w", err) })
			return
		}
		rest(ctx, trafficPace)
	}
}

// tail long-polls a partition. It asks each node in turn, and follows redirects.
func (w *traffic) tail(ctx context.Context, partition int32) {
	client := &http.Client{Transport: &http.Transport{}, Timeout: 2 * time.Second}
	defer client.CloseIdleConnections()
	for turn, next := int(partition), 0; ctx.Err() == nil; turn++ {
		url := w.peers[turn%clusterSize].url(fmt.Sprintf("/%s?partition=%d&seq=%d&live=long-poll", w.topic, partition, next))
		status, body, err := fetchPage(ctx, client, url)
		var page []httpRecord
		w.locked(func() {
			switch {
			case err != nil, status == http.StatusNoContent, status == http.StatusServiceUnavailable, status == http.StatusGatewayTimeout:
			case status != http.StatusOK || json.Unmarshal(body, &page) != nil:
				w.violated("GET %s: status %d: %.300s", url, status, body)
			}
			for _, h := range page {
				w.extend("the HTTP tail", &w.tailed, h.asKafka(partition))
			}
		})
		next += len(page)
		rest(ctx, trafficPace)
	}
}

func fetchPage(ctx context.Context, client *http.Client, url string) (status int, body []byte, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url+"&bytes=0", http.NoBody)
	if err != nil {
		return 0, nil, err
	}
	resp, err := client.Do(req)
	if err != nil {
		return 0, nil, err
	}
	defer resp.Body.Close()
	body, err = io.ReadAll(resp.Body)
	return resp.StatusCode, body, err
}

// await also fails at once if a promise is broken. It holds mu while it asks.
func (w *traffic) await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	w.trio.await(t, what, func() bool {
		w.producer.count(t)
		w.mu.Lock()
		defer w.mu.Unlock()
		check(t, w.violation)
		return holds()
	})
}

// awaitGroup waits until both members are in one generation. There must be no other after it.
func (w *traffic) awaitGroup(t *testing.T) {
	t.Helper()
	w.await(t, "the group has formed", func() bool {
		_, w.generation = w.members[0].GroupMetadata()
		_, second := w.members[1].GroupMetadata()
		return w.generation > 0 && second == w.generation
	})
}

// acknowledgedEnds returns each partition's offset after its last acknowledged record.
func (w *traffic) acknowledgedEnds() (ends [trafficPartitions]int64) {
	w.producer.mu.Lock()
	defer w.producer.mu.Unlock()
	for _, r := range w.producer.acknowledged {
		ends[r.Partition] = r.Offset + 1
	}
	return ends
}

// awaitWrites waits until each partition that matters has acknowledged a record that was sent after the call.
func (w *traffic) awaitWrites(t *testing.T, matters func(partition int) bool) {
	t.Helper()
	var waiting atomic.Int32
	for partition := range trafficPartitions {
		if matters(partition) {
			waiting.Add(1)
			w.producer.client.Produce(context.WithoutCancel(t.Context()), &kgo.Record{Partition: int32(partition), Value: []byte(t.Name())},
				func(r *kgo.Record, err error) {
					w.producer.settle(r, err)
					waiting.Add(-1)
				})
		}
	}
	w.await(t, "new records are acknowledged", func() bool { return waiting.Load() == 0 })
}

func everyPartition(int) bool { return true }

// advance waits until every partition has taken a new record, which the group has committed and the tail has read.
func (w *traffic) advance(t *testing.T) {
	t.Helper()
	w.awaitWrites(t, everyPartition)
	w.awaitReaders(t)
	for _, member := range w.members {
		_, generation := member.GroupMetadata()
		expectEqual(t, "the generation of the group, which has had no reason to rebalance", generation, w.generation)
	}
}

func (w *traffic) awaitReaders(t *testing.T) {
	t.Helper()
	for partition, end := range w.acknowledgedEnds() {
		w.await(t, fmt.Sprintf("the group commits offset %d of partition %d", end, partition), func() bool { return w.committed[partition] >= end })
		w.await(t, fmt.Sprintf("the tail reaches offset %d of partition %d", end, partition), func() bool { return int64(len(w.tailed[partition])) >= end })
	}
}

// finish checks that both readers saw the acknowledged records and no others, each once and at its
// offset. So must a new reader, after a restart of every node has emptied the caches.
func (w *traffic) finish(t *testing.T) {
	t.Helper()
	acknowledged := w.producer.finish(t)
	w.awaitReaders(t)
	w.stop()
	w.reading.Wait()
	check(t, w.violation)
	expectSameRecords(t, slices.Concat(w.consumed[:]...), acknowledged)
	expectSameRecords(t, slices.Concat(w.tailed[:]...), acknowledged)
	for _, member := range w.members {
		member.Close()
	}

	live := w.live()
	for _, p := range live {
		p.crash(t)
	}
	w.start(t, live...)
	w.awaitTakeover(t, w.topic)
	stored := readTopic(t, live[0].KafkaAddr, w.topic)
	expectSameRecords(t, stored, acknowledged)
	expectEpochsRise(t, stored)
	admin, total := newAdmin(t, live[0].KafkaAddr), -1
	eventually(t, "the coordinator answers", func() bool {
		total = committed(t, admin, w.topic)
		return total >= 0
	})
	expectEqual(t, "the sum of the committed offsets", total, len(acknowledged))
}
