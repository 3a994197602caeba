package broker_test

import (
	"testing"
	"time"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/brokertest"
	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/wal"
)

func TestAClockThatWentBackSkipsTheEpochOfAStartThatDied(t *testing.T) {
	cfg := brokertest.Config(t)
	epochOfAStartAt := func(now int64) int64 {
		cfg.Clock = func() time.Time { return time.UnixMilli(now) }
		b, err := broker.Open(t.Context(), cfg)
		must(t, err)
		defer func() { must(t, b.Close(t.Context())) }()
		return b.NodeStatuses()[0].Epoch
	}
	epochOfAStartAt(5000)
	head, err := cfg.DB.Head(t.Context())
	must(t, err)
	unregistered, err := cfg.WAL.Create(t.Context(), wal.Identity{Cluster: head.Identity, Session: catalog.SessionID{Node: 1, Epoch: 5001}})
	must(t, err)
	must(t, unregistered.Close())
	if epoch := epochOfAStartAt(1000); epoch != 5002 {
		t.Fatalf("the epoch is %d", epoch)
	}
}
