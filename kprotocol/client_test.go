package kprotocol

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func (s *testServer) franzClient(t *testing.T, options ...kgo.Opt) (*kgo.Client, context.Context) {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(s.addr))...)
	must(t, err)
	t.Cleanup(client.Close)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return client, ctx
}

func TestClientRoundTripWithEveryCodec(t *testing.T) {
	s := startServer(t)
	for topic, codec := range map[string]kgo.CompressionCodec{
		"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
		"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	} {
		t.Run(topic, func(t *testing.T) {
			client, ctx := s.franzClient(t, kgo.AllowAutoTopicCreation(), kgo.DefaultProduceTopic(topic), kgo.ConsumeTopics(topic),
				kgo.ProducerBatchCompression(codec), kgo.ProducerBatchMaxBytes(20_000))
			records := make([]*kgo.Record, 1000)
			for i := range records {
				records[i] = kgo.StringRecord(fmt.Sprint(i, strings.Repeat("x", i)))
			}
			must(t, client.ProduceSync(ctx, records...).FirstErr())
			for next := 0; next < len(records); {
				fetches := client.PollFetches(ctx)
				must(t, fetches.Err())
				for _, got := range fetches.Records() {
					wantSame(t, "offset", got.Offset, int64(next))
					wantSame(t, "value", string(got.Value), string(records[next].Value))
					next++
				}
			}
		})
	}
}

func TestClientReadsOnlyWhatWasCommitted(t *testing.T) {
	client, ctx := startServer(t).franzClient(t, kgo.TransactionalID("x"), kgo.AllowAutoTopicCreation(),
		kgo.DefaultProduceTopic("t"), kgo.ConsumeTopics("t"), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	for _, end := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
		must(t, client.BeginTransaction())
		must(t, client.ProduceSync(ctx, kgo.StringRecord(fmt.Sprint("committed: ", end))).FirstErr())
		must(t, client.EndTransaction(ctx, end))
	}
	fetches := client.PollFetches(ctx)
	must(t, fetches.Err())
	wantSame(t, "the first record", string(fetches.Records()[0].Value), "committed: true")
}
