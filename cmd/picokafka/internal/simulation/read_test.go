package simulation

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// someOffset is one that p has reached: mostly near its end, which any owner must know of.
func (c *client) someOffset(p partition) int64 {
	end := c.reach(p, 0)
	return max(0, end-int64(c.dice.below(pick(c.dice, 1, 10, int(end)+1))))
}

func readOverKafka(ctx context.Context, c *client) {
	for sleep(ctx, c.dice.upTo(200*time.Millisecond)) {
		p := pick(c.dice, allPartitions...)
		c.fetch(read{partition: p, from: c.someOffset(p), committedOnly: c.dice.percent(50)}, pick[int32](c.dice, 500, 16<<10))
	}
}

// fetch returns the offset to go on from.
func (c *client) fetch(r read, maxBytes int32) (next int64, ok bool) {
	p, isolation := r.partition, kgo.ReadUncommitted()
	request, wanted := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = p.index, r.from, maxBytes
	request.MaxWaitMillis, request.MinBytes = 100, 1
	request.Topics = []kmsg.FetchRequestTopic{{Topic: p.topic, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	if r.committedOnly {
		request.IsolationLevel, isolation = 1, kgo.ReadCommitted()
	}
	node, answer := c.ownerOf(p), kmsg.FetchResponseTopicPartition{ErrorCode: noAnswer}
	if reply := ask[*kmsg.FetchResponse](c, node, 12, request); reply != nil {
		answer = reply.Topics[0].Partitions[0]
	}
	if answer.ErrorCode == kerr.OffsetOutOfRange.Code {
		// The offset is not past the end, so this claims that it is before the start.
		c.say("fetch %v from %d: node-%d: out of range", p, r.from, node)
		keep(c.history, &c.bounds, bounds{partition: p, start: r.from + 1, time: time.Now(), ended: c.now()})
		return r.from + 1, false
	}
	what := fmt.Sprintf("fetch %v from %d, committed %v, of %d to %d to %d", p, r.from, r.committedOnly, answer.LogStartOffset, answer.LastStableOffset, answer.HighWatermark)
	if !c.judge(node, what, answer.ErrorCode) {
		doubt(c, c.owners, p)
		return r.from, false
	}
	parsed, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: r.from, IsolationLevel: isolation}, &answer, nil, nil)
	if parsed.Err != nil {
		c.violate("%s: %v", what, parsed.Err)
	}
	for _, got := range parsed.Records {
		c.sight(&r, got.Offset, string(got.Headers[0].Value), string(got.Key), got.Value)
	}
	r.next, r.ended = next, c.now()
	c.say("read %d records up to %d", len(r.saw), next)
	c.reach(p, answer.HighWatermark)
	keep(c.history, &c.reads, r)
	keep(c.history, &c.bounds, bounds{partition: p, start: answer.LogStartOffset, end: answer.HighWatermark, time: time.Now(), ended: r.ended})
	return next, true
}
