package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/cmd/picokafka/internal/report"
	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/codec" //nolint:depguard // Only for the error that means damage.
	"github.com/picokafka/picokafka/storage/vfs"
)

// exitStatus lets a script tell a verdict of check from a failure to reach one.
func exitStatus(err error) int {
	switch {
	case errors.Is(err, broker.ErrDamaged):
		return 2
	case errors.Is(err, broker.ErrMismatched):
		return 3
	default:
		return 1
	}
}

type checkCommand struct {
	storageFlags `embed:""`
}

// Help is the long part of --help.
func (*checkCommand) Help() string {
	return `Give it the storage flags or variables of serve. Nodes may be running.

The exit status is 0 if all is sound, 2 if something is damaged or missing, 3 if the database, the bucket and the WAL are not of one moment, and 1 if it could not tell. Examples:

    picokafka check
    picokafka check --meta-url postgres://pico@db/pico --storage s3://pico-data`
}

func (c *checkCommand) run(ctx context.Context, console report.Console) error {
	return c.withStores(ctx, true, func(stores broker.CheckConfig) error {
		lines := newCheckLines(console, &stores)
		summary, err := broker.Check(ctx, stores)
		lines.finish(summary, err)
		return err
	})
}

// withStores opens what the flags name, for as long as use runs.
func (f storageFlags) withStores(ctx context.Context, readOnly bool, use func(broker.CheckConfig) error) (err error) {
	if f.MetaURL == memoryDatabase {
		return fmt.Errorf("--meta-url %s keeps nothing once its node has stopped, and shows nothing to another process", memoryDatabase)
	}
	plan, err := planBackends(&serveFlags{storageFlags: f}, vfs.OS{}, slog.Default())
	if err != nil {
		return err
	}
	plan.readOnly = readOnly
	defer func() { err = cmp.Or(err, plan.close()) }()
	var stores broker.CheckConfig
	if stores.DB, err = plan.db(ctx); errors.Is(err, codec.ErrCorrupt) {
		return fmt.Errorf("%w: %w", broker.ErrDamaged, err)
	} else if err != nil {
		return err
	}
	if stores.Bucket, err = plan.bucket(ctx); err != nil {
		return fmt.Errorf("--storage: %w", err)
	}
	if stores.WAL, err = plan.wal(ctx); err != nil {
		return fmt.Errorf("--wal: %w", err)
	}
	return use(stores)
}

// checkLines prints findings as they come. On a terminal, a line below them shows the progress.
type checkLines struct {
	report.Console
	drawn time.Time // Zero while there is no such line.
}

func newCheckLines(console report.Console, stores *broker.CheckConfig) *checkLines {
	l := &checkLines{Console: console}
	if stores.Found = l.print; report.IsTerminal(console.Err) {
		stores.Progress = l.draw
		fmt.Fprint(l.Err, "reading the metadata")
		l.drawn = time.Unix(0, 0)
	}
	return l
}

func (l *checkLines) draw(p storage.CheckProgress) {
	const redrawInterval = 100 * time.Millisecond
	if time.Since(l.drawn) < redrawInterval {
		return
	}
	l.erase()
	l.drawn = time.Now()
	fmt.Fprintf(l.Err, "%d of %d objects, %s of %s (%d%%)", p.Objects, p.TotalObjects,
		humanize.IBytes(uint64(p.Bytes)), humanize.IBytes(uint64(p.TotalBytes)), 100*p.Bytes/max(p.TotalBytes, 1))
}

func (l *checkLines) erase() {
	if !l.drawn.IsZero() {
		l.drawn = time.Time{}
		_, _ = io.WriteString(l.Err, "\r\x1b[K")
	}
}

func (l *checkLines) print(f storage.Finding, losses []broker.Loss) {
	l.erase()
	fmt.Fprintln(l.Out, report.Printable(fmt.Sprintf("%s %s: %s", f.Kind, f.Where, f.Why)))
	for _, loss := range losses {
		name, what := fmt.Sprint("stream=", loss.Stream), fmt.Sprintf("offsets=%d-%d", loss.Start, loss.End-1)
		if t := loss.Topic; t != nil && t.Name != "" {
			name = report.Field("topic", t.Name)
		} else if t != nil {
			name = report.Field("path", t.Path)
		}
		if loss.Producers {
			what = "producer_state"
		}
		fmt.Fprintf(l.Out, "  %s partition=%d %s\n", name, loss.Partition, what)
	}
}

// finish prints the totals, unless the check ended before it had any to show.
func (l *checkLines) finish(s broker.CheckSummary, err error) {
	if l.erase(); err != nil && exitStatus(err) == 1 && s.Objects == 0 {
		return
	}
	fmt.Fprintf(l.Out, "checked log_rows=%d partitions=%d objects=%d bytes=%d", s.LogRows, s.Partitions, s.Objects, s.Bytes)
	for _, kind := range []storage.FindingKind{storage.Damaged, storage.Missing, storage.Mismatched, storage.Unreadable, storage.Orphan, storage.Unchecked} {
		fmt.Fprintf(l.Out, " %s=%d", kind, s.Findings[kind])
	}
	fmt.Fprintln(l.Out)
}
