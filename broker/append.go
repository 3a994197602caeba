package broker

import (
	"context"
	"fmt"
	"math"

	"github.com/picokafka/picokafka/schemas"
	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/batch"
)

const maxGroupBatchBytes = 64 << 20

// Append validates a Kafka client's batch and enqueues a copy of it. It may
// change raw. Calls made one after another are stored in that order.
func (p Partition) Append(ctx context.Context, raw []byte) (storage.Ack, error) {
	b, options, err := p.validate(raw)
	if err != nil {
		return storage.Ack{}, err
	}
	if b.IsTransactional() {
		return storage.Ack{}, ErrTransactional
	}
	return p.broker.engine.Append(ctx, p.stream, b, options)
}

func (p Partition) validate(raw []byte) (batch.Batch, storage.AppendOptions, error) {
	if err := p.checkSize(len(raw)); err != nil {
		return nil, storage.AppendOptions{}, err
	}
	rules, options := p.rules(), storage.AppendOptions{Epoch: p.epoch}
	if config := p.topic.Config; config.LogAppendTime() {
		options.Stamp = storage.StampNow
	} else {
		now := p.broker.Now().UnixMilli()
		rules.MinTime = now - config.TimestampBeforeMaxMs()
		rules.MaxTime = now + min(config.TimestampAfterMaxMs(), math.MaxInt64-now)
		if config.TimestampBeforeMaxMs() == math.MaxInt64 {
			rules.MinTime = math.MinInt64
		}
	}
	b, err := batch.Validate(raw, rules)
	return b, options, err
}

// AppendRecords enqueues records as one batch, under the same checks as Append.
// They all get the node's time, which rises with each batch.
func (p Partition) AppendRecords(ctx context.Context, records []batch.Record) (storage.Ack, error) {
	return p.appendBuilt(records, func(b batch.Batch, options storage.AppendOptions) (storage.Ack, error) {
		return p.broker.engine.Append(ctx, p.stream, b, options)
	})
}

// appendBuilt hands enqueue a checked batch of the records, which is valid only during the call.
func (p Partition) appendBuilt(records []batch.Record, enqueue func(batch.Batch, storage.AppendOptions) (storage.Ack, error)) (storage.Ack, error) {
	if len(records) == 0 {
		return storage.Ack{}, fmt.Errorf("%w: there are no records", batch.ErrInvalid)
	}
	size := batch.BuiltSize(records)
	if err := p.checkSize(size); err != nil {
		return storage.Ack{}, err
	}
	buf := p.broker.builds.Get(size)
	defer buf.Release()
	b := batch.Build(buf.B, p.broker.Now().UnixMilli(), records)
	if p.topic == nil {
		return enqueue(b, storage.AppendOptions{Stamp: storage.StampNow, System: true, Epoch: p.epoch})
	}
	if _, err := batch.Validate(b, p.rules()); err != nil {
		return storage.Ack{}, err
	}
	return enqueue(b, storage.AppendOptions{Stamp: storage.StampRising, Epoch: p.epoch})
}

func (p Partition) checkSize(batchBytes int) error {
	limit := maxGroupBatchBytes
	if p.topic != nil {
		limit = p.topic.Config.MaxMessageBytes()
	}
	if batchBytes > limit {
		return fmt.Errorf("%w: the batch has %d bytes, and max.message.bytes is %d", batch.ErrTooLarge, batchBytes, limit)
	}
	return nil
}

// rules are the checks that hold on every protocol.
func (p Partition) rules() batch.Rules {
	rules := batch.Rules{RequireKeys: p.topic.Config.Compacted()}
	if sameMediaType(p.topic.ContentType, "application/json") {
		rules.CheckValue = schemas.CheckJSON
	}
	return rules
}
