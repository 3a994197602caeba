package main

import (
	"context"

	"github.com/picokafka/picokafka/compat/launch"
)

// localBroker is either kind of broker, on the local disk.
type localBroker struct {
	*launch.Process
	addr  string
	start func(context.Context) (*launch.Process, error)
}

func (b *localBroker) restart(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	b.RequestStop()
	select { // A JVM's status is not 0 even after a clean stop.
	case <-b.Done():
	case <-ctx.Done():
		return ctx.Err()
	}
	process, err := b.start(ctx)
	if err == nil {
		b.Process = process
	}
	return err
}

func startBroker(ctx context.Context, target, dir string, picoFlags []string, properties ...string) (*localBroker, error) {
	if target == targetPico {
		pico, err := startPico(ctx, dir, picoFlags)
		if err != nil {
			return nil, err
		}
		return &localBroker{pico.Process, pico.KafkaAddr, func(ctx context.Context) (*launch.Process, error) {
			err := pico.Start(ctx)
			return pico.Process, err
		}}, nil
	}
	if target == targetKafkaDurable {
		properties = append([]string{"log.flush.interval.messages=1"}, properties...)
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	kafka, err := launch.StartKafka(ctx, dir, properties...)
	if err != nil {
		return nil, err
	}
	return &localBroker{kafka.Process, kafka.Addr, func(ctx context.Context) (*launch.Process, error) {
		err := kafka.Start(ctx)
		return kafka.Process, err
	}}, nil
}

func startPico(ctx context.Context, dir string, flags []string) (*launch.Pico, error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	binary, err := launch.BuildPico(ctx, dir, false)
	if err != nil {
		return nil, err
	}
	pico, err := launch.NewPico(binary, dir, flags...)
	if err != nil {
		return nil, err
	}
	return pico, pico.Start(ctx)
}
