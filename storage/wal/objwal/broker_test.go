package objwal_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/picokafka/picokafka/broker"            //nolint:depguard // The broker is the engine with real metadata.
	"github.com/picokafka/picokafka/broker/brokertest" //nolint:depguard // As above.
	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/batch"
	"github.com/picokafka/picokafka/storage/objstore/storetest"
	"github.com/picokafka/picokafka/storage/wal"
	"github.com/picokafka/picokafka/storage/wal/objwal"
)

// flaky gives one request in twelve a fault.
func flaky(seed uint64) storetest.Hook {
	var mu sync.Mutex
	rng := rand.New(rand.NewPCG(seed, 0))
	return func(context.Context, storetest.Op, string) storetest.Fault {
		mu.Lock()
		defer mu.Unlock()
		if rng.IntN(12) > 0 {
			return storetest.NoFault
		}
		return []storetest.Fault{storetest.DropRequest, storetest.DropReply, storetest.LandLate}[rng.IntN(3)]
	}
}

// Each broker is fenced by the next while it still writes, and the requests that
// were held back land in the middle of a later one's life.
func TestAcknowledgedRecordsSurviveFaultsAndTakeovers(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			cfg := brokertest.Config(t)
			faulty := storetest.Wrap(cfg.Bucket, flaky(seed))
			cfg.WAL = objwal.New(faulty, objwal.Config{Tuning: wal.Tuning{MaxFrameBytes: 200, MaxInflight: 8, FramesPerFlush: 20}})
			h := history{acknowledged: map[int64]string{}}
			var zombies sync.WaitGroup
			for generation := range 3 {
				b, partition := openBroker(t, cfg)
				underway := make(chan struct{})
				zombies.Go(func() { h.produce(t.Context(), partition, generation, underway) })
				select {
				case <-underway:
				case <-b.Done():
					t.Fatal(b.Err())
				}
				faulty.Land(t.Context())
			}
			_, partition := openBroker(t, cfg)
			zombies.Wait()
			faulty.Land(t.Context())
			h.check(t, partition)
		})
	}
}

// openBroker tries again, as a supervisor would, if faults end a start.
func openBroker(t *testing.T, cfg broker.Config) (*broker.Broker, broker.Partition) {
	b, err := broker.Open(t.Context(), cfg)
	for retries := 0; err != nil && retries < 3; retries++ {
		b, err = broker.Open(t.Context(), cfg)
	}
	objwal.Must(t, err)
	t.Cleanup(func() { _ = b.Close(t.Context()) }) // The context has ended, so it only lets go.
	topic, err := b.TopicOrCreate(t.Context(), "topic")
	objwal.Must(t, err)
	partition, err := b.Partition(topic, 0)
	objwal.Must(t, err)
	return b, partition
}

type history struct {
	mu           sync.Mutex
	acknowledged map[int64]string
}

// produce appends in bursts until the broker refuses.
func (h *history) produce(ctx context.Context, partition broker.Partition, generation int, underway chan<- struct{}) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for burst := 0; ; burst++ {
		if burst == 5 {
			close(underway)
		}
		acks := map[string]storage.Ack{}
		for i := range 10 {
			value := fmt.Sprintf("%d/%d/%d", generation, burst, i)
			if ack, err := partition.AppendRecords(ctx, []batch.Record{{Value: []byte(value)}}); err == nil {
				acks[value] = ack
			}
		}
		stored := 0
		for value, ack := range acks {
			if ack.Wait(ctx) == nil {
				stored++
				h.mu.Lock()
				h.acknowledged[ack.BaseOffset] += value // Two at one offset match no record.
				h.mu.Unlock()
			}
		}
		if stored < 10 {
			return
		}
	}
}

func (h *history) check(t *testing.T, partition broker.Partition) {
	bounds, err := partition.Bounds()
	objwal.Must(t, err)
	offsets := map[string]int64{}
	for offset := range bounds.End {
		var records storage.Records
		_, err := partition.Read(t.Context(), offset, storage.ReadLimit{AtLeastOne: true}, &records)
		objwal.Must(t, err)
		b, _, err := batch.Next(records.Slices[0])
		objwal.Must(t, err)
		objwal.Must(t, b.Each(func(record batch.Record) bool {
			if _, twice := offsets[string(record.Value)]; twice {
				t.Errorf("%s is stored twice", record.Value)
			}
			offsets[string(record.Value)] = record.Offset
			return true
		}))
		records.Release()
	}
	for offset, value := range h.acknowledged {
		if got, stored := offsets[value]; !stored || got != offset {
			t.Errorf("%s was acknowledged at %d, but is at %d (stored: %t)", value, offset, got, stored)
		}
	}
}
