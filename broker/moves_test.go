package broker_test

import (
	"context"
	"testing"
	"time"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/brokertest"
	"github.com/picokafka/picokafka/storage/objstore/storetest"
	"github.com/picokafka/picokafka/storage/wal/objwal"
)

func TestBatchIntervalIsShortOnlyAroundAMove(t *testing.T) {
	batching := brokertest.WithConfig(func(cfg *broker.Config) { cfg.WAL = objwal.New(cfg.Bucket, objwal.DefaultConfig()) })
	inCluster(t, 2, func(s *site) {
		wantInterval := func(when string, node int32, want time.Duration) {
			p := s.partition(node, s.ownedBy(node))
			var began time.Time
			for range 2 {
				began = time.Now()
				_, err := write(s.t.Context(), p, "v")
				must(s.t, err)
			}
			if got := time.Since(began); got != want {
				s.t.Errorf("%s, a second write to node %d waited %v, want %v", when, node, got, want)
			}
		}
		const usual, short = 250 * time.Millisecond, 25 * time.Millisecond
		time.Sleep(5 * time.Second)
		createTopic(s.t, s.Node(1), "new", nil)
		wantInterval("after a create", 1, usual)
		wantInterval("after a create", 2, usual)
		s.Move(s.topic, s.ownedBy(1), 2)
		wantInterval("after a move", 1, short)
		wantInterval("after a move", 2, short)
		time.Sleep(5 * time.Second)
		wantInterval("later", 1, usual)
		wantInterval("later", 2, usual)
		s.Kill(2)
		s.awaitGone(1, 2)
		wantInterval("after a failover", 1, short)
	}, batching)
}

func TestNewOwnerLoadsProducersBeforeTheirNextBatch(t *testing.T) {
	const roundTrip = 100 * time.Millisecond
	slow := dataHook(func(context.Context, int32, storetest.Op) storetest.Fault {
		time.Sleep(roundTrip)
		return storetest.NoFault
	})
	inCluster(t, 2, func(s *site) {
		index := s.ownedBy(1)
		_, err := s.appendBatch(1, index, sequenced(0))
		must(s.t, err)
		s.Move(s.topic, index, 2)
		time.Sleep(roundTrip)
		began := time.Now()
		if ack, err := s.appendBatch(2, index, sequenced(0)); err != nil || !ack.Duplicate || time.Since(began) > 0 {
			s.t.Errorf("a retry got %+v, %v after %v", ack, err, time.Since(began))
		}
	}, slow)
}
