package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"
)

const (
	suiteVersus = "versus"

	// goalBytes is some 25 flushes, and many times the caches.
	goalBytes = 2 * gib

	tinyRecordBytes = 100
	manyPartitions  = 1000
	// tinyShare of -size is written as tiny records, and tailShare while a reader follows.
	tinyShare, tailShare = 8, 2
	// tinyWarmUp records go to each partition before those that are timed.
	tinyWarmUp = 4 * runRecords
	// idleSettling lets a broker finish starting before its idle memory is read.
	idleSettling = 2 * time.Second
)

func beside(name, what string, u unit, target string, goal float64, isCost bool) contest {
	return contest{name, what, u, measure{what, target}, goal, isCost}
}

var versusContests = []contest{
	beside("produce 1 KiB on 16 partitions, against synced Kafka", "produce", mibPerSecond, targetKafkaDurable, 1.2, false),
	beside("  against the disk", "produce", mibPerSecond, targetDisk, 0.7, false),
	beside("  broker CPU for each GiB", "produce CPU", cpuSeconds, targetKafkaDurable, 0, true),
	beside("  generator CPU for each GiB", "produce generator", cpuSeconds, targetKafkaDurable, 0, true),
	beside("produce 100 B on 1,000 partitions, against synced Kafka", "tiny", wholePerSecond, targetKafkaDurable, 5, false),
	beside("  against default Kafka", "tiny", wholePerSecond, targetKafka, 1, false),
	beside("  broker CPU for each record", "tiny CPU", microseconds, targetKafka, 0, true),
	beside("  generator CPU for each record", "tiny generator", microseconds, targetKafka, 0, true),
	beside("acknowledgement p99, against synced Kafka", "ack", milliseconds, targetKafkaDurable, 0.5, true),
	beside("  end to end", "end to end", milliseconds, targetKafkaDurable, 0, true),
	beside("consume at the tail", "tail", mibPerSecond, targetKafka, 1, false),
	beside("consume from the start after a restart", "restarted", mibPerSecond, targetKafka, 0.8, false),
	beside("broker CPU for each GiB produced and consumed", "CPU", cpuSeconds, targetKafka, 0.7, true),
	beside("peak RSS meanwhile", "peak RSS", mebibytes, targetKafka, 0, true),
	{"idle RSS", "idle RSS", mebibytes, measure{}, 50, true},
	beside("from start to first acknowledgement", "start", wholeMilliseconds, targetKafka, 0.1, true),
	beside("create topics and write to each", "topics", wholePerSecond, targetKafka, 10, false),
}

// runVersus gives picokafka and both Kafkas the same work, each on a new broker in each round.
func runVersus(ctx context.Context, opts options, work string, out io.Writer) error {
	b := board{}
	for round := range opts.rounds {
		for i := range opts.targets {
			target, began := opts.targets[(round+i)%len(opts.targets)], time.Now()
			if err := b.takeTurn(ctx, opts, work, target); err != nil {
				return fmt.Errorf("%s: %s: %w", suiteVersus, target, err)
			}
			fmt.Fprintf(out, "round %d, %s: %s\n", round+1, target, time.Since(began).Round(time.Second))
		}
	}
	all := b.standings(versusContests)
	if opts.chart != "" {
		if err := os.WriteFile(opts.chart, drawChart(all), 0o644); err != nil {
			return err
		}
	}
	return printStandings(out, suiteVersus, all, opts.size >= goalBytes && opts.streams >= goalStreams)
}

// turn is one broker in one round.
type turn struct {
	options
	*localBroker
	board  board
	target string
}

func (t turn) put(what string, value float64) { t.board.put(what, t.target, value) }

func (b board) takeTurn(ctx context.Context, opts options, work, target string) error {
	dir, err := os.MkdirTemp(work, "versus-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if target == targetDisk {
		result, err := measureDisk(ctx, dir, int64(opts.size))
		b.put("produce", target, result.fastest())
		return err
	}
	broker, err := startBroker(ctx, target, dir, opts.picoFlags)
	if err != nil {
		return err
	}
	defer func() { broker.Kill() }() // Whichever process is the latest.
	t := turn{opts, broker, b, target}
	if target == targetKafkaDurable { // The other rows are against Kafka at its fastest.
		return t.take(ctx, t.bulk, t.tinyRecords, t.latency)
	}
	if err := t.take(ctx, t.firstRecord, t.bulk, t.tinyRecords, t.latency, t.tail); err != nil {
		return err
	}
	if err := t.restart(ctx); err != nil {
		return err
	}
	return t.take(ctx, t.readAgain, t.manyTopics)
}

