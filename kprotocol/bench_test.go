package kprotocol

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/broker/brokertest"
	"github.com/picokafka/picokafka/storage/vfs"
)

var benchmarkLoads = []struct{ partitions, records int }{{1, 1}, {1, 16}, {16, 64}}

// kibibyteBatches makes a batch of 1 KiB records for each partition.
func kibibyteBatches(partitions, records int) [][]byte {
	return slices.Repeat([][]byte{batchOf(slices.Repeat([]string{strings.Repeat("x", 1024)}, records)...)}, partitions)
}

// exchange sends a frame b.N times, with a window of them unanswered. It
// decodes nothing, so the work and the allocations are the server's.
func exchange(b *testing.B, c *client, frame []byte, window int) {
	in, scratch := bufio.NewReader(c.conn), make([]byte, 1<<20)
	_ = c.conn.SetDeadline(time.Time{})
	b.ReportAllocs()
	b.ResetTimer()
	for i := range b.N + window - 1 {
		if i < b.N {
			if _, err := c.conn.Write(frame); err != nil {
				b.Fatal(err)
			}
		}
		if i < window-1 {
			continue
		}
		_, err := io.ReadFull(in, scratch[:sizeBytes])
		for left := int(binary.BigEndian.Uint32(scratch)); left > 0 && err == nil; left -= len(scratch) {
			_, err = io.ReadFull(in, scratch[:min(left, len(scratch))])
		}
		if err != nil {
			b.Fatal(err)
		}
	}
	b.StopTimer()
}

// voidDisk forgets the records written to it, which leaves the cost of the broker alone.
type voidDisk struct{ vfs.FS }

func (d voidDisk) Create(name string) (vfs.Writer, error) {
	w, err := d.FS.Create(name)
	if strings.HasSuffix(name, ".wal") || strings.Contains(name, "/data/") {
		w = voidWriter{w}
	}
	return w, err
}

type voidWriter struct{ vfs.Writer }

func (voidWriter) WriteBlocks(int64, ...[]byte) error { return nil }
func (voidWriter) Truncate(int64) error               { return nil }

func BenchmarkProduce(b *testing.B) {
	for _, load := range benchmarkLoads {
		b.Run(fmt.Sprintf("%dx%dKiB", load.partitions, load.records), func(b *testing.B) {
			s := startServer(b, withBroker(brokertest.WithFS(voidDisk{vfs.NewMem()})))
			s.createTopic(b, "t", int32(load.partitions))
			c := s.dial(b)
			b.SetBytes(int64(load.partitions * load.records << 10))
			exchange(b, c, encodeRequest(produceRequest("t", kibibyteBatches(load.partitions, load.records)...), 1), 5)
			c.wantEnd("t", int64(b.N*load.records))
		})
	}
}

func BenchmarkFetch(b *testing.B) {
	for _, load := range benchmarkLoads {
		b.Run(fmt.Sprintf("%dx%dKiB", load.partitions, load.records), func(b *testing.B) {
			s := startServer(b)
			topic, c := s.createTopic(b, "t", int32(load.partitions)), s.dial(b)
			c.produce("t", kibibyteBatches(load.partitions, load.records)...)
			b.SetBytes(int64(load.partitions * load.records << 10))
			exchange(b, c, encodeRequest(fetchRequest(topic, make([]int64, load.partitions)...), 1), 1)
		})
	}
}

func BenchmarkSmallRequest(b *testing.B) {
	exchange(b, startServer(b).dial(b), encodeRequest(kmsg.NewPtrDescribeClusterRequest(), 1), 1)
}

// BenchmarkQuietFetch polls partitions that have no records. In a session, the
// time does not grow with their number.
func BenchmarkQuietFetch(b *testing.B) {
	for _, partitions := range []int{10, 10_000} {
		b.Run(fmt.Sprint("whole/", partitions), func(b *testing.B) {
			s := startServer(b)
			exchange(b, s.dial(b), encodeRequest(fetchRequest(s.createTopic(b, "t", int32(partitions)), make([]int64, partitions)...), 1), 1)
		})
		b.Run(fmt.Sprint("session/", partitions), func(b *testing.B) {
			s := startServer(b)
			c, _ := s.openSession(b, s.createTopic(b, "t", int32(partitions)), partitions)
			b.ReportAllocs()
			for b.Loop() {
				c.want(c.next(nil), "")
			}
		})
	}
}

// BenchmarkOneBusyPartition writes and then fetches a record, in a session whose
// other partitions are quiet.
func BenchmarkOneBusyPartition(b *testing.B) {
	for _, partitions := range []int{10, 10_000} {
		b.Run(fmt.Sprint(partitions), func(b *testing.B) {
			s := startServer(b)
			c, _ := s.openSession(b, s.createTopic(b, "t", int32(partitions)), partitions)
			b.ReportAllocs()
			for offset := int64(0); b.Loop(); offset++ {
				c.produceTo("t", 0)
				wantSame(b, "partitions", len(c.fetch(c.next(map[int32]int64{0: offset}))), 1)
			}
		})
	}
}

func BenchmarkMetadata(b *testing.B) {
	s := startServer(b)
	s.createTopic(b, "t", 10_000)
	exchange(b, s.dial(b), encodeRequest(metadataRequest(13, "t"), 1), 1)
}
