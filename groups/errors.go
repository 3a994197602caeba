package groups

import (
	"errors"

	"github.com/picokafka/picokafka/groups/internal/classic"
	"github.com/picokafka/picokafka/groups/internal/consumer"
)

// Trouble that passes. After ErrUnknownOutcome the change may yet take effect.
var (
	ErrNotCoordinator = errors.New("this node does not coordinate the group")
	ErrLoading        = errors.New("the group's partition is still loading")
	ErrUnavailable    = errors.New("the group coordinator is unavailable")
	ErrUnknownOutcome = errors.New("the change was not confirmed as durable")
	ErrUnstable       = errors.New("a transaction may yet change the offset")
	ErrNoRoom         = classic.ErrNoRoom
	ErrNotSaved       = classic.ErrNotSaved
)

// Refusals of a member's request.
var (
	ErrUnknownMember        = classic.ErrUnknownMember
	ErrIllegalGeneration    = classic.ErrIllegalGeneration
	ErrFencedInstance       = classic.ErrFencedInstance
	ErrRebalancing          = classic.ErrRebalancing
	ErrMemberIDRequired     = classic.ErrMemberIDRequired
	ErrInconsistentProtocol = classic.ErrInconsistentProtocol
	ErrSessionTimeout       = classic.ErrSessionTimeout
	ErrGroupFull            = classic.ErrGroupFull
	ErrTooLarge             = classic.ErrTooLarge

	ErrInvalidHeartbeat   = consumer.ErrInvalidRequest
	ErrFencedEpoch        = consumer.ErrFencedEpoch
	ErrStaleEpoch         = consumer.ErrStaleEpoch
	ErrUnreleasedInstance = consumer.ErrUnreleasedInstance
	ErrUnknownAssignor    = consumer.ErrUnknownAssignor
	ErrInvalidPattern     = consumer.ErrInvalidPattern
	ErrCannotUpgrade      = consumer.ErrCannotUpgrade
	ErrOldCommit          = consumer.ErrOldCommit
)

// Refusals that concern a group or its offsets. An unknown topic or partition
// is broker.ErrNoTopic or broker.ErrNoPartition.
var (
	ErrInvalidGroupID   = errors.New("invalid group id")
	ErrNoGroup          = errors.New("no such group")
	ErrNotEmpty         = errors.New("the group has members")
	ErrSubscribed       = errors.New("a member of the group is subscribed to the topic")
	ErrTooManyGroups    = errors.New("too many groups")
	ErrMetadataTooLarge = errors.New("the offset's metadata is too large")
	ErrCommitTooLarge   = errors.New("no room for the commit")
)

// ErrClosed is what Err returns after Close.
var ErrClosed = errors.New("the group coordinator is closed")
