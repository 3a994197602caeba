// Package broker is a node: it gives the engine's streams their names, and
// checks every record before it is appended, whichever protocol brought it.
//
// Invariants:
//   - There is no way to a client's stream but through Partition, which validates.
//   - Each call is judged by the access.Principal in its context, whichever protocol made it.
//   - A negative answer, such as "no such topic", is given only after reading
//     the metadata log to its head. If that fails, the answer is a retriable error.
//   - A change whose fate is not known is storage.ErrUnknownOutcome, never a failure.
//   - Producer ids are never reused.
//   - A transactional batch or a marker is checked against the metadata under its
//     stream's lock, so none that is late can hang a transaction or end the next.
//   - Heartbeats decide only when to fence. That a stream has one writer never rests on them.
package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/broker/internal/liveness"
	"github.com/picokafka/picokafka/broker/registry"
	"github.com/picokafka/picokafka/broker/state"
	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/buffer"
	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/metalog"
	"github.com/picokafka/picokafka/storage/objstore"
	"github.com/picokafka/picokafka/storage/wal"
)

const (
	// producerIDBits of a producer id count within a session, and the rest
	// number the session. So giving one out takes no write.
	producerIDBits = 40
	// idleBuildBytes is the memory kept for building batches from records.
	idleBuildBytes = 16 << 20
)

// Settings are the choices that clients can observe.
type Settings struct {
	ClusterID         string
	AutoCreateTopics  bool
	DefaultPartitions int32
	// ListLimit caps the streams made over HTTP in a listing of all Kafka topics.
	ListLimit int
	// MaxTxnTimeout is the longest that a producer may ask its transactions to stay open. Zero takes the default.
	MaxTxnTimeout time.Duration
	// MaxStreams is the most partitions of all topics together. Zero takes the default.
	MaxStreams int
}

// Config is what a Broker is made from.
type Config struct {
	Settings Settings
	Node     state.Node
	// Epoch must be above the node's last. Zero picks one that is.
	Epoch  int64
	DB     metalog.DB
	Bucket objstore.Store
	WAL    wal.Store
	Limits storage.Limits
	Logger *slog.Logger
	// SchemaBucket, if set, holds a copy of each schema file, and its files are imported.
	SchemaBucket objstore.Store
	// Bootstrap, if set, is stored as a token with the root scope.
	Bootstrap *access.Credential
	// HeartbeatInterval and NodeTimeout default to 1 s and 4 s. They matter on a metalog.SharedDB.
	HeartbeatInterval, NodeTimeout time.Duration
	// SnapshotFloorBytes is the least metadata log between two snapshots. It defaults to 4 MiB.
	SnapshotFloorBytes int
	// Clock is the node's own, which a shared database's overrules. It defaults to time.Now.
	Clock func() time.Time
}

// Broker is safe for concurrent use.
type Broker struct {
	settings Settings
	logger   *slog.Logger
	meta     *metadata
	registry *registry.Registry
	engine   *storage.Engine
	builds   *buffer.Pool
	done     chan struct{}
	// stopMaintenance ends failover and rebalancing on this node, and waits. It may be called again.
	stopMaintenance func()
	stopChores      func() // Likewise, for markers and expiry.

	renewals        renewals
	lapses          lapses
	warnOfListLimit sync.Once
}

// Open starts a node, and returns once it has recovered and can serve.
func Open(ctx context.Context, cfg Config) (*Broker, error) {
	cfg.Settings.MaxTxnTimeout = cmp.Or(cfg.Settings.MaxTxnTimeout, DefaultMaxTxnTimeout)
	cfg.Settings.MaxStreams = cmp.Or(cfg.Settings.MaxStreams, defaultMaxStreams)
	machine := state.NewMachine()
	log, err := metalog.Open(ctx, metalog.Config{DB: cfg.DB, Machine: machine, Logger: cfg.Logger, SnapshotFloorBytes: cfg.SnapshotFloorBytes})
	if err != nil {
		return nil, err
	}
	if cfg.Clock == nil {
		cfg.Clock = time.Now
	}
	epoch, err := chooseEpoch(ctx, cfg, machine.View().Catalog, log.Identity())
	if err != nil {
		return nil, cmp.Or(log.Close(), err)
	}
	b := &Broker{
		settings: cfg.Settings, logger: cfg.Logger, builds: buffer.NewPool(idleBuildBytes), done: make(chan struct{}),
		meta: &metadata{log: log, machine: machine, session: catalog.SessionID{Node: cfg.Node.ID, Epoch: epoch}},
	}
	b.registry = registry.New(b.meta, cfg.SchemaBucket, cfg.Logger)
	shared, _ := cfg.DB.(metalog.SharedDB)
	b.meta.pulse = liveness.New(liveness.Config{
		DB: shared, Self: b.meta.session, Catalog: b.meta.Catalog, Applied: log.AppliedIndex, Clock: cfg.Clock, Logger: cfg.Logger,
		Interval: cmp.Or(cfg.HeartbeatInterval, time.Second), Timeout: cmp.Or(cfg.NodeTimeout, 4*time.Second),
	})
	if err := b.start(ctx, cfg); err != nil {
		b.meta.pulse.Stop()
		return nil, cmp.Or(log.Close(), err)
	}
	b.stopMaintenance, b.stopChores = b.startMaintenance(ctx), startLoops(ctx, b.runMarkers, b.runTxnExpiry, b.runExpiry, b.runLapses, b.runSchemaImports)
	go func() {
		defer close(b.done)
		select {
		case <-b.engine.Done():
		case <-log.Done():
		}
	}()
	return b, nil
}

