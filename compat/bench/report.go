package main

import (
	"fmt"
	"io"
	"math"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// What picokafka promises under this load.
const (
	goalBytes        = 4 * gib
	goalPeakRSSMiB   = 600
	goalShareOfKafka = 1.0
	goalShareOfDisk  = 0.5
)

const diskWriteBytes = 8 * mib

// diskResult is in MiB/s.
type diskResult struct{ buffered, direct float64 }

// fastest is the rate to beat. Direct I/O may not have been measured.
func (d diskResult) fastest() float64 {
	if d.direct > d.buffered {
		return d.direct
	}
	return d.buffered
}

// report holds one result for each round. A figure that was not measured is NaN.
type report struct {
	options
	disk    []diskResult
	brokers map[string][]brokerResult
}

func (r *report) rate(p phase) float64 { return float64(r.size) / mib / p.elapsed.Seconds() }

func (r *report) perGiB(cpu time.Duration) float64 { return cpu.Seconds() * gib / float64(r.size) }

func (r *report) produceRate(target string) float64 {
	return median(r.brokers[target], func(b brokerResult) float64 { return r.rate(b.produce) })
}

// peakRSSMiB is the worst round's, since it is held against a limit.
func (r *report) peakRSSMiB(target string) float64 {
	var peak int64
	for _, result := range r.brokers[target] {
		peak = max(peak, result.peakRSSBytes)
	}
	return float64(peak) / mib
}

func (r *report) print(out io.Writer) error {
	w := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintf(w, "\n%s of %d-byte records on %d partitions, acks=all, idempotent; %d CPUs; rounds: %d\n",
		r.size, recordBytes, partitions, runtime.NumCPU(), r.rounds)
	r.printBrokers(w)

	buffered := median(r.disk, func(d diskResult) float64 { return d.buffered })
	direct := median(r.disk, func(d diskResult) float64 { return d.direct })
	pico := r.produceRate(targetPico)
	fmt.Fprintf(w, "\ndurable writes\tMiB/s\tpicokafka's produce rate as a multiple\n")
	for _, rival := range []struct {
		name string
		rate float64
	}{
		{"Kafka, log.flush.interval.messages=1", r.produceRate(targetKafkaDurable)},
		{fmt.Sprintf("disk, %s appends + fdatasync, page cache", byteSize(diskWriteBytes)), buffered},
		{fmt.Sprintf("disk, %s appends + fdatasync, O_DIRECT", byteSize(diskWriteBytes)), direct},
	} {
		fmt.Fprintf(w, "%s\t%s\t%s\n", rival.name, figure(rival.rate, 0), figure(pico/rival.rate, 2))
	}

	ofKafka, ofDisk := pico/r.produceRate(targetKafkaDurable), pico/diskResult{buffered, direct}.fastest()
	fmt.Fprintf(w, "\n%s\t%s in and back, under %d MiB of RSS\n",
		verdict(r.size >= goalBytes && !math.IsNaN(pico), r.peakRSSMiB(targetPico) < goalPeakRSSMiB), byteSize(goalBytes), goalPeakRSSMiB)
	fmt.Fprintf(w, "%s\tproduce as fast as Kafka at equal durability\n", verdict(!math.IsNaN(ofKafka), ofKafka >= goalShareOfKafka))
	fmt.Fprintf(w, "%s\tproduce at half the disk's faster rate\n", verdict(!math.IsNaN(ofDisk), ofDisk >= goalShareOfDisk))
	return w.Flush()
}

func (r *report) printBrokers(w io.Writer) {
	targets := slices.DeleteFunc(slices.Clone(allTargets), func(target string) bool { return len(r.brokers[target]) == 0 })
	if len(targets) == 0 {
		return
	}
	row := func(name string, decimals int, of func(target string) float64) {
		fmt.Fprint(w, name)
		for _, target := range targets {
			fmt.Fprint(w, "\t", figure(of(target), decimals))
		}
		fmt.Fprintln(w)
	}
	medians := func(of func(brokerResult) float64) func(string) float64 {
		return func(target string) float64 { return median(r.brokers[target], of) }
	}
	fmt.Fprintf(w, "\n\t%s\n", strings.Join(targets, "\t"))
	row("produce, MiB/s", 0, r.produceRate)
	row("  broker CPU, s/GiB", 2, medians(func(b brokerResult) float64 { return r.perGiB(b.produce.brokerCPU) }))
	row("  generator CPU, s/GiB", 2, medians(func(b brokerResult) float64 { return r.perGiB(b.produce.generatorCPU) }))
	row("consume, MiB/s", 0, medians(func(b brokerResult) float64 { return r.rate(b.consume) }))
	row("  broker CPU, s/GiB", 2, medians(func(b brokerResult) float64 { return r.perGiB(b.consume.brokerCPU) }))
	row("  generator CPU, s/GiB", 2, medians(func(b brokerResult) float64 { return r.perGiB(b.consume.generatorCPU) }))
	row("broker's peak RSS, MiB", 0, r.peakRSSMiB)
}

func verdict(measured, met bool) string {
	switch {
	case !measured:
		return "not measured"
	case met:
		return "met"
	default:
		return "MISSED"
	}
}

func figure(value float64, decimals int) string {
	if math.IsNaN(value) {
		return "-"
	}
	return fmt.Sprintf("%.*f", decimals, value)
}

func median[T any](rounds []T, of func(T) float64) float64 {
	if len(rounds) == 0 {
		return math.NaN()
	}
	values := make([]float64, len(rounds))
	for i, round := range rounds {
		values[i] = of(round)
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}
