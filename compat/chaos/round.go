package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/picokafka/picokafka/compat/chaos/internal/history"
)

// patience is how long a cluster without faults may take over anything. It is long, for a busy machine's sake.
const patience = 90 * time.Second

// round is one cluster from its start to the check of its history.
type round struct {
	wal         walKind
	binary, dir string
	duration    time.Duration
	planner     *planner
	keep        bool
	out         io.Writer
}

func (r round) run(ctx context.Context) error {
	fmt.Fprintf(r.out, "\nWAL %s, for %s\n", r.wal, r.duration)
	if err := os.Mkdir(r.dir, 0o755); err != nil {
		return err
	}
	rec, err := newRecorder(r.dir)
	if err != nil {
		return err
	}
	err = r.play(ctx, rec)
	h := rec.finish()
	if ctx.Err() != nil {
		return errors.Join(errors.New("interrupted"), os.RemoveAll(r.dir))
	}
	anomalies := h.Complaints
	if len(h.Logs) > 0 { // Without them, all would seem lost.
		anomalies = history.Check(h)
	}
	printFigures(r.out, h)
	if len(anomalies) > 0 {
		printAnomalies(r.out, anomalies)
		err = errors.Join(err, fmt.Errorf("anomalies with WAL %s: %d", r.wal, len(anomalies)))
	}
	if err == nil && !r.keep {
		return os.RemoveAll(r.dir)
	}
	fmt.Fprintln(r.out, "The history, the timeline of faults and the logs are in", r.dir)
	return errors.Join(err, saveHistory(r.dir, h, anomalies))
}

// play fills the history. It reads the final logs even if the cluster did not recover, since that may have lost records too.
func (r round) play(ctx context.Context, rec *recorder) error {
	s, err := startSite(ctx, r.wal, r.binary, r.dir, rec)
	if err != nil {
		return err
	}
	defer s.close()
	w, err := startWorkload(ctx, s)
	if err != nil {
		return err
	}
	defer w.close()
	recovered, err := r.injectFaults(ctx, s, w)
	if err != nil {
		return err
	}
	if !recovered || !w.drain() {
		s.saveGoroutines(ctx)
	}
	w.close()
	return s.audit(ctx)
}

func (r round) injectFaults(ctx context.Context, s *site, w *workload) (recovered bool, err error) {
	if !w.awaitProgress() {
		return false, nil
	}
	for began, episode := time.Now(), 1; episode == 1 || time.Since(began) < r.duration; episode++ {
		faults := r.planner.episode()
		if err := s.suffer(ctx, faults); err != nil {
			return false, err
		}
		healed := time.Now()
		if !w.awaitProgress() {
			return false, nil
		}
		fmt.Fprintf(r.out, "%7s  %d faults, and all clients at work %.1f s after them\n", time.Since(began).Round(time.Second), len(faults), time.Since(healed).Seconds())
	}
	return true, nil
}

// rest reports whether ctx outlasted d.
func rest(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

// persist repeats try until it succeeds. It returns the last error if patience runs out.
func persist(ctx context.Context, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		if err := try(ctx); err == nil || !rest(ctx, retryPause) {
			return err
		}
	}
}
