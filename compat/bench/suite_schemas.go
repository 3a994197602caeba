package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strconv"

	"github.com/picokafka/picokafka/compat/launch"
)

const (
	suiteSchemas = "schemas"
	// goalCheckedPercent of the unchecked rate must be left with Avro.
	goalCheckedPercent = 80
	// schemaLoadShare of -size is one load.
	schemaLoadShare = 4
)

func runSchemas(ctx context.Context, opts options, work string, out io.Writer) error {
	var s sheet
	for _, format := range eventFormats {
		unchecked, checked, err := format.measure(ctx, opts, work)
		if err != nil {
			return fmt.Errorf("%s: %s: %w", suiteSchemas, format.name, err)
		}
		format.report(&s, unchecked, checked, opts.size >= goalBytes)
	}
	s.note("Produced records of ten fields and about 1 KiB; medians of %d rounds of %s; %d CPUs.", opts.rounds, opts.size/schemaLoadShare, runtime.NumCPU())
	return s.print(out, suiteSchemas)
}

// report compares each turn with its neighbour, since the machine's speed drifts.
func (f eventFormat) report(s *sheet, unchecked, checked []produceRound, largeEnough bool) {
	s.add(f.name+", unchecked", median(unchecked, produceRound.rate), wholePerSecond)
	s.add("  broker CPU for each", median(unchecked, produceRound.cpuMicros), microseconds)
	s.add(f.name+", validated", median(checked, produceRound.rate), wholePerSecond)
	s.add("  broker CPU for each", median(checked, produceRound.cpuMicros), microseconds)
	shares := make([]float64, len(checked))
	for i := range checked {
		shares[i] = 100 * checked[i].rate() / unchecked[i].rate()
	}
	name := fmt.Sprintf("  of the unchecked rate (%.0f to %.0f)", slices.Min(shares), slices.Max(shares))
	if share := median(shares, func(v float64) float64 { return v }); f.hasGoal {
		s.judge(name, share, percent, atLeast(goalCheckedPercent, "the goal").provided(largeEnough))
	} else {
		s.add(name, share, percent)
	}
}

type produceRound struct {
	phase
	records float64
}

func (r produceRound) rate() float64      { return r.records / r.elapsed.Seconds() }
func (r produceRound) cpuMicros() float64 { return float64(r.brokerCPU.Microseconds()) / r.records }

func (f eventFormat) measure(ctx context.Context, opts options, work string) (unchecked, checked []produceRound, err error) {
	dir, err := os.MkdirTemp(work, "schemas-")
	if err != nil {
		return unchecked, checked, err
	}
	defer os.RemoveAll(dir)
	pico, err := startPico(ctx, dir, opts.picoFlags)
	if err != nil {
		return unchecked, checked, err
	}
	defer pico.Kill()
	err = whileAlive(ctx, pico.Process, func(ctx context.Context) error {
		samples, err := f.encodeSamples(ctx, "http://"+pico.HTTPAddr)
		if err != nil {
			return err
		}
		size := int64(opts.size) / schemaLoadShare
		if _, err := produceEvents(ctx, pico, "warm-up", size, samples, false); err != nil {
			return err
		}
		for turn := range 2 * opts.rounds {
			// The order is ABBA, so that neither always follows the other.
			rounds, validate := &unchecked, (turn+1)%4 >= 2
			if validate {
				rounds = &checked
			}
			round, err := produceEvents(ctx, pico, fmt.Sprint("turn-", turn), size, samples, validate)
			if err != nil {
				return err
			}
			*rounds = append(*rounds, round)
		}
		return nil
	})
	return unchecked, checked, err
}

// produceEvents also shows that the topic refuses a bad record just if it validates.
func produceEvents(ctx context.Context, pico *launch.Pico, topic string, size int64, samples [][]byte, validate bool) (produceRound, error) {
	l := newLoad(pico.KafkaAddr, topic, size)
	l.perPartition, l.samples = max(1, l.perPartition/runRecords)*runRecords, samples
	l.producer.topicConfigs = map[string]*string{"pico.schema": new(eventSubject), "pico.schema.validate": new(strconv.FormatBool(validate))}
	result, err := roundTrip(ctx, pico.Process, l)
	if err != nil {
		return produceRound{}, err
	}
	_, refusal := exchange(ctx, http.MethodPost, "http://"+pico.HTTPAddr+"/"+topic, http.Header{}, "\xff")
	if (refusal != nil) != validate {
		return produceRound{}, errors.Join(fmt.Errorf("with validation %t, a bad record got the wrong answer", validate), refusal)
	}
	return produceRound{result.produce, float64(l.perPartition) * float64(l.partitions)}, nil
}
