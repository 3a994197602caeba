package storage

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"log/slog"
	"time"

	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/objstore"
	"github.com/picokafka/picokafka/storage/wal"
)

const (
	// MinCacheBytes is the least size of either cache.
	MinCacheBytes = 1 << 20
	// MaxBatchBytes is the largest batch that the engine stores.
	MaxBatchBytes = 256 << 20
	// MaxUpkeepBytes and maxFlushBytes keep every position in an object within 32 bits.
	MaxUpkeepBytes = 3 * maxFlushBytes
	maxFlushBytes  = 1 << 30
)

// Metadata is the engine's way to the catalog.
type Metadata interface {
	// Catalog returns the newest immutable view.
	Catalog() *catalog.Catalog
	// Changed returns a channel that is closed once there is a newer one.
	Changed() <-chan struct{}
	// Propose returns once Catalog shows the command applied, or with the reason
	// that it was rejected. After any other error it may yet be applied.
	Propose(ctx context.Context, cmd catalog.Command) error
	// CatchUp returns once Catalog shows all that was committed before the call.
	CatchUp(ctx context.Context) error
	// Policies yields the streams whose records may be deleted.
	Policies() iter.Seq2[catalog.StreamID, Policy]
	// IsInternal reports a stream that the node keeps for itself, whose reads are not counted.
	IsInternal(id catalog.StreamID) bool
	// Maintains reports whether this node is to run the cluster's upkeep. Two may at once.
	Maintains() bool
	// Now is the time on which the cluster's nodes agree.
	Now() time.Time
}

// Limits trade memory against work. A zero field takes its default.
type Limits struct {
	// TailCacheBytes holds the newest records: all that are not in data objects
	// yet, and others as room allows.
	TailCacheBytes int64
	// BlockCacheBytes holds blocks read from data objects.
	BlockCacheBytes int64
	// FlushBytes of records start a flush. It is lowered to 2/5 of the tail
	// cache, so that one group can fill while another is flushed.
	FlushBytes int64
	// FlushInterval starts a flush of whatever there is. Zero means never.
	FlushInterval time.Duration
	// DeleteGrace is how long a dead object stays for reads already under way.
	DeleteGrace time.Duration
	// UpkeepInterval is how often retention, compaction, merging and deletion run.
	UpkeepInterval time.Duration
	// UpkeepBytes is the memory for compaction and merging. Their objects are a third of it.
	UpkeepBytes int64
}

// Check says why the limits cannot be used, if they cannot.
func (l Limits) Check() error {
	given := l.FlushBytes
	switch l = l.withDefaults(); {
	case l.TailCacheBytes < MinCacheBytes || l.BlockCacheBytes < MinCacheBytes:
		return fmt.Errorf("a cache must hold at least %d bytes", MinCacheBytes)
	case l.UpkeepBytes < MinCacheBytes || l.UpkeepBytes > MaxUpkeepBytes:
		return fmt.Errorf("upkeep takes between %d and %d bytes of memory", MinCacheBytes, int64(MaxUpkeepBytes))
	case given > l.TailCacheBytes:
		return fmt.Errorf("the upload threshold of %d bytes exceeds the WAL cache of %d", given, l.TailCacheBytes)
	}
	return nil
}

func (l Limits) withDefaults() Limits {
	l.TailCacheBytes = cmp.Or(l.TailCacheBytes, 200<<20)
	l.BlockCacheBytes = cmp.Or(l.BlockCacheBytes, 100<<20)
	l.FlushBytes = min(cmp.Or(l.FlushBytes, 100<<20), l.TailCacheBytes*2/5, maxFlushBytes)
	l.DeleteGrace = cmp.Or(l.DeleteGrace, time.Minute)
	l.UpkeepInterval = cmp.Or(l.UpkeepInterval, 10*time.Second)
	l.UpkeepBytes = cmp.Or(l.UpkeepBytes, 96<<20)
	return l
}

// Config is what an Engine is made from.
type Config struct {
	// Identity is the cluster, and the session that Open registers.
	Identity wal.Identity
	Metadata Metadata
	Bucket   objstore.Store
	WAL      wal.Store
	Limits   Limits
	Logger   *slog.Logger
}
