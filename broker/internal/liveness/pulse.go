// Package liveness sends a node's heartbeats, judges its peers by theirs, and
// keeps the cluster's time.
//
// Invariants:
//   - A peer's silence counts only during an unbroken run of this node's own
//     heartbeats. So a database outage, or a pause of the judge, condemns nobody.
//   - A peer's stall counts only while this node can write to its own storage.
//     So an outage of the bucket condemns nobody either.
//   - A start that commits nothing of the WAL that it replays counts as a stall,
//     however often the node starts again.
//   - No verdict compares the clocks of two machines.
package liveness

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/metalog"
)

// maxDrift is how far the node's idea of the time may be from the database's.
const maxDrift = time.Second

// Config is what a Pulse is made from.
type Config struct {
	DB                metalog.SharedDB // Nil for a node that can have no peers.
	Self              catalog.SessionID
	Catalog           func() *catalog.Catalog
	Applied           func() uint64 // The metadata log's index.
	Interval, Timeout time.Duration
	Clock             func() time.Time
	Logger            *slog.Logger
}

// Storage is the node's engine.
type Storage interface {
	Stalled() time.Duration
	Probe(ctx context.Context) error
}

// Pulse is safe for concurrent use.
type Pulse struct {
	cfg   Config
	life  context.Context
	stop  context.CancelFunc
	loops sync.WaitGroup

	storage      atomic.Pointer[Storage]
	storageWorks atomic.Bool
	skew         atomic.Int64 // Of the database's clock, in nanoseconds.
	answered     atomic.Pointer[time.Time]
	verdicts     atomic.Pointer[map[catalog.SessionID]Verdict]
	judged       chan struct{}
	failures     atomic.Uint64

	// Only the heartbeat touches these.
	judge     judge
	count     int64
	failing   bool
	lastRound time.Time
}

// New returns a Pulse that does not beat yet.
func New(cfg Config) *Pulse {
	p := &Pulse{cfg: cfg, judge: judge{timeout: cfg.Timeout}, judged: make(chan struct{}, 1)}
	p.life, p.stop = context.WithCancel(context.Background())
	p.verdicts.Store(&map[catalog.SessionID]Verdict{})
	return p
}

// Start sends the first heartbeat, which sets the time, and then goes on until Stop.
func (p *Pulse) Start(ctx context.Context) error {
	if p.cfg.DB == nil {
		return nil
	}
	if err := p.beat(ctx, time.Now()); err != nil {
		return err
	}
	// A call that hangs must leave time for another on a new connection.
	p.every(max(p.cfg.Interval, p.cfg.Timeout/2), func(ctx context.Context, due time.Time) {
		err := p.beat(ctx, due)
		if err != nil && !p.failing && p.life.Err() == nil {
			p.cfg.Logger.Warn("heartbeats are failing", "err", err)
		}
		if p.failing = err != nil; p.failing {
			p.failures.Add(1)
		}
	})
	return nil
}

// Watch has heartbeats say when storage has stalled.
func (p *Pulse) Watch(storage Storage) {
	if p.cfg.DB == nil {
		return
	}
	p.storage.Store(&storage)
	p.every(p.cfg.Timeout, func(ctx context.Context, _ time.Time) {
		p.storageWorks.Store(p.inDoubt(storage) && storage.Probe(ctx) == nil)
	})
}

// inDoubt reports a reason to probe, which a healthy cluster never has. A node
// that cannot reach the database has no other way to learn that it was fenced.
func (p *Pulse) inDoubt(storage Storage) bool {
	for _, verdict := range *p.verdicts.Load() {
		if verdict.Stalled {
			return true
		}
	}
	return storage.Stalled() > p.cfg.Timeout/2 || time.Since(*p.answered.Load()) > p.cfg.Timeout
}

// Stop ends the heartbeats.
func (p *Pulse) Stop() {
	p.stop()
	p.loops.Wait()
}

func (p *Pulse) every(patience time.Duration, step func(ctx context.Context, due time.Time)) {
	p.loops.Go(func() {
		for tick := time.Tick(p.cfg.Interval); ; {
			select {
			case due := <-tick:
				ctx, cancel := context.WithTimeout(p.life, patience)
				step(ctx, due)
				cancel()
			case <-p.life.Done():
				return
			}
		}
	})
}

