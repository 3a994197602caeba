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
	coldRounds     = 5
)

// bulk holds one partition on the S3 WAL against the server's own rates.
func (r *rig) bulk(ctx context.Context, s *sheet) error {
	return r.withBareS3(ctx, func(bare *bareS3) error {
		size := int64(r.s3Size)
		put, bareGETs, err := bare.rates(ctx, size/2, s)
		if err != nil {
			return fmt.Errorf("bare S3: %w", err)
		}
		sustained, rounds := size >= sustainedBytes, 1
		if sustained {
			rounds = coldRounds
		}
		s.note("The tuned client has batches and max.message.bytes of %d, a buffer of %s and no compression. Both are idempotent, with acks=all.",
			tunedBatchBytes, byteSize(tunedBufferBytes))
		s.note("The node has default flags. The lean reader has one connection, fetches as much as a tuned batch, and checks each batch's offsets and checksum. The default consumer checks every record.")
		s.note("Each lean read follows a restart, and bare GETs of as many bytes follow it. Figures are medians of %d such rounds.", rounds)
		for _, producer := range []producerSettings{tunedProducer, defaultProducer} {
			run, err := r.writeAndReadCold(ctx, onS3WAL, producer, size, rounds, bareGETs)
			if err != nil {
				return fmt.Errorf("%s: %w", producer.name, err)
			}
			if name := fmt.Sprintf("produce %s, %s", byteSize(size), producer.name); producer.name == tunedProducer.name {
				goal := atLeast(min(goalMiBPerSecond, goalShareOfPUTs*put), "100 MiB/s, or 40% of bare PUTs if less")
				s.judge(name, run.produced.rate(), mibPerSecond, goal.provided(sustained))
			} else {
				s.add(name, run.produced.rate(), mibPerSecond)
			}
			run.report(s, producer.name, sustained)
		}
		return nil
	})
}

// bulkRun is one load written, and then read cold.
type bulkRun struct {
	produced, readWithDefaults s3Phase
	readLean                   []coldRound
}

// coldRound has both rates from the same few seconds, since the machine's speed drifts.
type coldRound struct {
	s3Phase
	bareRate float64
}

func (c coldRound) percentOfBare() float64 { return 100 * c.rate() / c.bareRate }

func (b bulkRun) report(s *sheet, producer string, sustained bool) {
	s.add("  cold read, lean reader", median(b.readLean, coldRound.rate), mibPerSecond)
	s.judge("    of bare GETs", median(b.readLean, coldRound.percentOfBare), percent, atLeast(100*goalShareOfGETs, "half").provided(sustained))
	s.add("  cold read, default consumer", b.readWithDefaults.rate(), mibPerSecond)
	s.note("produce, %s:\t%s", producer, b.produced)
	for _, round := range b.readLean {
		s.note("  cold read, lean reader:\t%s\t%.0f%% of %.0f MiB/s", round.s3Phase, round.percentOfBare(), round.bareRate)
	}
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
// Then it alternates the lean reader with bareGETs, for a number of rounds.
func (r *rig) writeAndReadCold(ctx context.Context, s setup, producer producerSettings, size int64, rounds int, bareGETs rateTest) (run bulkRun, err error) {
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
		run.readLean = make([]coldRound, rounds)
		for i := 0; i < rounds && err == nil; i++ {
			run.readLean[i], err = r.readCold(ctx, n, l, size, bareGETs)
		}
		return err
	})
	return run, err
}

func (r *rig) readCold(ctx context.Context, n *node, l *load, size int64, bareGETs rateTest) (round coldRound, err error) {
	if err := n.restart(ctx); err != nil {
		return round, err
	}
	round.s3Phase, err = r.timeS3Phase(ctx, n, size, func(ctx context.Context) error {
		return l.read(ctx, 0, 1, tunedBatchBytes, (*reader).checkBatches)
	})
	if err == nil {
		round.bareRate, err = bareGETs(ctx)
	}
	return round, err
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
