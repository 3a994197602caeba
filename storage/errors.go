package storage

import (
	"errors"

	"github.com/picokafka/picokafka/storage/internal/producers"
)

// Damaged data is reported with codec.ErrCorrupt, and the name of its file.
var (
	// ErrNoStream means that the stream has been deleted.
	ErrNoStream = errors.New("no such stream")
	// ErrNotOwner means that another node writes the stream.
	ErrNotOwner = errors.New("another node owns the stream")
	// ErrOutOfRange refuses a read below a stream's start or beyond its end.
	ErrOutOfRange = errors.New("offset out of range")
	// ErrOutOfOrder refuses a batch that does not follow its producer's last.
	ErrOutOfOrder = producers.ErrOutOfOrder
	// ErrProducerFenced refuses a batch from an older epoch of its producer.
	ErrProducerFenced = producers.ErrFenced
	// ErrInTransaction refuses a plain batch from a producer whose transaction is open.
	ErrInTransaction = producers.ErrInTransaction
	// ErrTooManyOpen refuses a batch that would open one transaction too many in its stream.
	ErrTooManyOpen = producers.ErrTooManyOpen
	// ErrUnknownOutcome means that a write may or may not have been stored.
	ErrUnknownOutcome = errors.New("the write may or may not have been stored")
	// ErrUnavailable means that nothing was done, and that a retry may succeed.
	ErrUnavailable = errors.New("storage is unavailable")

	errClosed = errors.New("the node is stopping")
)
