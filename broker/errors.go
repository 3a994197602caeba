package broker

import (
	"errors"

	"github.com/picokafka/picokafka/broker/state"
	"github.com/picokafka/picokafka/storage/catalog"
)

// Besides these, calls return the errors of storage, batch and topicconfig.
var (
	// ErrNoTopic means that no topic has the name, path or id.
	ErrNoTopic = state.ErrNoTopic
	// ErrNoPartition means that the topic has no such partition.
	ErrNoPartition = errors.New("no such partition")
	// ErrTopicExists means that a name or path is taken.
	ErrTopicExists = state.ErrTopicExists
	// ErrInvalidName refuses a topic name, a path or a content type.
	ErrInvalidName = errors.New("invalid name")
	// ErrInvalidPartitions refuses a number of partitions.
	ErrInvalidPartitions = state.ErrInvalidPartitions
	// ErrKeysSpanPartitions refuses records that cannot be one batch.
	ErrKeysSpanPartitions = errors.New("the keys belong to different partitions")
	// ErrKeepsRecords refuses to trim a topic whose cleanup.policy lacks delete.
	ErrKeepsRecords = errors.New("the topic's cleanup.policy does not allow deleting records")
	// ErrNoNode means that the cluster has no node with the id.
	ErrNoNode = state.ErrNoNode
	// ErrNodeDown refuses a transfer to a node that is dead, silent, starting or leaving.
	ErrNodeDown = catalog.ErrNotOpen
	// ErrNodeInUse refuses to remove a node that is running, or may hold the only copy of records.
	ErrNodeInUse = state.ErrNodeInUse
	// ErrInvalidSlots refuses a weight outside 0 to MaxSlots.
	ErrInvalidSlots = errors.New("invalid number of slots")
	// ErrTransactional refuses a batch that is part of a transaction, and comes with no transactional id.
	ErrTransactional = errors.New("a transactional batch needs a transactional id")
)
