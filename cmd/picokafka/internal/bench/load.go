package bench

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/picokafka/picokafka/cmd/picokafka/internal/report"
)

// A record starts with the nanoseconds from the start of the load until it was due.
const stampBytes = 8

// load is one run.
type load struct {
	*Command
	cluster        target
	began          time.Time
	appends        atomic.Int64 // Those begun, which also picks the next one's stream and time.
	written, found tally
	// offered is how long the measured load was offered for.
	offered time.Duration
}

func newLoad(c *Command, cluster target) *load {
	l := &load{Command: c, cluster: cluster, began: time.Now()}
	l.written.start(l.began, duration(c.Warmup))
	l.found.start(l.began, duration(c.Warmup))
	return l
}

// run stops offering when interrupted ends, but lets what is in flight finish.
func (l *load) run(interrupted context.Context, out *report.Printer) error {
	finished := errors.New("finished")
	group, ctx := errgroup.WithContext(context.WithoutCancel(interrupted))
	if !l.NoRead {
		group.Go(func() error { return l.cluster.read(ctx, l.note) })
	}
	if l.Interval > 0 {
		group.Go(func() error { l.showProgress(ctx, out); return nil })
	}
	group.Go(func() error {
		if err := l.offer(ctx, interrupted); err != nil {
			return err
		}
		return finished
	})
	if err := group.Wait(); !errors.Is(err, finished) {
		return err
	}
	return nil
}

func (l *load) offer(ctx, interrupted context.Context) error {
	offering, stopOffering := context.WithDeadline(interrupted, l.began.Add(duration(l.Warmup+l.Duration)))
	defer stopOffering()
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	context.AfterFunc(offering, func() {
		if pause(ctx, settleTimeout) {
			giveUp(fmt.Errorf("no answer %v after the end", settleTimeout))
		}
	})
	writers, writing := errgroup.WithContext(ctx)
	context.AfterFunc(writing, stopOffering)
	for number := range l.InFlight {
		writers.Go(func() error { return l.write(writing, offering, number) })
	}
	if err := writers.Wait(); err != nil {
		return err
	}
	l.offered = min(time.Since(l.began)-duration(l.Warmup), duration(l.Duration))
	return l.awaitReaders(ctx)
}

func (l *load) awaitReaders(ctx context.Context) error {
	for written := l.written.all.Load(); !l.NoRead; {
		found := l.found.all.Load()
		if found == written {
			break
		}
		if found > written || !pause(ctx, time.Millisecond) {
			return fmt.Errorf("%d records were acknowledged, and %d were read", written, found)
		}
	}
	return nil
}

func (l *load) write(ctx, offering context.Context, number int) error {
	send := l.cluster.writer(number)
	values := make([][]byte, l.Batch)
	for i := range values {
		values[i] = make([]byte, l.RecordSize)
		_, _ = rand.Read(values[i]) // It never fails.
	}
	for {
		nth, due := l.appends.Add(1)-1, time.Since(l.began)
		if l.TargetMibps > 0 {
			due = duration(min(float64(nth)*float64(l.Batch*l.RecordSize)/(l.TargetMibps*mib), 3*maxSeconds))
		}
		if !pause(offering, due-time.Since(l.began)) {
			return nil
		}
		for _, value := range values {
			binary.BigEndian.PutUint64(value, uint64(due))
		}
		if err := send(ctx, int(nth)%l.Streams, values); err != nil {
			return fmt.Errorf("append: %w", err)
		}
		l.written.add(due, len(values))
	}
}

// note leaves out a record of another size, so that the run fails.
func (l *load) note(value []byte) {
	if len(value) == l.RecordSize {
		l.found.add(time.Duration(binary.BigEndian.Uint64(value)), 1)
	}
}

func (l *load) showProgress(ctx context.Context, out *report.Printer) {
	var written, found int64
	for last := l.began; pause(ctx, duration(l.Interval)); {
		now, nowWritten, nowFound := time.Now(), l.written.all.Load(), l.found.all.Load()
		seconds := now.Sub(last).Seconds()
		line := fmt.Sprintf("%6.1f s  write %s", now.Sub(l.began).Seconds(), l.rates(nowWritten-written, seconds))
		if !l.NoRead {
			line += "  read " + l.rates(nowFound-found, seconds)
		}
		out.Notef("%s", line)
		last, written, found = now, nowWritten, nowFound
	}
}

func (l *load) rates(records int64, seconds float64) string {
	return fmt.Sprintf("%8.0f records/s %7.1f MiB/s", float64(records)/seconds, float64(records)*float64(l.RecordSize)/mib/seconds)
}

// pause reports whether ctx outlasted it.
func pause(ctx context.Context, d time.Duration) bool {
	if d > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(d):
		}
	}
	return ctx.Err() == nil
}
