package kprotocol

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/brokertest"
	"github.com/picokafka/picokafka/storage/objstore/storetest"
)

func TestProduceWaitsOnceForTheProducersOfPartitionsThatMoved(t *testing.T) {
	const partitions, roundTrip = 4, time.Second
	slowReads := brokertest.WithConfig(func(cfg *broker.Config) {
		cfg.Limits.UpkeepInterval = time.Hour // A merge would put the checkpoints together.
		cfg.Limits.FlushInterval = time.Second
		cfg.Bucket = storetest.Wrap(cfg.Bucket, func(_ context.Context, op storetest.Op, key string) storetest.Fault {
			if op == storetest.ReadAt && strings.HasPrefix(key, "data/") {
				time.Sleep(roundTrip)
			}
			return storetest.NoFault
		})
	})
	sequenced := func(n int32) []byte {
		return edited(batchOf("a"), func(b *kmsg.RecordBatch) { b.ProducerID, b.ProducerEpoch, b.FirstSequence = 1, 0, n })
	}
	synctest.Test(t, func(t *testing.T) {
		cluster := brokertest.NewCluster(t, 2, slowReads)
		source := startServer(t, overPipes, func(chosen *setup) { chosen.node = cluster.Node(1) })
		target := startServer(t, overPipes, func(chosen *setup) { chosen.node = cluster.Node(2) })
		topic, first := source.createTopic(t, "t", partitions), source.dial(t)
		var next [][]byte
		for index := range int32(partitions) {
			cluster.Move(topic, index, 1)
			req := produceRequest("t", sequenced(0))
			req.Topics[0].Partitions[0].Partition = index
			first.send(req)
			first.wantProducedAt(0)
			time.Sleep(2 * time.Second) // A flush leaves the checkpoint in an object of its own.
			cluster.Move(topic, index, 2)
			next = append(next, sequenced(1))
		}

		began := time.Now()
		for _, p := range call[*kmsg.ProduceResponse](target.dial(t), produceRequest("t", next...)).Topics[0].Partitions {
			wantCode(t, p.ErrorCode, nil)
		}
		wantSame(t, "round trips to the bucket", int(time.Since(began)/roundTrip), 1)
	})
}