// chooseEpoch takes the time, unless the clock has gone back since the last start.
func chooseEpoch(ctx context.Context, cfg Config, view *catalog.Catalog, cluster [16]byte) (int64, error) {
	previous, _ := view.Node(cfg.Node.ID)
	if now := cfg.Clock().UnixMilli(); cfg.Epoch != 0 || now > previous.Epoch {
		return cmp.Or(cfg.Epoch, now), nil
	}
	// A start that died before it registered has left its WAL at the epoch that comes next.
	listings, err := cfg.WAL.List(ctx, cluster, cfg.Node.ID)
	if err != nil {
		return 0, fmt.Errorf("checking the WAL: %w", err)
	}
	last := previous.Epoch
	for _, listing := range listings {
		last = max(last, listing.Session.Epoch)
	}
	return last + 1, nil
}

func (b *Broker) start(ctx context.Context, cfg Config) (err error) {
	// The engine would retry for ever on a log that has stopped.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-b.meta.log.Done():
			cancel()
		case <-ctx.Done():
		}
	}()
	if err := cmp.Or(b.checkPeers(cfg), b.checkBootstrap(cfg.Bootstrap)); err != nil {
		return err
	}
	// A recovery may take longer than peers wait for a sign of life.
	if err := b.meta.pulse.Start(ctx); err != nil {
		return fmt.Errorf("metadata database %s: %w", cfg.DB, err)
	}
	b.engine, err = storage.Open(ctx, storage.Config{
		Identity: wal.Identity{Cluster: b.meta.log.Identity(), Session: b.meta.session},
		Metadata: b.meta, Bucket: cfg.Bucket, WAL: cfg.WAL, Limits: cfg.Limits, Logger: cfg.Logger,
	})
	if err != nil {
		return err
	}
	b.meta.pulse.Watch(b.engine)
	if err := b.bootstrap(ctx, cfg.Bootstrap); err != nil {
		_ = b.engine.Close(ctx)
		return err
	}
	cfg.Node.ClusterID = cfg.Settings.ClusterID
	if err := b.meta.propose(ctx, state.Announce{Node: cfg.Node, GroupPartitions: GroupPartitions}); err != nil {
		_ = b.engine.Close(ctx)
		return fmt.Errorf("announcing the node: %w", err)
	}
	return nil
}

// startLoops runs each in a goroutine, and returns what ends them and waits.
func startLoops(ctx context.Context, loops ...func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	for _, loop := range loops {
		running.Go(func() { loop(ctx) })
	}
	return func() {
		cancel()
		running.Wait()
	}
}

// Done is closed when the broker has stopped, by a fault or by Close.
func (b *Broker) Done() <-chan struct{} { return b.done }

// Err is the fault that stopped the broker, if one did.
func (b *Broker) Err() error {
	if err := b.meta.log.Err(); err != nil && !errors.Is(err, metalog.ErrClosed) {
		return err
	}
	return b.engine.Err()
}

// Close flushes and stops. If ctx ends first, a peer or the next start recovers
// the rest. It leaves the database open.
func (b *Broker) Close(ctx context.Context) error {
	if b.Err() != nil {
		// After a fault nothing more can be committed.
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		cancel()
	}
	b.stopMaintenance()
	b.stopChores()
	_ = b.commitRenewals(ctx) // An append is found by its time too.
	err := b.engine.Close(ctx)
	b.meta.pulse.Stop()
	_ = b.meta.log.Close() // Err has its fault.
	<-b.done
	b.builds.Close()
	return cmp.Or(b.Err(), err)
}

// Settings returns what the broker was given.
func (b *Broker) Settings() Settings { return b.settings }

// NodeID is this node's id.
func (b *Broker) NodeID() int32 { return b.meta.session.Node }

// Now is the time on which the cluster's nodes agree.
func (b *Broker) Now() time.Time { return b.meta.Now() }

// Changed returns a channel that is closed at the next change of metadata. To
// miss none, take it first, then look, then wait.
func (b *Broker) Changed() <-chan struct{} { return b.meta.Changed() }

// Maintains reports whether this node runs the cluster's maintenance. Two may at once.
func (b *Broker) Maintains() bool { return b.meta.Maintains() }

// AppliedIndex is how far this node has applied the metadata log.
func (b *Broker) AppliedIndex() uint64 { return b.meta.log.AppliedIndex() }

// Registered reports whether this node's session is live.
func (b *Broker) Registered() bool { return b.meta.Catalog().CheckLive(b.meta.session) == nil }

// CatchUp applies all metadata that was committed before the call.
func (b *Broker) CatchUp(ctx context.Context) error { return b.meta.CatchUp(ctx) }

// Hurry says that a client can send no more until it is answered, so that a
// large write does not wait out the WAL's batch interval.
func (b *Broker) Hurry() { b.engine.Hurry() }
