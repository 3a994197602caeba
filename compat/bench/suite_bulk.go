package main

import (
	"context"
	"fmt"
	"time"

	"github.com/picokafka/picokafka/compat/launch"
)

const (
	goalMiBPerSecond = 100
	goalShareOfPUTs  = 0.4 // Each byte is written twice.
	goalShareOfGETs  = 0.5
	// sustainedBytes is several flushes, and well over what the WAL cache can absorb.
	sustainedBytes = 512 * mib
)

// bulk holds one partition on the S3 WAL against the server's own rates.
func (r *rig) bulk(ctx context.Context, s *sheet) error {
	var put, get float64
	err := r.withBareS3(ctx, func(bare *bareS3) (err error) {
		put, get, err = bare.rates(ctx, int64(r.s3Size)/2, s)
		return err
	})
	if err != nil {
		return fmt.Errorf("bare S3: %w", err)
	}
	produceLimit := atLeast(min(goalMiBPerSecond, goalShareOfPUTs*put), "100 MiB/s, or 40% of bare PUTs if less")
	readLimit := atLeast(goalShareOfGETs*get, "half of bare GETs")
	s.note("The tuned client has batches and max.message.bytes of %d, a buffer of %s and no compression. Both are idempotent, with acks=all.",
		tunedBatchBytes, byteSize(tunedBufferBytes))
	s.note("The node has default flags. The lean reader has one connection, fetches as much as a tuned batch, and checks each batch's offsets and checksum. The default consumer checks every record.")
	size := int64(r.s3Size)
	tuned, err := r.writeAndReadCold(ctx, onS3WAL, tunedProducer, size)
	if err != nil {
		return fmt.Errorf("%s: %w", tunedProducer.name, err)
	}
	plain, err := r.writeAndReadCold(ctx, onS3WAL, defaultProducer, size/2)
	if err != nil {
		return fmt.Errorf("%s: %w", defaultProducer.name, err)
	}
	sustained := size >= sustainedBytes
	s.judge(fmt.Sprintf("produce %s, %s", byteSize(size), tunedProducer.name), tuned.produced.rate(), mibPerSecond, produceLimit.provided(sustained))
	tuned.report(s, tunedProducer.name, readLimit.provided(sustained))
	s.add(fmt.Sprintf("produce %s, %s", byteSize(size/2), defaultProducer.name), plain.produced.rate(), mibPerSecond)
	plain.report(s, defaultProducer.name, readLimit.provided(sustained))
	return nil
}

// bulkRun is one load written, and read cold twice.
type bulkRun struct{ produced, readWithDefaults, readLean s3Phase }

func (b bulkRun) report(s *sheet, producer string, readLimit limit) {
	s.judge("  cold read, lean reader", b.readLean.rate(), mibPerSecond, readLimit)
	s.add("  cold read, default consumer", b.readWithDefaults.rate(), mibPerSecond)
	s.note("produce, %s:\t%s", producer, b.produced)
	s.note("  cold read, lean reader:\t%s", b.readLean)
	s.note("  cold read, default consumer:\t%s", b.readWithDefaults)
}

// s3Phase is the cost of moving a load in one direction, through a node on S3.
type s3Phase struct {
	phase
	size, peakRSSBytes int64
	serverCPU          time.Duration
	requests           launch.RequestCounts
}

func (p s3Phase) rate() float64 { return float64(p.size) / mib / p.elapsed.Seconds() }

func (p s3Phase) String() string {
	perGiB := func(cpu time.Duration) float64 { return cpu.Seconds() * gib / float64(p.size) }
	return fmt.Sprintf("CPU s/GiB: broker %.2f, MinIO %.2f, load and proxy %.2f\tpeak RSS %d MiB\t%s",
		perGiB(p.brokerCPU), perGiB(p.serverCPU), perGiB(p.generatorCPU), p.peakRSSBytes/mib, p.requests)
}

// writeAndReadCold fills one partition of a new node, restarts the node, and checks every record.
func (r *rig) writeAndReadCold(ctx context.Context, s setup, producer producerSettings, size int64) (run bulkRun, err error) {
	err = r.withNode(ctx, s, func(ctx context.Context, n *node) (err error) {
		l := newOnePartitionLoad(n.KafkaAddr, size, producer)
		if err := whileAlive(ctx, n.Process, l.createTopic); err != nil {
			return fmt.Errorf("create topic: %w", err)
		}
		if run.produced, err = r.timeS3Phase(ctx, n, size, l.produce); err != nil {
			return fmt.Errorf("produce: %w", err)
		}
		if err := n.restart(ctx); err != nil {
			return err
		}
		if run.readWithDefaults, err = r.timeS3Phase(ctx, n, size, l.consumeWithDefaults); err != nil {
			return fmt.Errorf("consume: %w", err)
		}
		if err := n.restart(ctx); err != nil {
			return err
		}
		run.readLean, err = r.timeS3Phase(ctx, n, size, func(ctx context.Context) error {
			return l.read(ctx, 0, 1, tunedBatchBytes, (*reader).checkBatches)
		})
		return err
	})
	return run, err
}

func (r *rig) timeS3Phase(ctx context.Context, n *node, size int64, work func(context.Context) error) (p s3Phase, err error) {
	serverBefore, err := r.minio.Usage()
	if err != nil {
		return p, err
	}
	requestsBefore := n.proxy.Counts()
	err = whileAlive(ctx, n.Process, func(ctx context.Context) (err error) {
		p.phase, err = timePhase(ctx, n.Process, work)
		return err
	})
	if err != nil {
		return p, err
	}
	server, err := r.minio.Usage()
	if err != nil {
		return p, err
	}
	broker, err := n.Usage()
	p.size, p.peakRSSBytes = size, broker.PeakRSSBytes
	p.serverCPU, p.requests = server.CPU-serverBefore.CPU, n.proxy.Counts().Since(requestsBefore)
	return p, err
}
