package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/picokafka/picokafka/compat/launch"
)

const (
	suiteGrowth = "growth"

	// growthShare of -size is the smaller load.
	growthShare = 2
	// goalPeakRSSMiB holds however much data passes.
	goalPeakRSSMiB = 600
)

func perUnit(name, what string, u unit) contest {
	return beside(name, what, u, targetFew, goalUnitGrowth, true)
}

var growthContests = []contest{
	perUnit("time to produce a GiB", "produce", wholeMilliseconds),
	perUnit("time to consume a GiB", "consume", wholeMilliseconds),
	perUnit("broker CPU for a GiB in and out", "CPU", cpuSeconds),
	perUnit("peak RSS, in all", "RSS", mebibytes),
	{"  with the larger load", "RSS", mebibytes, measure{}, goalPeakRSSMiB, true},
	perUnit("ready after kill -9, for each GiB", "ready", milliseconds),
}

// runGrowth holds the cost of each GiB on one node against that on another with a tenth of the data.
func runGrowth(ctx context.Context, opts options, work string, out io.Writer) error {
	b, few := board{}, max(opts.size/growthShare/mib, 1)*mib
	for range opts.rounds {
		for _, stage := range stagesUpTo(int(few) * fewShare) {
			opts := opts
			opts.size = byteSize(stage.amount)
			if err := withPico(ctx, opts, work, func(n *launch.Pico) error { return b.storeAndKill(ctx, opts, n, stage.target) }); err != nil {
				return fmt.Errorf("%s: %s: %w", suiteGrowth, opts.size, err)
			}
		}
	}
	return printStandings(out, fmt.Sprintf("%s: %s against %s", suiteGrowth, few*fewShare, few), b.standings(growthContests), few >= gib)
}

func (b board) storeAndKill(ctx context.Context, opts options, n *launch.Pico, target string) error {
	result, err := warmRoundTrip(ctx, n.Process, n.KafkaAddr, opts)
	if err != nil {
		return err
	}
	gibs := float64(opts.size) / gib
	b.put("produce", target, inMs(result.produce.elapsed)/gibs)
	b.put("consume", target, inMs(result.consume.elapsed)/gibs)
	b.put("CPU", target, (result.produce.brokerCPU+result.consume.brokerCPU).Seconds()/gibs)
	b.put("RSS", target, float64(result.peakRSSBytes)/mib)
	n.Kill()
	began := time.Now()
	err = n.Start(ctx)
	b.put("ready", target, inMs(time.Since(began))/gibs)
	return err
}
