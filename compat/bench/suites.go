package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"sync"
)

// diskSuites need no S3, and print their own reports.
var diskSuites = []struct {
	name string
	run  func(ctx context.Context, opts options, work string, out io.Writer) error
}{
	{suiteVersus, runVersus},
	{suiteHTTP, runHTTP},
	{suiteStreams, runStreams},
	{suiteGrowth, runGrowth},
	{suiteTxn, runTxn},
	{suiteSSE, runSSE},
	{suiteSchemas, runSchemas},
}

// s3Suite fills a sheet. One that mostly waits runs side by side with the others that do.
type s3Suite struct {
	name  string
	waits bool
	run   func(*rig, context.Context, *sheet) error
}

var s3Suites = []s3Suite{
	{"bulk", false, (*rig).bulk},
	{"latency", false, (*rig).latency},
	{"wals", false, (*rig).otherWALs},
	{"cluster", false, (*rig).clusterSuite},
	{"metadata", false, (*rig).postgresCosts},
	{"requests", true, (*rig).requests},
	{"soak", true, (*rig).soak},
}

func suiteNames() []string {
	var names []string
	for _, suite := range diskSuites {
		names = append(names, suite.name)
	}
	for _, suite := range s3Suites {
		names = append(names, suite.name)
	}
	return names
}

// runOnS3 goes on after a suite fails, and prints the rows that it got to.
func runOnS3(ctx context.Context, opts options, work string, out io.Writer) error {
	chosen := slices.DeleteFunc(slices.Clone(s3Suites), func(s s3Suite) bool { return !slices.Contains(opts.suites, s.name) })
	if len(chosen) == 0 {
		return nil
	}
	r, err := startRig(ctx, opts, work)
	if err != nil {
		return err
	}
	defer r.close()
	fmt.Fprintf(out, "\nMinIO, through a proxy that adds %s to each request; %d CPUs for it, the broker and the load\n", opts.s3Delay, runtime.NumCPU())

	var waiting sync.WaitGroup
	var printing sync.Mutex
	failures := make([]error, len(chosen))
	for i, suite := range chosen {
		waiting.Go(func() {
			var s sheet
			if err := suite.run(r, ctx, &s); err != nil {
				failures[i] = fmt.Errorf("%s: %w", suite.name, err)
			}
			printing.Lock()
			defer printing.Unlock()
			failures[i] = errors.Join(failures[i], s.print(out, suite.name))
		})
		if !suite.waits {
			waiting.Wait()
		}
	}
	waiting.Wait()
	return errors.Join(failures...)
}
