package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// The generator shares the machine with the broker, so it does as little as it can:
// values are windows on one block of noise, and nothing is allocated for a record.
const (
	recordBytes = 1 << 10
	partitions  = 16

	// noiseBytes is odd, so windows start at a new place on every lap, and no two of the first 8 Mi are alike.
	noiseBytes = 8*mib + 1
)

var noise = sync.OnceValue(func() []byte {
	block := make([]byte, noiseBytes+recordBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(block) // Never fails.
	return block
})

// load is the content of one topic, which is known without being stored.
type load struct {
	addr, topic  string
	partitions   int32
	perPartition int64 // Records.
	recordBytes  int64
	growing      bool // It is read while it is written.
	producer     producerSettings
	noise        []byte
	samples      [][]byte // If there are any, values are these in turn, and not noise.
}

func newLoad(addr, topic string, size int64) *load {
	return &load{addr: addr, topic: topic, partitions: partitions, perPartition: size / recordBytes / partitions, recordBytes: recordBytes, producer: plainProducer, noise: noise()}
}

func newOnePartitionLoad(addr string, size int64, producer producerSettings) *load {
	return &load{addr: addr, topic: bulkTopic, partitions: 1, perPartition: size / recordBytes, recordBytes: recordBytes, producer: producer, noise: noise()}
}

func (l *load) value(partition int32, offset int64) []byte {
	nth := int64(partition)*l.perPartition + offset
	if len(l.samples) > 0 {
		return l.samples[nth%int64(len(l.samples))]
	}
	start := nth * l.recordBytes % noiseBytes
	return l.noise[start : start+l.recordBytes]
}

func (l *load) createTopic(ctx context.Context) error {
	return createTopic(ctx, l.addr, l.topic, l.partitions, l.producer.topicConfigs)
}

// createTopic returns once every partition answers, so that no back-off falls into the timed part.
func createTopic(ctx context.Context, addr, topic string, partitions int32, configs map[string]*string) error {
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(addr))
	if err != nil {
		return err
	}
	defer admin.Close()
	if _, err := admin.CreateTopic(ctx, partitions, 1, configs, topic); err != nil {
		return err
	}
	return awaitTopic(ctx, addr, topic, partitions)
}

func awaitTopic(ctx context.Context, addr, topic string, partitions int32) error {
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(addr), kgo.MetadataMinAge(10*time.Millisecond))
	if err != nil {
		return err
	}
	defer admin.Close()
	for {
		ends, err := admin.ListEndOffsets(ctx, topic)
		if err == nil && ends.Error() == nil && len(ends[topic]) == int(partitions) {
			return nil
		}
		if err := pause(ctx, 50*time.Millisecond); err != nil {
			return err
		}
	}
}

func (l *load) verify(r *kgo.Record, wantOffset int64) error {
	switch {
	case r.Offset != wantOffset:
		return fmt.Errorf("came in place of offset %d", wantOffset)
	case r.Offset >= l.perPartition:
		return errors.New("was never written")
	case r.Key != nil || len(r.Headers) > 0 || !bytes.Equal(r.Value, l.value(r.Partition, r.Offset)):
		return errors.New("differs from what was written")
	}
	return nil
}
