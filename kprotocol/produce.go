package kprotocol

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/batch"
)

const (
	firstProduceWithStorageError = 4
	firstProduceWithZstd         = 7
)

// pendingProduce is a request whose batches are enqueued. It refers to none of
// their bytes.
type pendingProduce struct {
	correlationID int32
	wantsResponse bool
	resp          *kmsg.ProduceResponse
	appends       []pendingAppend
	reserved      reservation
	deadline      context.Context
	cancel        context.CancelFunc

	// failure is the first error of any partition.
	failure error
	// turnedAway is the first error that its client will retry.
	turnedAway error
}

type pendingAppend struct {
	ack    storage.Ack
	result *kmsg.ProduceResponseTopicPartition
}

// serveProduce (key 0) enqueues the batches and leaves the answer to the
// pipeline. acks=1 waits for durability just as acks=all does.
func serveProduce(ctx context.Context, c *conn, req *request) error {
	body := req.body.(*kmsg.ProduceRequest)
	p := &pendingProduce{
		correlationID: req.correlationID,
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
	p.resp.Topics = make([]kmsg.ProduceResponseTopic, len(req.Topics))
	for i := range req.Topics {
		p.enqueueTopic(h, req, &req.Topics[i], &p.resp.Topics[i])
	}
}

func (p *pendingProduce) enqueueTopic(h *handler, req *kmsg.ProduceRequest, from *kmsg.ProduceRequestTopic, to *kmsg.ProduceResponseTopic) {
	topic := h.topicByName(p.deadline, from.Topic)
	if topic.err == nil && (req.Acks < -1 || req.Acks > 1) {
		topic.err = kerr.InvalidRequiredAcks
	}
	to.Default()
	to.Topic = from.Topic
	to.Partitions = make([]kmsg.ProduceResponseTopicPartition, len(from.Partitions))
	for i := range from.Partitions {
		result := &to.Partitions[i]
		result.Default()
		result.Partition = from.Partitions[i].Partition
		ack, err := p.append(h, topic, &from.Partitions[i])
		if err != nil {
			p.fail(h, result, err)
			continue
		}
		p.appends = append(p.appends, pendingAppend{ack, result})
	}
}

func (p *pendingProduce) append(h *handler, topic namedTopic, from *kmsg.ProduceRequestTopicPartition) (storage.Ack, error) {
	if p.turnedAway != nil {
		return storage.Ack{}, p.turnedAway
	}
	partition, err := h.partition(topic, from.Partition, noEpoch)
	if err == nil && p.resp.Version < firstProduceWithZstd && isZstd(from.Records) {
		err = kerr.UnsupportedCompressionType
	}
	var ack storage.Ack
	if err == nil {
		ack, err = partition.Append(p.deadline, from.Records)
	}
	if errors.Is(err, storage.ErrUnavailable) || errors.Is(err, storage.ErrUnknownOutcome) || isDamage(err) {
		p.turnedAway = err
	}
	return ack, err
}

func isZstd(records []byte) bool {
	first, _, err := batch.Next(records)
	return err == nil && first.Codec() == batch.Zstd
}

func (p *pendingProduce) fail(h *handler, result *kmsg.ProduceResponseTopicPartition, err error) {
	if p.failure == nil {
		p.failure = err
	}
	result.BaseOffset = -1
	result.ErrorCode = h.codeOr(storageErrorSince(firstProduceWithStorageError, p.resp.Version), err)
	result.ErrorMessage = errorMessage(err)
	if fault, ok := errors.AsType[*batch.RecordError](err); ok {
		record := kmsg.NewProduceResponseTopicPartitionErrorRecord()
		record.RelativeOffset, record.ErrorMessage = int32(fault.Index), result.ErrorMessage
		result.ErrorRecords = append(result.ErrorRecords, record)
	}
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
			p.fail(h, result, err)
			continue
		}
		result.BaseOffset, result.LogAppendTime, result.LogStartOffset = ack.BaseOffset, ack.AppendTime, ack.StartOffset
	}
}

func (p *pendingProduce) release() {
	p.cancel()
	p.reserved.release()
}
