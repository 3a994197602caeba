package simulation

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	seeds     = flag.Uint64("seeds", 40, "how many seeds to run")
	runFor    = flag.Duration("for", 0, "run seeds for this long, whatever -seeds says")
)

const (
	// stormTime is how long faults go on, on the fake clock.
	stormTime = 10 * time.Second
	// calmTime is how long a cluster without faults may take over any one thing.
	calmTime = time.Minute
	// hangTime is on the real clock. A goroutine that spins or waits for a mutex stops the fake one.
	hangTime = time.Minute
	// maxFailures ends a run, so that one bug does not bury its report.
	maxFailures = 10
)

func TestSimulation(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(800)) // The heap is small, and would be collected all the time.
	total, began, ran, failures := map[string]int{}, time.Now(), 0, 0
	for seed := *firstSeed; failures < maxFailures && (*runFor == 0 && seed-*firstSeed < *seeds || time.Since(began) < *runFor); seed++ {
		watchdog := time.AfterFunc(hangTime, func() {
			debug.SetTraceback("all")
			panic(fmt.Sprintf("seed %d hangs", seed))
		})
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			ran++
			var w *world
			synctest.Test(t, func(*testing.T) { w = simulate(seed) })
			if violations := check(w.history); len(violations) > 0 {
				failures++
				report(t, w, violations)
			}
			for what, n := range w.history.counts {
				total[what] += n
			}
		})
		watchdog.Stop()
	}
	var lines []string
	for _, what := range slices.Sorted(maps.Keys(total)) {
		lines = append(lines, fmt.Sprintf("%10d %s", total[what], what))
	}
	t.Logf("%d seeds from %d in %v:\n%s", ran, *firstSeed, time.Since(began).Round(time.Second), strings.Join(lines, "\n"))
	for _, what := range milestones {
		if total[what] == 0 && ran >= 40 && !t.Failed() {
			t.Errorf("no seed reached %q, so the simulation has lost some of its power", what)
		}
	}
}

func report(t *testing.T, w *world, violations []string) {
	const mostShown = 10
	t.Errorf("seed %d (%+v):\n%s", w.seed, w.shape, strings.Join(violations[:min(len(violations), mostShown)], "\n"))
	t.Logf("to run it again: make simulate FOR=0 ARGS='-seed %d -seeds 1 -count 100'", w.seed)
	file, err := os.CreateTemp("", fmt.Sprintf("picokafka-seed-%d-*.txt", w.seed)) //nolint:usetesting // It must outlast the test.
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if _, err := file.Write(w.history.text.Bytes()); err != nil {
		t.Fatal(err)
	}
	t.Logf("the history is in %s. Its faults:\n%s", file.Name(), w.history.linesOf(faultActor))
}

// simulate plays one seed: a storm of faults under load, a calm in which all
// must work again, and the loss of every node before the last read.
func simulate(seed uint64) *world {
	w := newWorld(seed)
	defer w.close()
	auditor := w.newClient("auditor")
	defer auditor.close()
	if !auditor.createTopics() {
		return w
	}

	storm, stop := context.WithTimeout(context.Background(), stormTime)
	defer stop()
	var actors sync.WaitGroup
	actors.Go(func() {
		w.injectFaults(storm)
		w.heal()
	})
	for name, act := range w.workload() {
		c := w.newClient(name)
		actors.Go(func() {
			defer c.close()
			act(storm, c)
		})
	}
	actors.Wait()

	auditor.audit()
	w.history.note(faultActor, "every node is lost")
	w.losePower()
	auditor.audit()
	w.checkStores()
	return w
}

// workload names the clients.
func (w *world) workload() map[string]func(context.Context, *client) {
	return map[string]func(context.Context, *client){
		"idempotent-1": produceIdempotently,
		"idempotent-2": produceIdempotently,
		"careless":     produceOnce,
		oldTxnID:       transact,
		newTxnID:       transact,
		"reader-1":     readOverKafka,
		"reader-2":     readOverKafka,
		"member-0":     func(ctx context.Context, c *client) { workInGroup(ctx, c, 0) },
		"member-1":     func(ctx context.Context, c *client) { workInGroup(ctx, c, 1) },
		"monitor":      watchOffsets,
		"web-producer": appendAsProducer,
		"web-racer-1":  appendIfNext,
		"web-racer-2":  appendIfNext,
		"web-reader":   readOverHTTP,
		"operator":     operate,
	}
}

// dice is a source of choices that is safe for concurrent use. Each part of the
// world has its own, so that one's luck does not depend on when another draws.
type dice struct {
	mu  sync.Mutex
	rng *rand.Rand
}

func newDice(seed uint64, name string) *dice {
	var key [32]byte
	copy(key[:], fmt.Sprint(seed, name))
	return &dice{rng: rand.New(rand.NewChaCha8(key))}
}

func (d *dice) below(n int) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.rng.IntN(n)
}

func (d *dice) percent(n int) bool { return d.below(100) < n }

func (d *dice) upTo(most time.Duration) time.Duration {
	return time.Duration(1+d.below(int(most/time.Microsecond))) * time.Microsecond
}

func pick[T any](d *dice, choices ...T) T { return choices[d.below(len(choices))] }

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