// beat counts time from when heartbeats were due, so that jitter costs no whole round.
func (p *Pulse) beat(ctx context.Context, due time.Time) error {
	p.count++
	self, began := p.cfg.Self, time.Now()
	others, now, err := p.cfg.DB.Beat(ctx, metalog.Heartbeat{
		Node: self.Node, Epoch: self.Epoch, Count: p.count, Timeout: p.cfg.Timeout, Stalled: p.Stalled(), Applied: p.cfg.Applied(),
	})
	if err != nil {
		return err
	}
	p.answered.Store(new(time.Now()))
	if trip := time.Since(began); trip < maxDrift || p.count == 1 {
		p.setClock(now.Add(trip / 2))
	}
	verdicts := p.judge.observe(round{
		unbroken: !p.failing && time.Since(p.lastRound) < p.cfg.Interval+max(p.cfg.Interval, p.cfg.Timeout/2),
		elapsed:  due.Sub(p.lastRound).Round(p.cfg.Interval), storageWorks: p.storageWorks.Load(), beats: others,
	}, p.peers())
	p.lastRound = due
	p.verdicts.Store(&verdicts)
	select {
	case p.judged <- struct{}{}:
	default:
	}
	return nil
}

func (p *Pulse) setClock(now time.Time) {
	if skew := now.Sub(p.cfg.Clock().Round(0)); (skew - time.Duration(p.skew.Load())).Abs() > maxDrift {
		p.skew.Store(int64(skew))
		p.cfg.Logger.Warn("the node's clock differs from the database's, which it uses instead", "behind", skew.Round(time.Second))
	}
}

// peers returns the other nodes whose newest session has not retired.
func (p *Pulse) peers() (peers []peer) {
	view := p.cfg.Catalog()
	for id, node := range view.Nodes() {
		newest, _ := view.Session(catalog.SessionID{Node: id, Epoch: node.Epoch})
		if id == p.cfg.Self.Node || newest.State == catalog.Retired {
			continue
		}
		found := peer{Session: newest}
		for oldest := range view.Unretired(id) {
			if oldest != newest {
				found.replaying = oldest
			}
			break
		}
		peers = append(peers, found)
	}
	return peers
}

// Now is the database's time, to within about a second.
func (p *Pulse) Now() time.Time { return p.cfg.Clock().Add(time.Duration(p.skew.Load())) }

// Stalled reports whether this node has been unable to write for a whole timeout.
func (p *Pulse) Stalled() bool {
	storage := p.storage.Load()
	return storage != nil && (*storage).Stalled() > p.cfg.Timeout
}

// Verdict is the latest on a session, this node's own included.
func (p *Pulse) Verdict(id catalog.SessionID) Verdict {
	if id == p.cfg.Self {
		return Verdict{Stalled: p.Stalled()}
	}
	return (*p.verdicts.Load())[id]
}

// Failures counts the heartbeats that the database did not answer in time.
func (p *Pulse) Failures() uint64 { return p.failures.Load() }

// FurthestApplied is the highest index of the metadata log in any peer's latest heartbeat.
func (p *Pulse) FurthestApplied() (index uint64) {
	for _, verdict := range *p.verdicts.Load() {
		index = max(index, verdict.Applied)
	}
	return index
}

// AwaitApplied returns once a peer's heartbeat says that it has applied the log up to index, or the peer is
// dead or replaced. It gives up after three timeouts.
func (p *Pulse) AwaitApplied(ctx context.Context, peer catalog.SessionID, index uint64) error {
	ctx, cancel := context.WithTimeout(ctx, 3*p.cfg.Timeout)
	defer cancel()
	for tick := time.Tick(p.cfg.Interval / 16); ; {
		if verdict := p.Verdict(peer); verdict.Applied >= index || verdict.Dead() || p.cfg.Catalog().CheckLive(peer) != nil {
			return nil
		}
		select {
		case <-tick:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Judged is signalled after each heartbeat that succeeded. It has one reader.
func (p *Pulse) Judged() <-chan struct{} { return p.judged }
