package state

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"testing"

	"github.com/picokafka/picokafka/storage/catalog"
)

// BenchmarkRestore is most of a start with many streams.
func BenchmarkRestore(b *testing.B) {
	const topics = 100_000
	m := NewMachine()
	apply := func(cmd Command) {
		if err := m.Apply(Encode(catalog.Origin{}, cmd)); err != nil {
			b.Fatal(err)
		}
	}
	apply(Storage{catalog.Register{}})
	for n := range topics {
		t := Topic{Name: fmt.Sprint("s.", n), Path: fmt.Sprint("/s/", n)}
		binary.BigEndian.PutUint64(t.ID[:], uint64(n))
		apply(CreateTopic{Topic: t, Partitions: 1})
	}
	m.Publish()
	snapshot := saved(b, m.View())
	b.ReportAllocs()
	for b.Loop() {
		if err := m.Restore(bytes.NewReader(snapshot)); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N)/topics, "ns/topic")
}
