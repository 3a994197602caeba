package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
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

	// targetFew is picokafka with a tenth of the streams or bytes, and targetEmpty with none.
	targetFew, targetEmpty = "few", "empty"
)

var streamsContests = []contest{
	{"making streams, with a record in each", "made", wholePerSecond, measure{}, 0, false},
	perUnit("  time for each, against a tenth as many", "make time", microseconds),
	perUnit("  broker CPU for each", "make CPU", microseconds),
	{"peak RSS", "peak RSS", mebibytes, measure{}, goalManyRSSMiB, true},
	perUnit("  for each stream, against a tenth as many", "RSS each", byteCount),
	{"ready after kill -9", "ready", wholeMilliseconds, measure{}, 10_000, true},
	perUnit("  for each stream, against a tenth as many", "ready each", microseconds),
	{"  RSS then", "RSS restarted", mebibytes, measure{}, goalManyRSSMiB, true},
	{"idle, share of a core", "idle", finePercent, measure{}, 1, true},
	{"the console's slowest call", "console", wholeMilliseconds, measure{}, 0, true},
	beside("produce 1 KiB beside them, against an empty node", "produce", mibPerSecond, targetEmpty, 0.9, false),
	beside("  broker CPU for a GiB of that", "produce CPU", cpuSeconds, targetEmpty, 0, true),
}

// stage is a node with an amount of streams or bytes.
type stage struct {
	target string
	amount int
}

func stagesUpTo(amount int) []stage {
	return []stage{{targetFew, amount / fewShare}, {targetPico, amount}}
}

// runStreams measures one node with very many streams, and another with a tenth of them.
func runStreams(ctx context.Context, opts options, work string, out io.Writer) error {
	b := board{}
	for range opts.rounds {
		for _, stage := range stagesUpTo(opts.manyStreams) {
			err := withPico(ctx, opts, work, func(n *launch.Pico) error { return b.fillAndKill(ctx, opts, work, n, stage.target, stage.amount) })
			if err != nil {
				return fmt.Errorf("%s: %d streams: %w", suiteStreams, stage.amount, err)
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
	slowest, err := timeConsole(ctx, n)
	if err != nil {
		return err
	}
	b.put("console", targetPico, inMs(slowest))
	return withPico(ctx, opts, work, func(empty *launch.Pico) error {
		return b.produceInTurns(ctx, opts, []*rival{{target: targetPico, node: n}, {target: targetEmpty, node: empty}})
	})
}

// timeConsole makes the calls of the pages that depend on the number of streams. The search finds nothing, so it scans all that one call may.
func timeConsole(ctx context.Context, n *launch.Pico) (slowest time.Duration, err error) {
	for _, path := range []string{"/metrics", "/admin/overview", "/admin/topics", "/admin/search?search=absent"} {
		began := time.Now()
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, n.AdminURL(path), http.NoBody)
		if err != nil {
			return 0, err
		}
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			return 0, err
		}
		_, err = io.Copy(io.Discard, resp.Body)
		if resp.Body.Close(); err != nil || resp.StatusCode != http.StatusOK {
			return 0, errors.Join(fmt.Errorf("GET %s: %s", path, resp.Status), err)
		}
		slowest = max(slowest, time.Since(began))
	}
	return slowest, nil
}
