package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"iter"
	"net"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
)

const (
	// readers lets the broker answer one fetch while another is checked, as a consumer that reads ahead does.
	readers = 2

	// These are franz-go's and the Java consumer's defaults.
	fetchPartitionBytes = mib
	fetchBytes          = 50 * mib

	fetchVersion     = 12 // The last that names topics.
	fetchWaitMs      = 500
	batchPrefixBytes = 12  // The offset and the length, which the length does not count.
	checksumEndBytes = 21  // A batch's checksum covers what follows it.
	responseSlack    = mib // For headers, and a first batch above the limit.
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// consume uses franz-go's encoder and batch parser, with checksums, but not its client:
// that allocates every response afresh, which would cost more than the broker's work.
func (l *load) consume(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	for i := range int32(readers) {
		group.Go(func() error {
			return l.read(ctx, i*l.partitions/readers, (i+1)*l.partitions/readers, fetchPartitionBytes, (*reader).checkRecords)
		})
	}
	return group.Wait()
}

// produceAndFollow returns once a reader at the tail has checked every record.
func (l *load) produceAndFollow(ctx context.Context) error {
	l.growing = true
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return l.consume(ctx) })
	group.Go(func() error { return l.produce(ctx) })
	return group.Wait()
}

// consumeWithDefaults checks a load of one partition with franz-go's consumer, as it comes.
func (l *load) consumeWithDefaults(ctx context.Context) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(l.addr), kgo.ConsumeTopics(l.topic))
	if err != nil {
		return err
	}
	defer client.Close()
	for next := int64(0); next < l.perPartition; {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		for record := range fetches.RecordsAll() {
			if err := l.verify(record, next); err != nil {
				return fmt.Errorf("offset %d %w", record.Offset, err)
			}
			next++
		}
	}
	return nil
}

