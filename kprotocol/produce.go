package kprotocol

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/batch"
)

const (
	firstProduceWithStorageError = 4
	firstProduceWithZstd         = 7
	firstProduceWithLeaderHints  = 10
	firstProduceWithTopicIDs     = 13
)

// pendingProduce is a request whose batches are enqueued. It refers to none of
// their bytes.
type pendingProduce struct {
	correlationID int32
	began         time.Time
	wantsResponse bool
	resp          *kmsg.ProduceResponse
	appends       []pendingAppend
	hints         leaderHints
	reserved      reservation
	deadline      context.Context
	cancel        context.CancelFunc

	producer      broker.TxnProducer
	transactional bool
	// notAdded is why the request's partitions could not join its transaction.
	notAdded error

	// failure is the first error of any partition.
	failure error
	// turnedAway is the first error that its client will retry.
	turnedAway error
}

type pendingAppend struct {
	partition broker.Partition
	ack       storage.Ack
	result    *kmsg.ProduceResponseTopicPartition
}

// serveProduce (key 0) enqueues the batches and leaves the answer to the
// pipeline. acks=1 waits for durability just as acks=all does.
func serveProduce(ctx context.Context, c *conn, req *request) error {
	body := req.body.(*kmsg.ProduceRequest)
	p := &pendingProduce{
		correlationID: req.correlationID,
		began:         req.began,
		wantsResponse: body.Acks != 0,
		resp:          body.ResponseKind().(*kmsg.ProduceResponse),
	}
	p.deadline, p.cancel = context.WithTimeout(ctx, min(max(milliseconds(body.TimeoutMillis), minRequestTimeout), maxWait))
	p.enqueue(&c.handler, body)
	c.frame.release()
	p.reserved, req.reserved = req.reserved, reservation{}

	// Closing is the only way to tell a client that waits for no response. It
	// also keeps the batches already on the wire from overtaking a retry, which
	// sequence numbers cannot do for a producer's first batch.
	closing := p.turnedAway
	if !p.wantsResponse {
		closing, p.failure = p.failure, nil
	}
	c.pipeline.push(p)
	if closing != nil {
		return fmt.Errorf("produce failed: %w", closing)
	}
	return nil
}

func (p *pendingProduce) enqueue(h *handler, req *kmsg.ProduceRequest) {
	partitions := 0
	for i := range req.Topics {
		partitions += len(req.Topics[i].Partitions)
	}
	p.appends = make([]pendingAppend, 0, partitions)
	if p.producer, p.transactional = txnProducerOf(req); p.producer.AddsImplicitly && partitions > 1 {
		p.notAdded = p.addToTxn(h, req)
	}
	if partitions > 1 {
		p.prefetchProducers(h, req)
	}
	p.resp.Topics = make([]kmsg.ProduceResponseTopic, len(req.Topics))
	for i := range req.Topics {
		p.enqueueTopic(h, req, &req.Topics[i], &p.resp.Topics[i])
	}
}

// produceRef names a topic in the way of the request's version.
func produceRef(version int16, topic *kmsg.ProduceRequestTopic) topicRef {
	if version >= firstProduceWithTopicIDs {
		return topicRef{id: topic.TopicID}
	}
	return topicRef{name: topic.Topic, named: true}
}

func (p *pendingProduce) findTopic(h *handler, req *kmsg.ProduceRequest, ref topicRef) namedTopic {
	if p.transactional {
		if err := p.producer.Authorize(p.deadline); err != nil {
			return namedTopic{err: err}
		}
	}
	topic := h.topicByRef(p.deadline, ref).needing(p.deadline, access.Append).writable()
	if topic.err == nil && (req.Acks < -1 || req.Acks > 1) {
		topic.err = kerr.InvalidRequiredAcks
	}
	return topic
}

// prefetchProducers lets partitions that are new to this node wait for the bucket together.
func (p *pendingProduce) prefetchProducers(h *handler, req *kmsg.ProduceRequest) {
	for i := range req.Topics {
		from := &req.Topics[i]
		topic := p.findTopic(h, req, produceRef(req.Version, from))
		for j := 0; j < len(from.Partitions) && topic.err == nil; j++ {
			if b := onlyBatch(from.Partitions[j].Records); b == nil || b.ProducerID() < 0 {
				continue
			}
			if partition, err := h.broker.Partition(topic.topic, from.Partitions[j].Partition); err == nil {
				partition.PrefetchProducers()
			}
		}
	}
}

// addToTxn adds a request's partitions to its transaction in one metadata write,
// where each append would make one of its own.
func (p *pendingProduce) addToTxn(h *handler, req *kmsg.ProduceRequest) error {
	var partitions []broker.Partition
	for i := range req.Topics {
		from := &req.Topics[i]
		topic := p.findTopic(h, req, produceRef(req.Version, from))
		for j := range from.Partitions {
			if b := onlyBatch(from.Partitions[j].Records); b == nil || !b.IsTransactional() {
				continue
			}
			if partition, err := h.ownPartition(p.deadline, topic, from.Partitions[j].Partition, noEpoch); err == nil {
				partitions = append(partitions, partition)
			}
		}
	}
	return h.broker.AddToTxn(p.deadline, p.producer, partitions...)
}