func (t turn) take(ctx context.Context, steps ...func(context.Context) error) error {
	for _, step := range steps {
		if err := whileAlive(ctx, t.Process, step); err != nil {
			return err
		}
	}
	return nil
}

func (t turn) firstRecord(ctx context.Context) error {
	if err := writeToNewTopics(ctx, t.addr, "first", 1); err != nil {
		return err
	}
	t.put("start", inMs(time.Since(t.Started)))
	if err := pause(ctx, min(idleSettling, t.sample)); err != nil {
		return err
	}
	usage, err := t.Usage()
	t.put("idle RSS", float64(usage.RSSBytes)/mib)
	return err
}

func (t turn) bulk(ctx context.Context) error {
	result, err := warmRoundTrip(ctx, t.Process, t.addr, t.options)
	t.put("produce", float64(t.size)/mib/result.produce.elapsed.Seconds())
	t.put("peak RSS", float64(result.peakRSSBytes)/mib)
	perGiB := func(cpu time.Duration) float64 { return cpu.Seconds() * gib / float64(t.size) }
	t.put("produce CPU", perGiB(result.produce.brokerCPU))
	t.put("produce generator", perGiB(result.produce.generatorCPU))
	t.put("CPU", perGiB(result.produce.brokerCPU+result.consume.brokerCPU))
	return err
}

func (t turn) tinyRecords(ctx context.Context) error {
	l := newLoad(t.addr, "tiny", 0)
	l.partitions, l.recordBytes = min(manyPartitions, int32(t.streams)), tinyRecordBytes
	timed := max(int64(t.size)/tinyShare/tinyRecordBytes/int64(l.partitions)/runRecords, 1) * runRecords
	l.perPartition, l.producer = tinyWarmUp+timed, tinyProducer
	if err := l.createTopic(ctx); err != nil {
		return err
	}
	if err := l.produceRange(ctx, 0, tinyWarmUp); err != nil {
		return err
	}
	took, err := timePhase(ctx, t.Process, func(ctx context.Context) error { return l.produceRange(ctx, tinyWarmUp, l.perPartition) })
	if err != nil {
		return err
	}
	records := float64(timed) * float64(l.partitions)
	t.put("tiny", records/took.elapsed.Seconds())
	t.put("tiny CPU", float64(took.brokerCPU.Microseconds())/records)
	t.put("tiny generator", float64(took.generatorCPU.Microseconds())/records)
	return l.consume(ctx)
}

func (t turn) latency(ctx context.Context) error {
	acks, deliveries, err := timeSteadyLoad(ctx, t.addr, t.sample)
	if err == nil {
		t.put("ack", acks.quantile(0.99))
		t.put("end to end", deliveries.quantile(0.99))
	}
	return err
}

func (t turn) tail(ctx context.Context) error {
	size := max(int64(t.size)/tailShare/mib, 1) * mib
	l := newLoad(t.addr, "tail", size)
	if err := l.createTopic(ctx); err != nil {
		return err
	}
	took, err := timePhase(ctx, t.Process, l.produceAndFollow)
	t.put("tail", float64(size)/mib/took.elapsed.Seconds())
	return err
}

func (t turn) manyTopics(ctx context.Context) error {
	took, err := timePhase(ctx, t.Process, func(ctx context.Context) error { return writeToNewTopics(ctx, t.addr, "many", t.streams) })
	if err != nil {
		return err
	}
	t.put("topics", float64(t.streams)/took.elapsed.Seconds())
	return readTopics(ctx, t.addr, "many", t.streams)
}

// readAgain leaves the page cache as it is, which only Kafka reads through.
func (t turn) readAgain(ctx context.Context) error {
	l := newLoad(t.addr, bulkTopic, int64(t.size))
	if err := awaitTopic(ctx, l.addr, l.topic, l.partitions); err != nil {
		return err
	}
	took, err := timePhase(ctx, t.Process, l.consume)
	t.put("restarted", float64(t.size)/mib/took.elapsed.Seconds())
	return err
}
