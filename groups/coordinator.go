// Package groups coordinates consumer groups and keeps their committed offsets.
//
// A group hashes onto one partition of the broker's hidden topic, and the node
// that owns that partition coordinates it. A shard is what the node holds in
// memory for one partition during one leader epoch. The two rebalance protocols
// are in internal/classic and internal/consumer, and the stored form in
// internal/record; this package gives them a clock, timers and a log.
//
// Invariants:
//   - A shard's offsets are a replay of its log. They change only when a record
//     is durable, in log order, whether or not its caller is still waiting.
//   - Changes are queued under the lock that decided them, so the log has them
//     in the order of the decisions. Offsets in a transaction are the exception:
//     they are appended by their caller, and read back along with the markers.
//   - From its admission until its marker is applied, an offset in a transaction
//     makes its partition unstable. Of two offsets, the later in the log stands.
//   - A member is told of an assignment or an epoch only once that is durable.
//   - A shard appends only at its own leader epoch.
//   - A shard that cannot tell what its log holds (a write failed, the epoch
//     changed, a record is not its own) is dropped, and the next use loads it again.
//   - Each call is judged by the access.Principal in its context, and shows no topic
//     that this may not see. Loads, writes and timers run under no principal.
//   - No lock is held while waiting for the log, the disk or metadata.
//   - An idle group has no goroutine, and one without members has no timer.
//   - No argument is referred to after a call returns. Returned bytes are
//     shared and must not be changed.
package groups

import (
	"cmp"
	"context"
	"fmt"
	"hash/fnv"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/groups/internal/classic"
	"github.com/picokafka/picokafka/groups/internal/consumer"
)

// Config tunes a Coordinator.
type Config struct {
	// InitialRebalanceDelay is how long an empty group waits for more members
	// before its first generation. Zero does not wait.
	InitialRebalanceDelay time.Duration
	// ConsumerHeartbeatInterval is how often the members of consumer groups
	// (KIP-848) are asked to call, and ConsumerSessionTimeout how long they may
	// fail to. Zero means the default.
	ConsumerHeartbeatInterval, ConsumerSessionTimeout time.Duration
	// MaxGroups bounds the groups on this node. Zero means defaultMaxGroups.
	MaxGroups int
	// Logger defaults to one that discards.
	Logger *slog.Logger
}

// Coordinator serves the groups whose partitions this node owns. It is safe for
// concurrent use.
type Coordinator struct {
	host             host
	config           Config
	protocol         classic.Config
	consumerProtocol consumer.Config
	logger           *slog.Logger

	ctx   context.Context // ends when the coordinator stops
	stop  context.CancelCauseFunc
	tasks sync.WaitGroup // the sweeper, and the follower of owners

	timersStopped atomic.Bool

	slots [broker.GroupPartitions]slot

	groupCount   quota
	memberBytes  quota
	offsetBytes  quota
	pendingBytes quota
	queuedBytes  quota

	warnedAt atomic.Int64 // Unix seconds of the last warning about a limit
}

// New starts a Coordinator, which must be closed before b is.
func New(b *broker.Broker, config Config) *Coordinator {
	return start(brokerHost{b}, config)
}

func start(h host, config Config) *Coordinator {
	config.MaxGroups = cmp.Or(config.MaxGroups, defaultMaxGroups)
	config.ConsumerHeartbeatInterval = cmp.Or(config.ConsumerHeartbeatInterval, defaultConsumerHeartbeatInterval)
	config.ConsumerSessionTimeout = cmp.Or(config.ConsumerSessionTimeout, defaultConsumerSessionTimeout)
	c := &Coordinator{
		config:   config,
		host:     h,
		protocol: classic.Config{InitialDelay: config.InitialRebalanceDelay, SaveTimeout: storageTimeout, NewID: uuid.NewString},
		logger:   cmp.Or(config.Logger, slog.New(slog.DiscardHandler)),

		consumerProtocol: consumer.Config{SessionTimeout: config.ConsumerSessionTimeout, NewID: uuid.NewString},

		groupCount:   quota{limit: config.MaxGroups},
		memberBytes:  quota{limit: maxMemberBytes},
		offsetBytes:  quota{limit: maxOffsetBytes},
		pendingBytes: quota{limit: maxPendingBytes},
		queuedBytes:  quota{limit: maxQueuedBytes},
	}
	c.ctx, c.stop = context.WithCancelCause(context.Background())
	c.tasks.Go(c.sweepPeriodically)
	c.tasks.Go(c.followOwners)
	return c
}

// Settings returns the Config, with its defaults filled in.
func (c *Coordinator) Settings() Config { return c.config }

// StopTimers ends the timeouts of sessions and rebalances for good, while calls
// go on being served. It comes before a server stops reading heartbeats, or
// members would expire and their groups be saved without them.
func (c *Coordinator) StopTimers() { c.timersStopped.Store(true) }

// Close ends every waiting call with a retriable error and stops all timers and
// goroutines. Whatever was acknowledged is durable already.
func (c *Coordinator) Close() {
	c.stop(ErrClosed)
	for i := range c.slots {
		c.slots[i].close()
	}
	c.tasks.Wait()
}

// Done is closed when the Coordinator has stopped: after Close, or on finding a
// record that a newer release wrote.
func (c *Coordinator) Done() <-chan struct{} { return c.ctx.Done() }

// Err returns why Done is closed (ErrClosed after Close), or nil if it is not.
func (c *Coordinator) Err() error { return context.Cause(c.ctx) }

// Find returns the node that coordinates a group.
func (c *Coordinator) Find(ctx context.Context, groupID string) (broker.Node, error) {
	if err := checkGroup(ctx, groupID); err != nil {
		return broker.Node{}, err
	}
	owner, _ := c.host.log(PartitionOf(groupID)).Leader()
	for _, node := range c.host.Nodes() {
		if node.ID == owner {
			return node, nil
		}
	}
	return broker.Node{}, fmt.Errorf("%w: the group's partition has no live owner", ErrUnavailable)
}

// PartitionOf returns the partition of the hidden topic that holds a group. It is
// part of the stored format: another hash would lose every group.
func PartitionOf(groupID string) int32 {
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(groupID))
	sum := hash.Sum32()
	return int32((sum ^ sum>>16) % broker.GroupPartitions) // FNV's low bits alone mix poorly.
}
