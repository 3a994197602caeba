package simulation

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/vfs"
	"github.com/picokafka/picokafka/storage/wal"
)

const (
	heartbeatInterval = 250 * time.Millisecond
	nodeTimeout       = time.Second
)

// shape is the cluster that a seed runs on.
type shape struct {
	Nodes int
	// The nodes share one disk. What is not on it is in the bucket.
	WALOnDisk, DataOnDisk bool
	// LargeBatches makes some flushes adopt their WAL file.
	LargeBatches bool
	Tuning       wal.Tuning
	Limits       storage.Limits
}

func newShape(d *dice) shape {
	s := pick(d,
		shape{Nodes: 3}, shape{Nodes: 3}, shape{Nodes: 3}, shape{Nodes: 2},
		shape{Nodes: 3, WALOnDisk: true},
		shape{Nodes: 2, WALOnDisk: true, DataOnDisk: true},
		shape{Nodes: 1, WALOnDisk: true, DataOnDisk: true},
	)
	s.LargeBatches = s.DataOnDisk && d.percent(30)
	// All is small, so that seconds hold many flushes, merges and deletions.
	s.Tuning = wal.Tuning{
		BatchInterval: pick(d, 0, 20*time.Millisecond, 100*time.Millisecond), MaxFrameBytes: pick(d, 2<<10, 32<<10),
		MaxInflight: pick(d, 1, 8), MaxUnflushedBytes: 1 << 30, FramesPerFlush: pick(d, 4, 16, 64),
	}
	s.Limits = storage.Limits{
		TailCacheBytes: storage.MinCacheBytes, BlockCacheBytes: storage.MinCacheBytes, UpkeepBytes: storage.MinCacheBytes,
		FlushBytes: pick[int64](d, 8<<10, 64<<10), FlushInterval: pick(d, 0, time.Second),
		DeleteGrace: pick(d, 100*time.Millisecond, 2*time.Second), UpkeepInterval: pick(d, 300*time.Millisecond, time.Second),
	}
	return s
}

// world is all that outlasts a process.
type world struct {
	seed     uint64
	shape    shape
	history  *history
	database *database
	bucket   *bucket
	nodes    []*node
	// scratch is a topic that is soon deleted, under any transaction that is open on it.
	scratch atomic.Pointer[string]

	diskFull atomic.Bool
	calm     atomic.Bool

	life       context.Context
	end        context.CancelFunc
	background sync.WaitGroup

	mu        sync.Mutex
	disk      *vfs.Mem
	diskLuck  *rand.Rand
	processes map[*process]bool
	refusals  map[string]int // Of starts, by message.
}

func newWorld(seed uint64) *world {
	w := &world{
		seed: seed, shape: newShape(newDice(seed, "shape")), history: newHistory(), database: newDatabase(), bucket: newBucket(),
		disk: vfs.NewMem(), diskLuck: newDice(seed, "disk").rng, processes: map[*process]bool{}, refusals: map[string]int{},
	}
	w.life, w.end = context.WithCancel(context.Background())
	for i := range w.shape.Nodes {
		n := &node{world: w, id: int32(i + 1), name: fmt.Sprint("node-", i+1), disown: make(chan struct{}, 1)}
		n.dice = newDice(seed, n.name)
		n.toDatabase, n.toBucket, n.toClients = w.newLink(n.name+"/database"), w.newLink(n.name+"/bucket"), w.newLink(n.name+"/clients")
		w.nodes = append(w.nodes, n)
	}
	for _, n := range w.nodes {
		w.background.Go(n.supervise)
	}
	return w
}

// losePower kills every process, and leaves of the disk what was synced and some of the rest.
func (w *world) losePower() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for p := range w.processes {
		p.kill()
	}
	w.disk = w.disk.Crash(w.diskLuck, w.diskLuck.Float64())
}

// heal ends all faults, and waits out the writes that are still on their way.
func (w *world) heal() {
	w.history.note(faultActor, "calm")
	w.calm.Store(true)
	w.diskFull.Store(false)
	time.Sleep(longestDelay)
}

func (w *world) close() {
	w.end()
	w.background.Wait()
}
