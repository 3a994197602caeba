// Command bench measures picokafka beside Apache Kafka and the local disk, and on S3 and Postgres.
//
// Every broker starts empty, and every limit comes from a reference measured in the same run.
// Bulk loads are read back and compared byte for byte. It needs Linux. See docs/benchmark.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/picokafka/picokafka/compat/launch"
)

type options struct {
	suites       []string
	size, warmUp byteSize
	rounds       int
	targets      []string
	dir, chart   string
	picoFlags    []string

	s3Size        byteSize
	s3Delay       time.Duration
	sample, watch time.Duration
	streams       int
	readers       int
	manyStreams   int
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	opts, err := parseOptions(os.Args[1:])
	if err == nil {
		err = run(ctx, opts, os.Stdout)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parseOptions(args []string) (options, error) {
	opts := options{size: goalBytes, warmUp: 512 * mib, s3Size: 2 * gib}
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	flags.Var(&opts.size, "size", "`bytes` of values to write and read back")
	flags.Var(&opts.warmUp, "warm-up", "`bytes` to write and read back before measuring")
	flags.IntVar(&opts.rounds, "rounds", goalRoundsOfTable, "how often to measure each target; the report gives medians")
	flags.StringVar(&opts.dir, "dir", "", "a `folder` on the disk to measure (default .tools in the clone)")
	flags.StringVar(&opts.chart, "chart", "", "an SVG `file` in which the versus suite draws its results")
	targets := flags.String("targets", strings.Join(allTargets, ","), "what to measure")
	picoFlags := flags.String("picokafka-flags", "", "more `flags` for picokafka serve")
	suites := flags.String("suites", strings.Join(suiteNames(), ","), "which suites to run")
	flags.Var(&opts.s3Size, "s3-size", "`bytes` that each client writes to the S3 WAL; other WALs get a quarter")
	flags.DurationVar(&opts.s3Delay, "s3-delay", 100*time.Millisecond, "added to each S3 request")
	flags.DurationVar(&opts.sample, "sample", 15*time.Second, "how long each latency is sampled")
	flags.DurationVar(&opts.watch, "watch", 2*time.Minute, "how long the requests and soak suites last")
	flags.IntVar(&opts.streams, "streams", goalStreams, "how many streams the trickle is spread over, the topics that the versus suite creates, and the partitions of the cluster and metadata suites")
	flags.IntVar(&opts.readers, "readers", goalReaders, "how many SSE readers are held; delivery is timed to a tenth of them")
	flags.IntVar(&opts.manyStreams, "many-streams", goalManyStreams, "how many streams the streams suite makes; the http suite has a tenth of them")
	if err := flags.Parse(args); err != nil {
		return opts, err
	}
	opts.targets, opts.picoFlags = strings.Split(*targets, ","), strings.Fields(*picoFlags)
	opts.suites = strings.Split(*suites, ",")
	switch {
	case flags.NArg() > 0:
		return opts, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case opts.size == 0 || opts.s3Size == 0 || opts.rounds < 1 || opts.streams < 1:
		return opts, errors.New("-size, -s3-size, -rounds and -streams must be positive")
	case opts.readers < deliveryShare || opts.manyStreams < fewShare:
		return opts, fmt.Errorf("-readers must be at least %d, and -many-streams %d", deliveryShare, fewShare)
	case opts.sample < time.Second || opts.watch < time.Second:
		return opts, errors.New("-sample and -watch must be at least 1s")
	}
	return opts, errors.Join(checkChoices("target", opts.targets, allTargets), checkChoices("suite", opts.suites, suiteNames()))
}

func checkChoices(kind string, chosen, known []string) error {
	for _, name := range chosen {
		if !slices.Contains(known, name) {
			return fmt.Errorf("unknown %s %q: choose from %s", kind, name, strings.Join(known, ", "))
		}
	}
	return nil
}

func run(ctx context.Context, opts options, out io.Writer) error {
	work, err := makeWorkDir(opts.dir)
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	for _, suite := range diskSuites {
		if slices.Contains(opts.suites, suite.name) {
			if err := suite.run(ctx, opts, work, out); err != nil {
				return err
			}
		}
	}
	return runOnS3(ctx, opts, work, out)
}

// makeWorkDir stays away from the system's temporary folder, which is often memory.
func makeWorkDir(parent string) (string, error) {
	if parent == "" {
		root, err := launch.ModuleRoot()
		if err != nil {
			return "", err
		}
		parent = filepath.Join(root, ".tools")
	}
	if err := os.MkdirAll(parent, 0o755); err != nil {
		return "", err
	}
	return os.MkdirTemp(parent, "bench-")
}

const (
	mib = 1 << 20
	gib = 1 << 30
)

// byteSize is a flag that holds a whole number of MiB.
type byteSize int64

func (s byteSize) String() string { return humanize.IBytes(uint64(s)) }

func (s *byteSize) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	if err != nil || n%mib != 0 || n > 1<<50 {
		return errors.New("want a whole number of MiB, such as 256MiB or 4GiB")
	}
	*s = byteSize(n)
	return nil
}
