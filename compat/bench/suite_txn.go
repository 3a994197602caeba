package main

import (
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/picokafka/picokafka/compat/launch"
)

const (
	suiteTxn = "txn"
	// goalTxnSample is the least that lets Kafka's JVM warm up.
	goalTxnSample = 10 * time.Second
)

var txnProducerCounts = []int{1, 64}

// txnTarget is a broker that syncs before it acknowledges.
type txnTarget struct {
	name, target string
	properties   []string // Of Kafka.
}

// By default Kafka pauses for 20 ms when a transaction begins before the last
// has its markers. That is not a cost of durability, so it runs without it too.
var txnTargets = []txnTarget{
	{"Kafka, synced", targetKafkaDurable, nil},
	{"Kafka, synced, 1 ms back-off", targetKafkaDurable, []string{"add.partitions.to.txn.retry.backoff.ms=1"}},
	{"picokafka", targetPico, nil},
}

// txnResult is one broker's, with one number of producers.
type txnResult struct {
	perSecond float64
	cpuMs     float64 // The broker's, for each transaction.
	took      latencies
}

func runTxn(ctx context.Context, opts options, work string, out io.Writer) error {
	sheets := make([]sheet, len(txnProducerCounts))
	fastestKafka := make([]float64, len(txnProducerCounts))
	for _, t := range txnTargets {
		if !slices.Contains(opts.targets, t.target) {
			continue
		}
		results, err := t.measure(ctx, opts, work)
		if err != nil {
			return fmt.Errorf("%s: %s: %w", suiteTxn, t.name, err)
		}
		for i, result := range results {
			s, name := &sheets[i], fmt.Sprintf("%s, %d at a time", t.name, txnProducerCounts[i])
			if t.target == targetPico {
				limit := atLeast(fastestKafka[i], "the faster Kafka")
				s.judge(name, result.perSecond, perSecond, limit.provided(fastestKafka[i] > 0 && opts.sample >= goalTxnSample))
			} else {
				s.add(name, result.perSecond, perSecond)
				fastestKafka[i] = math.Max(fastestKafka[i], result.perSecond)
			}
			s.add("  begin to commit, p99", result.took.quantile(0.99), milliseconds)
			s.add("  broker CPU for each", result.cpuMs, milliseconds)
		}
	}
	var all sheet
	for _, s := range sheets {
		all.rows = append(all.rows, s.rows...)
	}
	all.note("Committed transactions, each with a record of %d bytes in %d of %d partitions; %d CPUs.", smallRecordBytes, txnPartitions, partitions, runtime.NumCPU())
	return all.print(out, suiteTxn)
}

// measure returns a result for each of txnProducerCounts.
func (t txnTarget) measure(ctx context.Context, opts options, work string) (results []txnResult, err error) {
	dir, err := os.MkdirTemp(work, "txn-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	started, err := startBroker(ctx, t.target, dir, opts.picoFlags, t.properties...)
	if err != nil {
		return nil, err
	}
	broker, addr := started.Process, started.addr
	defer broker.Kill()
	err = whileAlive(ctx, broker, func(ctx context.Context) error {
		if _, err := timeTxns(ctx, broker, &txnLoad{addr: addr, topic: "warm-up"}, slices.Max(txnProducerCounts), 2*opts.sample); err != nil {
			return fmt.Errorf("warm-up: %w", err)
		}
		for _, producers := range txnProducerCounts {
			result, err := timeTxns(ctx, broker, &txnLoad{addr: addr, topic: fmt.Sprint("by-", producers)}, producers, opts.sample)
			if err != nil {
				return fmt.Errorf("%d producers: %w", producers, err)
			}
			results = append(results, result)
		}
		return nil
	})
	return results, err
}

func timeTxns(ctx context.Context, broker *launch.Process, l *txnLoad, producers int, span time.Duration) (result txnResult, err error) {
	defer l.close()
	if err := l.prepare(ctx, producers); err != nil {
		return result, err
	}
	cost, err := timePhase(ctx, broker, func(ctx context.Context) (err error) {
		result.took, err = l.commitFor(ctx, span)
		return err
	})
	if err != nil {
		return result, err
	}
	committed := float64(len(result.took))
	result.perSecond, result.cpuMs = committed/cost.elapsed.Seconds(), inMs(cost.brokerCPU)/committed
	return result, l.readBack(ctx)
}
