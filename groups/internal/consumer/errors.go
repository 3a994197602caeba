package consumer

import "errors"

// The refusals that the classic protocol does not have.
var (
	ErrInvalidRequest     = errors.New("invalid heartbeat")
	ErrFencedEpoch        = errors.New("the member must give up its partitions and join again")
	ErrStaleEpoch         = errors.New("the member's epoch is out of date")
	ErrUnreleasedInstance = errors.New("another member still holds this instance id")
	ErrUnknownAssignor    = errors.New("no such assignor")
	ErrInvalidPattern     = errors.New("invalid regular expression")
	ErrCannotUpgrade      = errors.New("the classic group cannot become a consumer group")
	ErrOldCommit          = errors.New("a member of a consumer group must commit with its epoch")
)
