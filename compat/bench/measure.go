package main

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/picokafka/picokafka/compat/launch"
)

const (
	targetDisk         = "disk"
	targetKafka        = "kafka"
	targetKafkaDurable = "kafka-fsync"
	targetPico         = "picokafka"

	bulkTopic = "bench"

	startTimeout = 10 * time.Minute // The first start includes a download or a build.
)

var allTargets = []string{targetDisk, targetKafka, targetKafkaDurable, targetPico}

// phase is the cost of moving the whole load in one direction.
type phase struct {
	elapsed, brokerCPU, generatorCPU time.Duration
}

type brokerResult struct {
	produce, consume phase
	peakRSSBytes     int64
}

func warmRoundTrip(ctx context.Context, broker *launch.Process, addr string, opts options) (result brokerResult, err error) {
	err = whileAlive(ctx, broker, func(ctx context.Context) (err error) {
		if opts.warmUp > 0 {
			_, err = roundTrip(ctx, broker, newLoad(addr, "warm-up", int64(opts.warmUp)))
		}
		if err == nil {
			result, err = roundTrip(ctx, broker, newLoad(addr, bulkTopic, int64(opts.size)))
		}
		return err
	})
	return result, err
}

// whileAlive stops work if the broker ends, since a client would retry for ever.
func whileAlive(ctx context.Context, broker *launch.Process, work func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() { cancel(errors.Join(errors.New("the broker ended"), broker.Wait(ctx))) }()
	err := work(ctx)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return err
}

func roundTrip(ctx context.Context, broker *launch.Process, l *load) (result brokerResult, err error) {
	if err := l.createTopic(ctx); err != nil {
		return result, fmt.Errorf("create topic: %w", err)
	}
	if result.produce, err = timePhase(ctx, broker, l.produce); err != nil {
		return result, fmt.Errorf("produce: %w", err)
	}
	if result.consume, err = timePhase(ctx, broker, l.consume); err != nil {
		return result, fmt.Errorf("consume: %w", err)
	}
	usage, err := broker.Usage()
	result.peakRSSBytes = usage.PeakRSSBytes
	return result, err
}

func timePhase(ctx context.Context, broker *launch.Process, work func(context.Context) error) (phase, error) {
	syscall.Sync() // Nobody pays for writing back what an earlier phase left dirty.
	before, err := broker.Usage()
	if err != nil {
		return phase{}, err
	}
	began, ownBefore := time.Now(), ownCPU()
	if err := work(ctx); err != nil {
		return phase{}, err
	}
	elapsed, own := time.Since(began), ownCPU()-ownBefore
	after, err := broker.Usage()
	return phase{elapsed: elapsed, brokerCPU: after.CPU - before.CPU, generatorCPU: own}, err
}

func ownCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // Fails only on a bad argument.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
