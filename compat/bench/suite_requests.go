package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/picokafka/picokafka/compat/launch"
)

const (
	goalStreams       = 10_000
	goalPUTsPerSecond = 4.2
	// goalWatch holds three timed flushes, and its first half holds one.
	goalWatch = 90 * time.Second

	minTricklePerSecond = 20 // Enough to leave no batch interval empty.
	httpConnections     = 64

	day            = 24 * time.Hour
	messagesPerDay = 1_000_000
)

// tally is the requests that a node made in some time.
type tally struct {
	launch.RequestCounts
	span time.Duration
}

func (n *node) tally(work func() error) (tally, error) {
	before, began := n.proxy.Counts(), time.Now()
	err := work()
	return tally{n.proxy.Counts().Since(before), time.Since(began)}, err
}

// writes counts the POSTs of an upload in parts as PUTs, as S3's price list does.
func (t tally) writes(class launch.KeyClass) int64 {
	return t.Of(http.MethodPut, class) + t.Of(http.MethodPost, class)
}

func (t tally) perDay(requests int64) float64 {
	return float64(requests) * day.Seconds() / t.span.Seconds()
}

// requests counts what light loads cost, each on a node of its own.
func (r *rig) requests(ctx context.Context, s *sheet) error {
	group, ctx := errgroup.WithContext(ctx)
	start := func(on setup, into *tally, load func(context.Context, *node) (tally, error)) {
		group.Go(func() error {
			return r.withLiveNode(ctx, on, func(ctx context.Context, n *node) (err error) {
				*into, err = load(ctx, n)
				return err
			})
		})
	}
	var trickle, idle tally
	start(onS3WAL, &trickle, r.trickle)
	start(onS3WAL, &idle, r.idle)
	setups := []setup{onS3WAL, onSlowS3WAL, onPostgresWAL, onFileWAL}
	daily := make([]tally, len(setups))
	for i, on := range setups {
		start(on, &daily[i], r.dailyLoad)
	}
	if err := group.Wait(); err != nil {
		return err
	}

	long := r.watch >= goalWatch
	s.judge(fmt.Sprintf("PUTs under a trickle over %d streams", r.streams), float64(trickle.writes(launch.AnyKey))/trickle.span.Seconds(), perSecond,
		atMost(goalPUTsPerSecond, "fixed").provided(long && r.streams >= goalStreams))
	s.judge("requests from an idle node", float64(idle.Of("", launch.AnyKey)), count, atMost(0, "fixed").provided(long))
	s.note("The trickle, %.0f appends/s for %.0f s: %s", r.tricklePerSecond(), trickle.span.Seconds(), trickle.RequestCounts)
	s.note("The idle node, with a consumer waiting, for %.0f s: %s", idle.span.Seconds(), idle.RequestCounts)
	s.note("\nRequests a day for 1M messages of %d bytes, extrapolated from %s:", smallRecordBytes, r.watch)
	s.note("\tPUT wal\tPUT data\tPUT other\tGET, HEAD\tLIST\tDELETE\tas counted")
	for i, t := range daily {
		s.note("%s\t%.0f\t%.0f\t%.0f\t%.0f\t%.0f\t%.0f\t%s", setups[i].name,
			t.perDay(t.writes(launch.WALKey)), t.perDay(t.writes(launch.DataKey)), t.perDay(t.writes(launch.OtherKey)),
			t.perDay(t.Of(http.MethodGet, launch.AnyKey)+t.Of(http.MethodHead, launch.AnyKey)),
			t.perDay(t.Of(launch.MethodList, launch.AnyKey)), t.perDay(t.Of(http.MethodDelete, launch.AnyKey)), t.RequestCounts)
	}
	return nil
}

// tricklePerSecond reaches every stream at least once.
func (r *rig) tricklePerSecond() float64 {
	return max(float64(r.streams)/r.watch.Seconds(), minTricklePerSecond)
}

func (r *rig) trickle(ctx context.Context, n *node) (tally, error) {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: httpConnections}}
	defer client.CloseIdleConnections()
	url := func(i int) string { return fmt.Sprintf("http://%s/trickle/%d", n.HTTPAddr, i%r.streams) }
	creating, createCtx := errgroup.WithContext(ctx)
	creating.SetLimit(httpConnections)
	for i := range r.streams {
		creating.Go(func() error { return call(createCtx, client, http.MethodPut, url(i), nil) })
	}
	if err := creating.Wait(); err != nil {
		return tally{}, err
	}
	return n.tally(func() error {
		_, err := offer(ctx, r.tricklePerSecond(), r.watch, func(ctx context.Context, i int) error {
			return call(ctx, client, http.MethodPost, url(i), nthValue(i, smallRecordBytes))
		})
		return err
	})
}

func call(ctx context.Context, client *http.Client, method, url string, body []byte) error {
	req, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	return send(client, req)
}

// send fails unless the answer is a success.
func send(client *http.Client, req *http.Request) error {
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	if resp.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s %s: %s: %s", req.Method, req.URL, resp.Status, reply)
	}
	return err
}

// idle gives a node a few records and half the time to flush them, and counts in the other half.
func (r *rig) idle(ctx context.Context, n *node) (tally, error) {
	_, closeClients, err := newTailedTopic(ctx, n)
	if err != nil {
		return tally{}, err
	}
	defer closeClients()
	if err := pause(ctx, r.watch/2); err != nil {
		return tally{}, err
	}
	return n.tally(func() error { return pause(ctx, r.watch/2) })
}

func (r *rig) dailyLoad(ctx context.Context, n *node) (tally, error) {
	producers, closeClients, err := newTailedTopic(ctx, n)
	if err != nil {
		return tally{}, err
	}
	defer closeClients()
	return n.tally(func() error {
		_, err := offer(ctx, messagesPerDay/day.Seconds(), r.watch, producers.send)
		return err
	})
}

// newTailedTopic makes a topic that a consumer follows.
func newTailedTopic(ctx context.Context, n *node) (_ senders, closeClients func(), err error) {
	const topic = "bench"
	producers, err := newSenders(ctx, n.KafkaAddr, topic, steadyClients)
	if err != nil {
		return nil, nil, err
	}
	consumer, err := kgo.NewClient(kgo.SeedBrokers(n.KafkaAddr), kgo.ConsumeTopics(topic))
	if err != nil {
		producers.close()
		return nil, nil, err
	}
	go func() {
		for ctx.Err() == nil && !consumer.PollFetches(ctx).IsClientClosed() {
			continue
		}
	}()
	return producers, func() { producers.close(); consumer.Close() }, nil
}
