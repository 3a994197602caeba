package simulation

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"regexp"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/state"
	"github.com/picokafka/picokafka/groups"
	"github.com/picokafka/picokafka/httpview"
	"github.com/picokafka/picokafka/kprotocol"
	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/metalog"
	"github.com/picokafka/picokafka/storage/objstore"
	"github.com/picokafka/picokafka/storage/vfs"
	"github.com/picokafka/picokafka/storage/vfs/vfstest"
	"github.com/picokafka/picokafka/storage/wal"
	"github.com/picokafka/picokafka/storage/wal/filewal"
	"github.com/picokafka/picokafka/storage/wal/objwal"
)

const (
	dataDir     = "objects"
	stopTimeout = 3 * time.Second
	// httpScheme is one that no transport knows, so a node can name a peer but never dials it.
	httpScheme = "simulated://"
)

var (
	errKilled  = errors.New("the process is dead")
	epochTaken = regexp.MustCompile(`is too low|has a WAL already|another start has used|^creating the WAL: .*no such object`)
)

// process is one run of a node: the product's broker, coordinator and both front ends.
type process struct {
	world    *world
	node     *node
	disk     vfs.FS
	diskDice *dice
	skew     time.Duration

	life         context.Context
	kill         context.CancelFunc
	terminate    chan struct{}
	pausedUntil  atomic.Pointer[time.Time]
	tripwire     atomic.Pointer[tripwire]
	failNextSync atomic.Bool

	kafka, http *listener
	serving     atomic.Pointer[broker.Broker]
}

func (n *node) newProcess() *process {
	w := n.world
	p := &process{world: w, node: n, diskDice: newDice(w.seed, n.name+"/disk"), terminate: make(chan struct{}, 1), kafka: newListener(), http: newListener()}
	p.life, p.kill = context.WithCancel(w.life)
	p.tripwire.Store(n.nextTripwire.Swap(nil))
	if len(w.nodes) > 1 {
		p.skew = pick(n.dice, 0, 0, 0, time.Hour, -time.Hour)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	p.disk, w.processes[p] = vfstest.Wrap(w.disk, p.useDisk), true
	return p
}

func (p *process) run() {
	defer p.kill()
	logger := slog.New(&logHandler{p: p})
	b, err := p.open(logger)
	if err == nil {
		err = p.serve(b, logger)
	}
	if p.life.Err() != nil {
		return
	}
	p.world.history.note(p.node.name, "exits: %v", err)
	if errors.Is(err, wal.ErrFenced) || errors.Is(err, catalog.ErrFenced) {
		p.world.history.count(writerFenced)
	} else if err != nil && !isOurDoing(err) && !p.lostItsEpoch(err) {
		p.world.history.violate("%s stopped for a reason that no fault explains: %v", p.node.name, err)
	}
}

// lostItsEpoch reports a start that another of the same node got ahead of. Several may at once,
// but later ones must choose a new epoch.
func (p *process) lostItsEpoch(err error) bool {
	const mostRivals = 5
	p.world.mu.Lock()
	defer p.world.mu.Unlock()
	p.world.refusals[err.Error()]++
	return epochTaken.MatchString(err.Error()) && p.world.refusals[err.Error()] <= mostRivals
}

func isOurDoing(err error) bool {
	for _, cause := range []error{errInjected, syscall.ENOSPC, syscall.EIO, vfs.ErrLocked, context.DeadlineExceeded, catalog.ErrFenced, wal.ErrFenced, metalog.ErrUnknownOutcome, storage.ErrUnavailable} {
		if errors.Is(err, cause) {
			return true
		}
	}
	return false
}

func (p *process) open(logger *slog.Logger) (*broker.Broker, error) {
	w, n := p.world, p.node
	db, remote := remoteDatabase{w.database, p}, remoteBucket{w.bucket, p}
	cfg := broker.Config{
		Settings: broker.Settings{ClusterID: "simulated", DefaultPartitions: 1},
		Node:     state.Node{ID: n.id, Slots: 1, KafkaAddress: n.name + ":9092", HTTPAddress: httpScheme + n.name},
		DB:       db, Bucket: remote, WAL: objwal.New(remote, objwal.Config{Tuning: w.shape.Tuning, Logger: logger}),
		Limits: w.shape.Limits, Logger: logger, SnapshotFloorBytes: 4 << 10,
		HeartbeatInterval: heartbeatInterval, NodeTimeout: nodeTimeout, Clock: func() time.Time { return time.Now().Add(p.skew) },
	}
	if len(w.nodes) > 1 {
		cfg.DB = sharedDatabase{db}
	}
	if w.shape.WALOnDisk {
		cfg.WAL = slowWAL{filewal.New(p.disk, "wal", w.shape.Tuning, logger), p}
	}
	if w.shape.DataOnDisk {
		dir, err := objstore.OpenDir(p.disk, dataDir)
		if err != nil {
			return nil, err
		}
		cfg.Bucket = slowDir{dir, p}
	}
	return broker.Open(p.life, cfg)
}

// serve stops in the order that the binary does.
func (p *process) serve(b *broker.Broker, logger *slog.Logger) (err error) {
	coordinator := groups.New(b, groups.Config{Logger: logger})
	kafka := kprotocol.NewServer(b, coordinator, kprotocol.Config{Logger: logger})
	web := httpview.NewStreamServer(b, httpview.Config{Edge: httpview.Edge{AnyHost: true}, Logger: logger})
	var servers sync.WaitGroup
	servers.Go(func() { _ = kafka.Serve(p.kafka) })
	servers.Go(func() { _ = web.Serve(p.http) })
	p.serving.Store(b)
	p.world.history.note(p.node.name, "serves, with its clock off by %v", p.skew)

	inTime := func(step func(context.Context) error) error {
		ctx, cancel := context.WithTimeout(p.life, stopTimeout)
		defer cancel()
		return step(ctx)
	}
	select {
	case <-p.life.Done():
	case <-p.terminate:
		_ = inTime(b.Leave)
	case <-b.Done():
		err = b.Err()
	case <-coordinator.Done():
		err = coordinator.Err()
	}
	p.serving.Store(nil)
	coordinator.StopTimers()
	servers.Go(func() { _ = inTime(kafka.Shutdown) })
	servers.Go(func() { _ = inTime(web.Shutdown) })
	servers.Wait()
	_, _ = p.kafka.Close(), p.http.Close()
	coordinator.Close()
	return cmp.Or(err, inTime(b.Close))
}
