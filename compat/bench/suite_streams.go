package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/picokafka/picokafka/compat/launch"
)

const (
	suiteStreams = "streams"

	goalManyStreams = 1_000_000
	// goalManyRSSMiB is 1 GiB above the default caches.
	goalManyRSSMiB = 1024 + 200 + 100
	goalUnitGrowth = 4.0 / 3
	// fewShare is how many times fewer streams the first stage has.
	fewShare = 10
	// flushInterval is a node's default. An idle node has done its last flush after it.
	flushInterval = 30 * time.Second

	// targetFew is picokafka with a tenth of the streams, and targetEmpty with none.
	targetFew, targetEmpty = "few", "empty"
)

var streamsContests = []contest{
	{"making streams, with a record in each", "made", wholePerSecond, measure{}, 0, false},
	{"  time for each, against a tenth as many", "make time", microseconds, measure{"make time", targetFew}, goalUnitGrowth, true},
	{"  broker CPU for each", "make CPU", microseconds, measure{"make CPU", targetFew}, goalUnitGrowth, true},
	{"peak RSS", "peak RSS", mebibytes, measure{}, goalManyRSSMiB, true},
	{"  for each stream, against a tenth as many", "RSS each", byteCount, measure{"RSS each", targetFew}, goalUnitGrowth, true},
	{"ready after kill -9", "ready", wholeMilliseconds, measure{}, 10_000, true},
	{"  for each stream, against a tenth as many", "ready each", microseconds, measure{"ready each", targetFew}, goalUnitGrowth, true},
	{"  RSS then", "RSS restarted", mebibytes, measure{}, goalManyRSSMiB, true},
	{"idle, share of a core", "idle", finePercent, measure{}, 1, true},
	{"produce 1 KiB beside them, against an empty node", "produce", mibPerSecond, measure{"produce", targetEmpty}, 0.9, false},
}

// runStreams measures one node with very many streams, and another with a tenth of them.
func runStreams(ctx context.Context, opts options, work string, out io.Writer) error {
	b := board{}
	for range opts.rounds {
		for _, stage := range []struct {
			target  string
			streams int
		}{{targetFew, opts.manyStreams / fewShare}, {targetPico, opts.manyStreams}} {
			err := withPico(ctx, opts, work, func(n *launch.Pico) error { return b.fillAndKill(ctx, opts, work, n, stage.target, stage.streams) })
			if err != nil {
				return fmt.Errorf("%s: %d streams: %w", suiteStreams, stage.streams, err)
			}
		}
	}
	return printStandings(out, fmt.Sprintf("%s: %d of them", suiteStreams, opts.manyStreams), b.standings(streamsContests), opts.manyStreams >= goalManyStreams)
}

// withPico runs work against a new node on the local disk.
func withPico(ctx context.Context, opts options, work string, use func(*launch.Pico) error) error {
	dir, err := os.MkdirTemp(work, "node-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	n, err := startPico(ctx, dir, opts.picoFlags)
	if err != nil {
		return err
	}
	defer func() { n.Kill() }() // Whichever process is the latest.
	return use(n)
}

func (b board) fillAndKill(ctx context.Context, opts options, work string, n *launch.Pico, target string, streams int) error {
	each := func(d time.Duration) float64 { return float64(d.Microseconds()) / float64(streams) }
	empty, err := n.Usage()
	if err != nil {
		return err
	}
	made, err := timePhase(ctx, n.Process, func(ctx context.Context) error { return newFlood("http://"+n.HTTPAddr+"/_ds").fill(ctx, 0, streams) })
	if err != nil {
		return err
	}
	full, err := n.Usage()
	if err != nil {
		return err
	}
	b.put("made", target, float64(streams)/made.elapsed.Seconds())
	b.put("make time", target, each(made.elapsed))
	b.put("make CPU", target, each(made.brokerCPU))
	b.put("peak RSS", target, float64(full.PeakRSSBytes)/mib)
	b.put("RSS each", target, float64(full.PeakRSSBytes-empty.RSSBytes)/float64(streams))

	n.Kill()
	began := time.Now()
	if err := n.Start(ctx); err != nil {
		return err
	}
	b.put("ready", target, inMs(time.Since(began)))
	b.put("ready each", target, each(time.Since(began)))
	if err := readTopics(ctx, n.KafkaAddr, strings.Trim(streamsPath, "/"), streams); err != nil || target == targetFew {
		return err
	}
	return b.idleAndProduce(ctx, opts, work, n)
}

func (b board) idleAndProduce(ctx context.Context, opts options, work string, n *launch.Pico) error {
	idle, err := timePhase(ctx, n.Process, func(ctx context.Context) error { return pause(ctx, min(2*opts.sample, flushInterval)) })
	if err != nil {
		return err
	}
	usage, err := n.Usage()
	if err != nil {
		return err
	}
	b.put("idle", targetPico, 100*idle.brokerCPU.Seconds()/idle.elapsed.Seconds())
	b.put("RSS restarted", targetPico, float64(usage.PeakRSSBytes)/mib)
	produce := func(n *launch.Pico, target string) error {
		result, err := warmRoundTrip(ctx, n.Process, n.KafkaAddr, opts)
		b.put("produce", target, float64(opts.size)/mib/result.produce.elapsed.Seconds())
		return err
	}
	if err := produce(n, targetPico); err != nil {
		return err
	}
	n.Kill()
	return withPico(ctx, opts, work, func(n *launch.Pico) error { return produce(n, targetEmpty) })
}
