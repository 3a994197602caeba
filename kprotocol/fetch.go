package kprotocol

import (
	"context"
	"errors"
	"iter"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/storage"
)

const (
	firstFetchWithStorageError = 6
	firstFetchWithTopicIDs     = 13
	firstFetchWithLeaderHints  = 16

	// maxPooledFetchItems keeps the state of an unusually wide fetch out of the pool.
	maxPooledFetchItems = 4096
)

// fetch is the state of one Fetch request.
type fetch struct {
	req       *kmsg.FetchRequest
	errorCode int16
	sessionID int32
	// partitions are those to read, and in the end those to answer for.
	partitions []fetchPartition
	places     map[partitionRef]int // For takeAsked, and otherwise empty.
	unasked    reservation          // Covers the partitions that a session adds to the request's.
	records    storage.Records
	reserved   reservation // Covers records.
	hints      leaderHints
	encoder    fetchEncoder
}

// fetchPosition is what a client asks of one partition.
type fetchPosition struct {
	partitionRef
	offset   int64
	maxBytes int
	epoch    int32
}

type fetchPartition struct {
	broker.Partition
	fetchPosition

	errorCode int16
	hint      leader
	bounds    storage.Bounds
	// The partition's records are records.Slices[firstSlice:endSlice].
	firstSlice, endSlice int
	bytes                int
	// Its aborted transactions are records.Aborted[firstAborted:endAborted].
	firstAborted, endAborted int
}

var fetches = sync.Pool{New: func() any { return &fetch{places: map[partitionRef]int{}} }}

// serveFetch (key 1). The end of ctx ends only the wait for records, not their reading.
func serveFetch(ctx context.Context, c *conn, req *request) error {
	f := fetches.Get().(*fetch)
	defer f.recycle()
	f.req = req.body.(*kmsg.FetchRequest)
	switch session, err := c.server.sessions.begin(f.req, ownerOf(c.principal)); {
	case err != nil:
		f.errorCode = c.handler.code(err)
	case session != nil:
		f.collectInSession(ctx, c, session)
	default:
		f.collect(ctx, c)
	}
	// What woke the wait may have been written after the token was revoked.
	if err := c.checkLogin(); err != nil {
		return err
	}
	for i := range f.partitions {
		p := &f.partitions[i]
		if p.hint = noLeader; f.req.Version >= firstFetchWithLeaderHints {
			p.hint = f.hints.add(c.handler.broker, p.Partition, p.errorCode)
		}
	}
	return c.socket.writeHolding(f.encoder.encode(req.correlationID, f), f.reserved)
}

// fetchRef names a topic in the way of the request's version.
func fetchRef(version int16, name string, id [16]byte) topicRef {
	if version >= firstFetchWithTopicIDs {
		return topicRef{id: id}
	}
	return topicRef{name: name, named: true}
}

// askedPositions yields the partitions that a request names, in its order.
func askedPositions(req *kmsg.FetchRequest) iter.Seq[fetchPosition] {
	return func(yield func(fetchPosition) bool) {
		for i := range req.Topics {
			from := &req.Topics[i]
			topic := fetchRef(req.Version, from.Topic, from.TopicID)
			for j := range from.Partitions {
				asked := &from.Partitions[j]
				ref := partitionRef{topic, asked.Partition}
				if !yield(fetchPosition{ref, asked.FetchOffset, max(0, int(asked.PartitionMaxBytes)), max(noEpoch, asked.CurrentLeaderEpoch)}) {
					return
				}
			}
		}
	}
}

// resolve finds the partitions.
func (f *fetch) resolve(c *conn) {
	if len(f.partitions) == 0 {
		return
	}
	ctx, cancel := c.requestContext()
	defer cancel()
	h := &c.handler
	var topic namedTopic
	for i := range f.partitions {
		p := &f.partitions[i]
		if i == 0 || p.topic != f.partitions[i-1].topic {
			topic = h.topicByRef(ctx, p.topic).needing(ctx, access.Read)
		}
		var err error
		p.Partition, err = h.ownPartition(ctx, topic, p.index, p.epoch)
		p.errorCode = f.code(h, err)
	}
}

func (f *fetch) code(h *handler, err error) int16 {
	switch {
	case f.req.Version >= firstFetchWithTopicIDs && isGone(err):
		err = kerr.UnknownTopicID
	case errors.Is(err, context.DeadlineExceeded):
		err = storage.ErrUnavailable // Consumers do not retry REQUEST_TIMED_OUT here.
	}
	return h.codeOr(storageErrorSince(firstFetchWithStorageError, f.req.Version), err)
}

// collect serves a request that has no session.
func (f *fetch) collect(ctx context.Context, c *conn) {
	f.takeAsked()
	f.resolve(c)
	if f.read(c) || f.req.MaxWaitMillis <= 0 || len(f.partitions) == 0 {
		return
	}
	watched := make([]broker.Partition, len(f.partitions))
	for i := range f.partitions {
		watched[i] = f.partitions[i].Partition
	}
	watcher := c.handler.broker.Watch(watched...)
	defer watcher.Close()
	if !f.read(c) {
		f.await(ctx, watcher.C, nil, func() bool { return f.read(c) })
	}
}

// await reads at each wake until there is enough to answer with, and once more
// when the wait is over or stop is closed. It holds no records while it waits.
func (f *fetch) await(ctx context.Context, wake, stop <-chan struct{}, read func() (enough bool)) {
	timer := time.NewTimer(min(milliseconds(f.req.MaxWaitMillis), maxWait))
	defer timer.Stop()
	for {
		f.release()
		select {
		case <-wake:
			if read() {
				return
			}
			continue
		case <-timer.C:
		case <-stop:
		case <-ctx.Done():
		}
		read()
		return
	}
}

// takeAsked fills f.partitions from the request. As in Kafka, a partition that is
// named twice is read once, and its last mention counts.
func (f *fetch) takeAsked() {
	for position := range askedPositions(f.req) {
		if i, repeated := f.places[position.partitionRef]; repeated {
			f.partitions[i].fetchPosition = position
			continue
		}
		f.places[position.partitionRef] = len(f.partitions)
		f.partitions = append(f.partitions, fetchPartition{fetchPosition: position})
	}
	// Unlike clear, this takes no longer for a map that once was large.
	for i := range f.partitions {
		delete(f.places, f.partitions[i].partitionRef)
	}
}

func (f *fetch) recycle() {
	f.release()
	f.unasked.release()
	if max(cap(f.partitions), cap(f.records.Slices), cap(f.records.Aborted)) > maxPooledFetchItems {
		return
	}
	clear(f.partitions)
	f.req, f.errorCode, f.sessionID, f.partitions, f.hints = nil, 0, 0, f.partitions[:0], leaderHints{}
	f.encoder.reset()
	fetches.Put(f)
}
