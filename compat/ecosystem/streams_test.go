//go:build realtools

package ecosystem

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/picokafka/picokafka/compat/launch"
)

var pageViews = compileOnce(launch.StreamsBundle, "PageViews.java")

const (
	streamsApplication = "page-views"
	fatalPage          = "fatal"
)

func TestStreamsCountsExactlyOnce(t *testing.T) {
	t.Parallel()
	program, cluster := pageViews(t), startCluster(t, 3)
	seeds := strings.Join(cluster.KafkaAddrs(), ",")
	admin := newAdmin(t, seeds)
	createTopic(t, admin, "views", 6)
	createTopic(t, admin, "counts", 3)
	counts := readCommitted(t, seeds, "counts")
	// Each instance has an empty folder, so the second must restore its counts from the changelog.
	startInstance := func(name string, args ...string) *launch.Process {
		cmd := program.Command(append([]string{seeds, t.TempDir()}, args...)...)
		cmd.Env = append(cmd.Environ(), "ROCKSDB_SHAREDLIB_DIR="+t.TempDir()) // A killed JVM leaves its native library behind.
		return background(t, name, cmd)
	}

	first := startInstance("the first instance", fatalPage)
	views := startViews(t, seeds)
	expectProgress := func() { counts.atLeast(t, views.sent()+100) }
	expectProgress()

	views.send(fatalPage)
	uncommitted := readUncommitted(t, seeds, "counts")
	uncommitted.until(t, func() error { return equal("counts of the fatal page", fatalCounts(uncommitted.records), 1) })
	first.Kill()
	second := startInstance("the second instance")
	expectProgress()

	coordinator := admin.FindGroupCoordinators(deadline(t), streamsApplication)[streamsApplication]
	check(t, coordinator.Err)
	cluster.Node(coordinator.NodeID).Kill()
	expectProgress()

	want := views.stop(t)
	counts.atLeast(t, views.sent())
	expectInternalTopics(t, admin)
	stopJVM(t, second)
	check(t, countsUp(counts.all(t, views.sent()), want))
	if n := fatalCounts(uncommitted.all(t, views.sent())); n < 2 {
		t.Fatalf("the fatal page has %d counts, aborted ones included: the kill cut no transaction short", n)
	}
}

func fatalCounts(records []*kgo.Record) (n int) {
	for _, record := range records {
		if strings.HasPrefix(string(record.Key), fatalPage+"@") {
			n++
		}
	}
	return n
}

// countsUp checks that each key's values are 1, 2, 3 and so on, up to the wanted total.
func countsUp(records []*kgo.Record, want map[string]int) error {
	got := map[string]int{}
	for _, record := range records {
		key := string(record.Key)
		got[key]++
		if err := equal(fmt.Sprintf("count of %s at offset %d", key, record.Offset), value(record), strconv.Itoa(got[key])); err != nil {
			return err
		}
	}
	if !maps.Equal(got, want) {
		return fmt.Errorf("totals:\n got %v\nwant %v", got, want)
	}
	return nil
}

// expectInternalTopics checks that Streams could configure its changelog and purge what it repartitioned.
func expectInternalTopics(t *testing.T, admin *kadm.Client) {
	t.Helper()
	eventually(t, func(ctx context.Context) error {
		configs, err := topicOverrides(ctx, admin, streamsApplication+"-per-minute-changelog")
		if err == nil && !slices.Contains(configs, "cleanup.policy=compact,delete") {
			t.Fatalf("configs of the changelog: %v", configs)
		}
		return err
	})
	eventually(t, func(ctx context.Context) error {
		starts, err := listOffsets(ctx, admin.ListStartOffsets, streamsApplication+"-by-page-repartition")
		if err == nil && slices.Min(starts) == 0 {
			err = fmt.Errorf("start offsets of the repartition topic: %v", starts)
		}
		return err
	})
}

// viewFeed writes page views without pause. Their times rise, but not in order, and cross many windows.
type viewFeed struct {
	client *kgo.Client
	origin time.Time
	halt   func()

	mu     sync.Mutex
	random *rand.Rand
	total  int
	counts map[string]int // By the key that the application gives a page's window.
	err    error
}

func startViews(t *testing.T, seeds string) *viewFeed {
	t.Helper()
	f := &viewFeed{
		client: newClient(t, seeds, kgo.DefaultProduceTopic("views")),
		origin: time.Now().Add(-12 * time.Hour),
		random: rand.New(rand.NewPCG(1, 1)),
		counts: map[string]int{},
	}
	ctx, cancel := context.WithCancel(t.Context())
	var feeding sync.WaitGroup
	f.halt = func() { cancel(); feeding.Wait() }
	t.Cleanup(f.halt)
	feeding.Go(func() {
		pages := numbered("page", 50)
		for i, tick := 0, time.Tick(10*time.Millisecond); ctx.Err() == nil; i++ {
			f.send(pages[i%len(pages)])
			<-tick
		}
	})
	return f
}

func (f *viewFeed) send(page string) {
	f.mu.Lock()
	at := f.origin.Add(time.Duration(f.total)*100*time.Millisecond - time.Duration(f.random.IntN(120))*time.Second)
	visitor := fmt.Sprint("visitor-", f.random.IntN(1000))
	f.total++
	f.counts[fmt.Sprintf("%s@%d", page, at.Truncate(time.Minute).UnixMilli())]++
	f.mu.Unlock()
	f.client.Produce(context.Background(), &kgo.Record{Key: []byte(visitor), Value: []byte(page), Timestamp: at}, func(_ *kgo.Record, err error) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.err = errors.Join(f.err, err)
	})
}

func (f *viewFeed) sent() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.total
}

// stop returns the true counts, once every view is acknowledged.
func (f *viewFeed) stop(t *testing.T) map[string]int {
	t.Helper()
	f.halt()
	check(t, f.client.Flush(deadline(t)))
	f.mu.Lock()
	defer f.mu.Unlock()
	check(t, f.err)
	return f.counts
}