func (p *pendingProduce) enqueueTopic(h *handler, req *kmsg.ProduceRequest, from *kmsg.ProduceRequestTopic, to *kmsg.ProduceResponseTopic) {
	ref := produceRef(req.Version, from)
	topic := p.findTopic(h, req, ref)
	to.Default()
	to.Topic, to.TopicID = from.Topic, from.TopicID
	to.Partitions = make([]kmsg.ProduceResponseTopicPartition, len(from.Partitions))
	verdicts := p.checkAhead(h, topic, from.Partitions)
	for i := range from.Partitions {
		asked, pending := &from.Partitions[i], pendingAppend{result: &to.Partitions[i]}
		var verdict *broker.Checked
		if verdicts != nil {
			verdict = verdicts[i]
		}
		pending.result.Default()
		pending.result.Partition = asked.Partition
		target := partitionRef{ref, asked.Partition}
		if err := p.append(h, topic, target, asked.Records, verdict, &pending); err != nil {
			p.refuse(h, target, onlyBatch(asked.Records), &pending, err)
			continue
		}
		p.appends = append(p.appends, pending)
	}
}

// checkAhead checks a topic's batches on all cores if it has a schema, which one
// connection's goroutine could not keep up with. A batch that it leaves out gets nil.
func (p *pendingProduce) checkAhead(h *handler, topic namedTopic, asked []kmsg.ProduceRequestTopicPartition) []*broker.Checked {
	if len(asked) < 2 || p.turnedAway != nil || topic.err != nil || !topic.topic.Config.Binding().Validate {
		return nil
	}
	return mapAtMost(runtime.GOMAXPROCS(0), asked, func(from kmsg.ProduceRequestTopicPartition) *broker.Checked {
		partition, err := h.broker.Partition(topic.topic, from.Partition)
		if err != nil {
			return nil
		}
		return new(partition.Check(p.deadline, from.Records))
	})
}

func (p *pendingProduce) append(h *handler, topic namedTopic, ref partitionRef, records []byte, verdict *broker.Checked, into *pendingAppend) (err error) {
	if p.turnedAway != nil {
		return p.turnedAway
	}
	if into.partition, err = h.ownPartition(p.deadline, topic, ref.index, noEpoch); err != nil {
		return err
	}
	if only := onlyBatch(records); only != nil {
		if only.IsTransactional() && p.notAdded != nil {
			return p.notAdded
		}
		if err := cmp.Or(p.checkHeader(only), h.refusedStarts.admit(ref, only)); err != nil {
			return err
		}
	}
	if verdict == nil {
		verdict = new(into.partition.Check(p.deadline, records))
	}
	if p.transactional {
		into.ack, err = into.partition.AppendFrom(p.deadline, p.producer, *verdict)
	} else {
		into.ack, err = into.partition.Append(p.deadline, *verdict)
	}
	return err
}

// checkHeader has the rules that belong to the protocol, not to what is stored.
func (p *pendingProduce) checkHeader(b batch.Batch) error {
	switch {
	case p.resp.Version < firstProduceWithZstd && b.Codec() == batch.Zstd:
		return kerr.UnsupportedCompressionType
	case b.BaseOffset() != 0:
		return fmt.Errorf("%w: its base offset is %d, and a producer must send 0", batch.ErrInvalid, b.BaseOffset())
	default:
		return nil
	}
}

// onlyBatch returns nil for records that are not one batch, which the broker will refuse.
func onlyBatch(records []byte) batch.Batch {
	only, rest, err := batch.Next(records)
	if err != nil || len(rest) > 0 {
		return nil
	}
	return only
}

// settled reports whether await would return at once.
func (p *pendingProduce) settled() bool {
	for i := range p.appends {
		select {
		case <-p.appends[i].ack.Done():
		default:
			return false
		}
	}
	return true
}

// await completes the response.
func (p *pendingProduce) await(h *handler) {
	for i := range p.appends {
		ack, result := &p.appends[i].ack, p.appends[i].result
		if err := ack.Wait(p.deadline); err != nil {
			p.fail(h, &p.appends[i], err)
			continue
		}
		result.BaseOffset, result.LogAppendTime, result.LogStartOffset = ack.BaseOffset, ack.AppendTime, ack.StartOffset
	}
	for _, node := range p.hints.endpoints {
		p.resp.Brokers = append(p.resp.Brokers, kmsg.ProduceResponseBroker{NodeID: node.ID, Host: node.Host, Port: node.Port})
	}
}

func (p *pendingProduce) release() {
	p.cancel()
	p.reserved.release()
}
