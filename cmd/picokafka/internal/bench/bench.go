// Package bench is picokafka bench, which loads a running cluster over any of its protocols.
//
// Invariants:
//   - It touches only streams that it made, and deletes them unless told to keep them.
//   - Only acknowledged records count. At a target rate, each is timed from when it was due.
//   - Unless reading is off, a run fails if the records read are not exactly as many as were acknowledged.
package bench

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/picokafka/picokafka/cmd/picokafka/internal/client"
	"github.com/picokafka/picokafka/cmd/picokafka/internal/profile"
	"github.com/picokafka/picokafka/cmd/picokafka/internal/report"
)

// Command is picokafka bench, as a grammar for kong.
type Command struct {
	RecordSize  int     `env:"-" short:"b" default:"1024" help:"Bytes in each record, at least 8."`
	Duration    float64 `env:"-" short:"d" default:"15" help:"Seconds to measure."`
	InFlight    int     `env:"-" short:"w" default:"32" help:"Appends in flight, over all streams."`
	Batch       int     `env:"-" short:"n" default:"1" help:"Records in each append."`
	TargetMibps float64 `env:"-" short:"t" name:"target-mibps" default:"0" help:"MiB/s to offer. 0 is as much as is taken."`
	Streams     int     `env:"-" default:"1" help:"Streams to spread the load over."`
	Connections int     `env:"-" default:"1" help:"HTTP/2 connections or Kafka clients. HTTP/1.1 has one for each append in flight."`
	Warmup      float64 `env:"-" default:"0" help:"Seconds of load before measuring."`
	Interval    float64 `env:"-" default:"1" help:"Seconds between lines of progress. 0 prints none."`
	NoRead      bool    `env:"-" help:"Do not read the records back."`
	Producer    bool    `env:"-" help:"Write as idempotent producers, which also outlast a failover."`
	Keep        bool    `env:"-" help:"Do not delete the streams afterwards."`
	Output      string  `env:"-" default:"text" enum:"text,json" help:"text or json."`
	TLS         *bool   `env:"-" name:"tls" negatable:"" help:"Whether to speak Kafka over TLS. By default, if there is a --ca-certificate."`

	Connection profile.Flags `embed:""`
}

// Help is the long part of --help.
func (*Command) Help() string {
	return `It makes new streams, appends random records, reads them as they arrive, and deletes the streams. Examples:

    picokafka bench --duration 5
    picokafka bench --http2 --batch 100 --target-mibps 20 --output json
    picokafka bench --protocol kafka --endpoint 127.0.0.1:9092 --producer`
}

const (
	mib            = 1 << 20
	maxSeconds     = 86400
	maxInFlight    = 1024
	maxStreams     = 10000
	maxLoadBytes   = 1 << 30
	minInterval    = 0.01
	minTargetMibps = 0.0001
	// settleTimeout is for making and deleting streams, and for what is in flight when the time is up.
	settleTimeout = 2 * time.Minute
)

func (c *Command) check() error {
	return cmp.Or(
		report.Within("--record-size", c.RecordSize, stampBytes, maxLoadBytes),
		report.Within("--duration", c.Duration, minInterval, maxSeconds),
		report.Within("--in-flight", c.InFlight, 1, maxInFlight),
		report.Within("--batch", c.Batch, 1, client.MaxBatchRecords),
		report.Within("--target-mibps, unless it is 0,", cmp.Or(c.TargetMibps, 1), minTargetMibps, mib),
		report.Within("--streams", c.Streams, 1, maxStreams),
		report.Within("--connections, which --in-flight limits,", c.Connections, 1, c.InFlight),
		report.Within("--warmup", c.Warmup, 0, maxSeconds),
		report.Within("--interval, unless it is 0,", cmp.Or(c.Interval, 1), minInterval, maxSeconds),
		report.Within("the product of --record-size, --batch and --in-flight", c.RecordSize*c.Batch*c.InFlight, 1, maxLoadBytes),
	)
}

// target is a cluster, seen through one protocol. Streams are numbered from 0.
type target interface {
	create(ctx context.Context) error
	// writer is for one goroutine. What it returns comes back once the values are acknowledged.
	writer(number int) func(ctx context.Context, stream int, values [][]byte) error
	// read hands over the records of all streams, from several goroutines, until ctx ends.
	read(ctx context.Context, got func(value []byte)) error
	remove(ctx context.Context) error
	close()
}

// Execute runs the benchmark. Ctrl-C ends it early, with the figures so far.
func (c *Command) Execute(ctx context.Context, console report.Console) (err error) {
	connection, err := c.Connection.Resolve()
	if err := cmp.Or(c.check(), err); err != nil {
		return err
	}
	prefix := "bench-" + strings.ToLower(rand.Text()[:8]) + "-"
	names := make([]string, c.Streams)
	for i := range names {
		names[i] = fmt.Sprint(prefix, i)
	}
	var cluster target
	if connection.Protocol == profile.Kafka {
		cluster, err = newKafkaTarget(c, connection, names)
	} else {
		cluster, err = newHTTPTarget(c, connection, names)
	}
	if err != nil {
		return err
	}
	defer cluster.close()

	out := report.NewPrinter(console.Out, console.Err, c.Output == "json")
	defer func() {
		if c.Keep {
			out.Notef("kept the streams that start with /%s", prefix)
		} else if failure := withTimeout(context.WithoutCancel(ctx), cluster.remove); failure != nil {
			err = errors.Join(err, fmt.Errorf("streams that start with /%s may be left: %w", prefix, failure))
		}
	}()
	if err := withTimeout(ctx, cluster.create); err != nil {
		return err
	}
	l := newLoad(c, cluster)
	if err := l.run(ctx, out); err != nil {
		return err
	}
	return l.print(out, connection.Protocol)
}

func withTimeout(ctx context.Context, work func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	return work(ctx)
}

func duration(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }
