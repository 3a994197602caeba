package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/schemas"
	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/batch"
)

const maxGroupBatchBytes = 64 << 20

// Checked is a Kafka client's batch with its topic's verdict on it.
type Checked struct {
	batch batch.Batch
	stamp storage.Stamp
	err   error
}

// Check judges a Kafka client's batch for an append to this partition, and counts as a use of
// the topic. It may change raw, which must outlive the result.
func (p Partition) Check(ctx context.Context, raw []byte) (c Checked) {
	if err := Authorize(ctx, access.Append, p.topic); err != nil {
		return Checked{err: err}
	}
	if c.err = cmp.Or(p.checkSize(len(raw)), p.broker.Renew(ctx, p.topic)); c.err != nil {
		return c
	}
	rules := p.rules()
	if config := p.topic.Config; config.LogAppendTime() {
		c.stamp = storage.StampNow
	} else {
		now := p.broker.Now().UnixMilli()
		rules.MinTime = now - config.TimestampBeforeMaxMs()
		rules.MaxTime = now + min(config.TimestampAfterMaxMs(), math.MaxInt64-now)
		if config.TimestampBeforeMaxMs() == math.MaxInt64 {
			rules.MinTime = math.MinInt64
		}
	}
	c.batch, c.err = p.check(ctx, raw, rules)
	return c
}

// Append enqueues a copy of the batch, unless it was refused. Calls made
// one after another are stored in that order.
func (p Partition) Append(ctx context.Context, c Checked) (storage.Ack, error) {
	if c.err != nil {
		return storage.Ack{}, c.err
	}
	if c.batch.IsTransactional() {
		return storage.Ack{}, ErrTransactional
	}
	return p.enqueue(ctx, c.batch, storage.AppendOptions{Epoch: p.epoch, Stamp: c.stamp})
}

// enqueue is the engine's Append, but catches up before a refusal that rests on the stream's state. The node may
// have been replaced by one that took the writes it misses, and a refusal writes nothing for the WAL's fence to stop.
func (p Partition) enqueue(ctx context.Context, b batch.Batch, options storage.AppendOptions) (storage.Ack, error) {
	ack, err := p.broker.engine.Append(ctx, p.stream, b, options)
	if err == nil || !mayBeOutdated(err) {
		return ack, err
	}
	if err := p.broker.catchUpForRequest(ctx); err != nil {
		return ack, err
	}
	_, notOwner := p.Bounds()
	return ack, cmp.Or(notOwner, err)
}

// mayBeOutdated reports a refusal that later writes could have lifted.
func mayBeOutdated(err error) bool {
	_, refused := errors.AsType[*storage.RefusalError](err)
	final := errors.Is(err, storage.ErrClosed) || errors.Is(err, storage.ErrWriterFenced)
	return refused && !final || errors.Is(err, storage.ErrOutOfOrder)
}

// AppendRecords enqueues records as one batch, under the same rules as Check.
// They all get the node's time, which rises with each batch.
func (p Partition) AppendRecords(ctx context.Context, records []batch.Record) (storage.Ack, error) {
	return p.appendBuilt(ctx, records, func(b batch.Batch, options storage.AppendOptions) (storage.Ack, error) {
		return p.broker.engine.Append(ctx, p.stream, b, options)
	})
}

// appendBuilt hands enqueue a checked batch of the records, which is valid only during the call.
func (p Partition) appendBuilt(ctx context.Context, records []batch.Record, enqueue func(batch.Batch, storage.AppendOptions) (storage.Ack, error)) (storage.Ack, error) {
	if err := Authorize(ctx, access.Append, p.topic); err != nil {
		return storage.Ack{}, err
	}
	if err := p.broker.Renew(ctx, p.topic); err != nil {
		return storage.Ack{}, err
	}
	buf := p.broker.builds.Get(min(batch.BuiltSize(records), p.maxBatchBytes()))
	defer buf.Release()
	b, err := p.build(ctx, buf.B, records)
	if err != nil {
		return storage.Ack{}, err
	}
	if p.topic == nil {
		return enqueue(b, storage.AppendOptions{Stamp: storage.StampNow, System: true, Epoch: p.epoch})
	}
	return enqueue(b, storage.AppendOptions{Stamp: storage.StampRising, Epoch: p.epoch})
}

// build returns a checked batch of the records, in dst if that has room.
func (p Partition) build(ctx context.Context, dst []byte, records []batch.Record) (batch.Batch, error) {
	if len(records) == 0 {
		return nil, errNoRecords
	}
	if err := p.checkSize(batch.BuiltSize(records)); err != nil {
		return nil, err
	}
	b := batch.Build(dst, p.broker.Now().UnixMilli(), records)
	if p.topic == nil {
		return b, nil
	}
	return p.check(ctx, b, p.rules())
}

func (p Partition) maxBatchBytes() int {
	if p.topic == nil {
		return maxGroupBatchBytes
	}
	return p.topic.Config.MaxMessageBytes()
}

func (p Partition) checkSize(batchBytes int) error {
	if limit := p.maxBatchBytes(); batchBytes > limit {
		return fmt.Errorf("%w: the batch has %d bytes, and max.message.bytes is %d", batch.ErrTooLarge, batchBytes, limit)
	}
	return nil
}

// rules are the checks that hold on every protocol.
func (p Partition) rules() batch.Rules {
	rules := batch.Rules{RequireKeys: p.topic.Config.Compacted()}
	if isJSON(p.topic) {
		rules.CheckValue = schemas.CheckJSON
	}
	return rules
}