// read checks the partitions from first up to end, over one connection. Like a
// real consumer, it has the next fetch under way while it checks the last.
func (l *load) read(ctx context.Context, first, end, partitionBytes int32, check func(*reader, *kmsg.FetchResponseTopicPartition) error) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", l.addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	group, ctx := errgroup.WithContext(ctx)
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	r := &reader{load: l, conn: conn, partitionBytes: partitionBytes, wanted: make([]int64, l.partitions), next: make([]int64, l.partitions)}
	responses := make(chan *kmsg.FetchResponse) // Unbuffered, so that two frames are enough.
	group.Go(func() error {
		defer close(responses)
		for slices.Min(r.wanted[first:end]) < l.perPartition {
			resp, err := r.fetch(first, end)
			if err != nil {
				return err
			}
			select {
			case responses <- resp:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return nil
	})
	group.Go(func() error {
		for resp := range responses {
			for partition := range partitionsOf(resp) {
				if err := check(r, partition); err != nil {
					return fmt.Errorf("partition %d: %w", partition.Partition, err)
				}
			}
		}
		return nil
	})
	if err = group.Wait(); err == nil && slices.Min(r.next[first:end]) != l.perPartition {
		err = fmt.Errorf("checked only up to offsets %v", r.next[first:end])
	}
	return err
}

func partitionsOf(resp *kmsg.FetchResponse) iter.Seq[*kmsg.FetchResponseTopicPartition] {
	return func(yield func(*kmsg.FetchResponseTopicPartition) bool) {
		for _, topic := range resp.Topics {
			for i := range topic.Partitions {
				if !yield(&topic.Partitions[i]) {
					return
				}
			}
		}
	}
}

type reader struct {
	*load
	conn           net.Conn
	partitionBytes int32
	wanted         []int64   // To be fetched next.
	frames         [2][]byte // The last response and the one before, which the next overwrites.
	next           []int64   // To be checked next.
	records        recordPool
}

func (r *reader) fetch(first, end int32) (*kmsg.FetchResponse, error) {
	topic := kmsg.FetchRequestTopic{Topic: r.topic}
	for p := first; p < end; p++ {
		partition := kmsg.NewFetchRequestTopicPartition()
		partition.Partition, partition.FetchOffset, partition.PartitionMaxBytes = p, r.wanted[p], r.partitionBytes
		topic.Partitions = append(topic.Partitions, partition)
	}
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.MinBytes, req.MaxBytes, req.MaxWaitMillis = fetchVersion, 1, fetchBytes, fetchWaitMs
	req.Topics = append(req.Topics, topic)
	if _, err := r.conn.Write(kmsg.NewRequestFormatter(kmsg.FormatterClientID("bench")).AppendRequest(nil, req, 1)); err != nil {
		return nil, err
	}

	const headerBytes = 5 // A correlation id, and no tagged fields.
	var size int32
	if err := binary.Read(r.conn, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	if size < headerBytes || size > fetchBytes+responseSlack {
		return nil, fmt.Errorf("a response of %d bytes", size)
	}
	frame := slices.Grow(r.frames[1][:0], int(size))[:size]
	r.frames = [2][]byte{frame, r.frames[0]}
	if _, err := io.ReadFull(r.conn, frame); err != nil {
		return nil, err
	}
	resp := req.ResponseKind().(*kmsg.FetchResponse)
	err := errors.Join(resp.ReadFrom(frame[headerBytes:]), kerr.ErrorForCode(resp.ErrorCode))
	for partition := range partitionsOf(resp) {
		r.advance(partition)
	}
	return resp, err
}

// advance moves past the whole batches of a response, by their headers alone.
func (r *reader) advance(resp *kmsg.FetchResponseTopicPartition) {
	for batch := range batchesOf(resp) {
		r.wanted[resp.Partition] = batch.FirstOffset + int64(batch.LastOffsetDelta) + 1
	}
}

// batchesOf yields each whole batch, and its bytes.
func batchesOf(resp *kmsg.FetchResponseTopicPartition) iter.Seq2[*kmsg.RecordBatch, []byte] {
	return func(yield func(*kmsg.RecordBatch, []byte) bool) {
		var batch kmsg.RecordBatch
		for data := resp.RecordBatches; batch.ReadFrom(data) == nil; {
			size := batchPrefixBytes + int(batch.Length)
			if !yield(&batch, data[:size]) {
				return
			}
			data = data[size:]
		}
	}
}

// checkBatches holds every byte to the checksum that the producer gave it, and decodes no record.
func (r *reader) checkBatches(resp *kmsg.FetchResponseTopicPartition) error {
	next := &r.next[resp.Partition]
	for batch, data := range batchesOf(resp) {
		if batch.FirstOffset != *next || crc32.Checksum(data[checksumEndBytes:], castagnoli) != uint32(batch.CRC) {
			return fmt.Errorf("the batch at offset %d is damaged, or came in place of offset %d", batch.FirstOffset, *next)
		}
		*next += int64(batch.NumRecords)
	}
	return kerr.ErrorForCode(resp.ErrorCode)
}

func (r *reader) checkRecords(resp *kmsg.FetchResponseTopicPartition) error {
	next := &r.next[resp.Partition]
	opts := kgo.ProcessFetchPartitionOpts{Topic: r.topic, Partition: resp.Partition, Offset: *next, Pools: []kgo.Pool{&r.records}}
	parsed, _ := kgo.ProcessFetchPartition(opts, resp, kgo.DefaultDecompressor(), nil)
	if parsed.Err != nil {
		return parsed.Err
	}
	if !r.growing && resp.HighWatermark != r.perPartition {
		return fmt.Errorf("ends at offset %d, want %d", resp.HighWatermark, r.perPartition)
	}
	for _, record := range parsed.Records {
		if err := r.verify(record, *next); err != nil {
			return fmt.Errorf("offset %d %w", record.Offset, err)
		}
		*next++
		record.Recycle()
	}
	return nil
}

// recordPool is a kgo.PoolRecords for one goroutine.
type recordPool struct{ free [][]kgo.Record }

func (p *recordPool) GetRecords(n int) []kgo.Record {
	for len(p.free) > 0 {
		records := p.free[len(p.free)-1]
		p.free = p.free[:len(p.free)-1]
		if cap(records) >= n {
			return records
		}
	}
	return make([]kgo.Record, n)
}

func (p *recordPool) PutRecords(records []kgo.Record) { p.free = append(p.free, records) }
