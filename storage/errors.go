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
	// ErrClosed refuses an append to a stream that has been closed for good.
	ErrClosed = errors.New("the stream is closed")
	// ErrCloseInTransaction refuses to close a stream that a marker is still to follow in.
	ErrCloseInTransaction = errors.New("a Kafka transaction is open in the stream, which can be closed once it ends")
	// ErrMismatch refuses an append that is only for another offset.
	ErrMismatch = errors.New("the stream's next offset is not the one expected")
	// ErrWriterFenced refuses a request from an older epoch of its writer.
	ErrWriterFenced = producers.ErrWriterFenced
	// ErrWriterGap refuses a request that does not follow its writer's last.
	ErrWriterGap = producers.ErrWriterGap
	// ErrWriterStart refuses a new writer, or a new epoch of one, that does not start at 0.
	ErrWriterStart = producers.ErrWriterStart
	// ErrSequence refuses a note whose sequence does not sort after the stream's last.
	ErrSequence = producers.ErrSequence
	// ErrUnknownOutcome means that a write may or may not have been stored.
	ErrUnknownOutcome = errors.New("the write may or may not have been stored")
	// ErrUnavailable means that nothing was done, and that a retry may succeed.
	ErrUnavailable = errors.New("storage is unavailable")

	errStopping = errors.New("the node is stopping")
)
