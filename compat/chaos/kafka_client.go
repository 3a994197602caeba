package main

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/picokafka/picokafka/compat/chaos/internal/history"
)

const (
	retryPause = 100 * time.Millisecond
	// requestTimeout is shorter than many faults, so that retries meet their originals.
	requestTimeout = 3 * time.Second
	sessionTimeout = 6 * time.Second
)

// clientOptions are for a client that never gives up, but soon abandons a request that gets no answer.
func (s *site) clientOptions(ctx context.Context, more ...kgo.Opt) []kgo.Opt {
	return append([]kgo.Opt{
		kgo.WithContext(ctx), kgo.SeedBrokers(s.kafkaAddrs()...), kgo.DisableClientMetrics(),
		kgo.AlwaysRetryEOF(), kgo.RequestRetries(math.MaxInt32), kgo.RetryTimeout(patience), kgo.UnknownTopicRetries(-1),
		kgo.RetryBackoffFn(func(int) time.Duration { return retryPause }), kgo.MetadataMinAge(2 * retryPause), kgo.MetadataMaxAge(2 * time.Second),
		kgo.RequestTimeoutOverhead(requestTimeout / 2), kgo.ProduceRequestTimeout(requestTimeout / 2),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(5 * time.Millisecond), kgo.StopProducerOnDataLossDetected(),
		kgo.FetchMaxWait(500 * time.Millisecond), kgo.ConsumeResetOffset(kgo.NoResetOffset().AtStart()),
		kgo.HeartbeatInterval(500 * time.Millisecond), kgo.SessionTimeout(sessionTimeout), kgo.RebalanceTimeout(sessionTimeout),
	}, more...)
}

func (s *site) newClient(ctx context.Context, more ...kgo.Opt) *kgo.Client {
	return must(kgo.NewClient(s.clientOptions(ctx, more...)...))
}

// must is for what fails only if this program's options contradict each other.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// produce adds a write to the history, and sends it.
func (s *site) produce(ctx context.Context, client *kgo.Client, w history.Write, done func(error)) {
	id := s.rec.send(w)
	client.Produce(ctx, &kgo.Record{Topic: w.Topic, Partition: w.Index, Value: []byte(valueOf(id))}, func(r *kgo.Record, err error) {
		if err == nil {
			s.rec.answer(id, history.Acknowledged, r.Offset)
		}
		done(err)
	})
}

func readOf(r *kgo.Record) history.Read {
	return history.Read{Partition: history.Partition{Topic: r.Topic, Index: r.Partition}, Offset: r.Offset, Write: writeIn(string(r.Value))}
}

// recordsIn complains of any error that a consumer cannot work round, such as a log that has become shorter.
func (s *site) recordsIn(fetches kgo.Fetches, reader string) []*kgo.Record {
	fetches.EachError(func(topic string, partition int32, err error) {
		_, rejoins := errors.AsType[*kgo.ErrGroupSession](err)
		_, truncated := errors.AsType[*kgo.ErrDataLoss](err)
		if refusal, refused := errors.AsType[*kerr.Error](err); truncated || refused && !refusal.Retriable && !rejoins {
			s.rec.complain(history.WrongAnswer, "%s, in %s/%d: %v", reader, topic, partition, err)
		}
	})
	return fetches.Records()
}
