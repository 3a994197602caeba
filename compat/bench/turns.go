package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/picokafka/picokafka/compat/launch"
)

// produceTurns is even, so that each of two rivals goes first equally often.
const produceTurns = 4

// rival is a running node that shares the disk with another.
type rival struct {
	target string
	node   *launch.Pico

	load      *load
	elapsed   time.Duration
	cpuBefore time.Duration
}

// produceInTurns gives each rival half of -size in each turn, since the disk's own rate drifts
// within seconds. A rival's CPU includes what it does in the background during the turns of others.
func (b board) produceInTurns(ctx context.Context, opts options, rivals []*rival) error {
	size := int64(opts.size) / 2 * produceTurns
	for _, r := range rivals {
		if err := r.while(ctx, "warm up", func(ctx context.Context) error { return r.warmUp(ctx, int64(opts.warmUp), size) }); err != nil {
			return err
		}
	}
	for turn := range int64(produceTurns) {
		for _, r := range rivals {
			if err := r.while(ctx, "produce", func(ctx context.Context) error { return r.produce(ctx, turn) }); err != nil {
				return err
			}
		}
		slices.Reverse(rivals)
	}
	for _, r := range rivals {
		usage, err := r.node.Usage()
		if err != nil {
			return err
		}
		b.put("produce", r.target, float64(size)/mib/r.elapsed.Seconds())
		b.put("produce CPU", r.target, (usage.CPU-r.cpuBefore).Seconds()/(float64(size)/gib))
	}
	for _, r := range rivals {
		if err := r.while(ctx, "consume", r.load.consume); err != nil {
			return err
		}
	}
	return nil
}

func (r *rival) while(ctx context.Context, doing string, work func(context.Context) error) error {
	if err := whileAlive(ctx, r.node.Process, work); err != nil {
		return fmt.Errorf("%s: %s: %w", r.target, doing, err)
	}
	return nil
}

func (r *rival) warmUp(ctx context.Context, warmUpBytes, size int64) error {
	if warmUpBytes > 0 {
		if _, err := roundTrip(ctx, r.node.Process, newLoad(r.node.KafkaAddr, "warm-up", warmUpBytes)); err != nil {
			return err
		}
	}
	r.load = newLoad(r.node.KafkaAddr, bulkTopic, size)
	if err := r.load.createTopic(ctx); err != nil {
		return err
	}
	usage, err := r.node.Usage()
	r.cpuBefore = usage.CPU
	return err
}

func (r *rival) produce(ctx context.Context, turn int64) error {
	// A turn ends on a whole run of records.
	edge := func(turn int64) int64 { return r.load.perPartition / runRecords * turn / produceTurns * runRecords }
	took, err := timePhase(ctx, r.node.Process, func(ctx context.Context) error { return r.load.produceRange(ctx, edge(turn), edge(turn+1)) })
	r.elapsed += took.elapsed
	return err
}
