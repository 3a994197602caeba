// Command chaos runs three picokafka nodes, Postgres and MinIO under kills, pauses and network
// faults, and checks all that their clients were told. It needs Linux.
//
// A round is a new cluster on one WAL. Its faults come in episodes, within which they overlap.
// After each episode every client must get work done again, so that a later fault cannot hide a hang.
// Package history has the rules that a round is held to at its end.
//
// A seed fixes the faults, their targets and their planned times. It does not fix what they meet.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/picokafka/picokafka/compat/launch"
)

// maxRoundDuration bounds a history, which is held in memory. A longer run has more rounds.
const maxRoundDuration = 10 * time.Minute

type options struct {
	duration time.Duration
	wals     []walKind
	seed     uint64
	dir      string
	keep     bool
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, os.Args[1:], os.Stdout)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "chaos:", err)
		os.Exit(1)
	}
}

func parseOptions(args []string) (o options, err error) {
	flags := flag.NewFlagSet("chaos", flag.ContinueOnError)
	flags.DurationVar(&o.duration, "duration", 30*time.Minute, "how long faults go on, for all WALs together")
	wals := flags.String("wals", "file,s3,postgres", "the WALs, with commas between them")
	flags.Uint64Var(&o.seed, "seed", 0, "fixes the faults; 0 picks a seed")
	flags.StringVar(&o.dir, "dir", os.TempDir(), "the folder in which the run makes its own")
	flags.BoolVar(&o.keep, "keep", false, "keep the history and the logs of rounds that pass too")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	if flags.NArg() > 0 {
		return o, fmt.Errorf("%q is not a flag", flags.Arg(0))
	}
	if o.duration <= 0 {
		return o, fmt.Errorf("-duration must be above zero, not %s", o.duration)
	}
	for name := range strings.SplitSeq(*wals, ",") {
		if !slices.Contains(allWALs, walKind(name)) || slices.Contains(o.wals, walKind(name)) {
			return o, fmt.Errorf("-wals takes each of %s at most once, and cannot take %q", allWALs, name)
		}
		o.wals = append(o.wals, walKind(name))
	}
	if o.seed == 0 {
		o.seed = 1 + rand.Uint64N(1e9)
	}
	o.dir, err = filepath.Abs(o.dir)
	return o, err
}

func run(ctx context.Context, args []string, out io.Writer) error {
	o, err := parseOptions(args)
	if err != nil {
		return err
	}
	_, noPostgres := launch.FindPostgres()
	_, noMinIO := launch.FindMinIO()
	if err := errors.Join(noPostgres, noMinIO); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(o.dir, "picokafka-chaos-")
	if err != nil {
		return err
	}
	defer os.Remove(dir) // It stays if a round has left something in it.
	fmt.Fprintf(out, "Seed %d. Working in %s.\n", o.seed, dir)
	binary, err := launch.BuildPico(ctx, dir, false)
	if err != nil {
		return err
	}
	defer os.Remove(binary)

	share := o.duration / time.Duration(len(o.wals))
	laps := max(1, int((share+maxRoundDuration-1)/maxRoundDuration))
	for lap := range laps {
		for _, wal := range o.wals {
			r := round{
				wal: wal, binary: binary, dir: filepath.Join(dir, fmt.Sprint(wal, "-", lap+1)), duration: share / time.Duration(laps), keep: o.keep, out: out,
				// A round's faults do not depend on which other WALs were asked for.
				planner: newPlanner(o.seed, uint64(lap*len(allWALs)+slices.Index(allWALs, wal))),
			}
			if err := r.run(ctx); err != nil {
				return fmt.Errorf("%w\nFor the same faults: make chaos DURATION=%s ARGS='-seed %d -wals %s'", err, share, o.seed, wal)
			}
		}
	}
	fmt.Fprintf(out, "\nSeed %d found nothing.\n", o.seed)
	return nil
}
