package kprotocol

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/groups"
)

// groupAPIs are the table rows of the coordinator, group and offset APIs.
var groupAPIs = []api{
	route(0, 6, (*handler).findCoordinator),
	route(0, 9, (*handler).joinGroup).waiting(),
	route(0, 5, (*handler).syncGroup).waiting(),
	route(0, 4, (*handler).heartbeat),
	route(0, 5, (*handler).leaveGroup),
	route(0, 10, (*handler).offsetCommit),
	route(0, 6, (*handler).txnOffsetCommit),
	route(0, 10, (*handler).offsetFetch),
	route(0, 0, (*handler).offsetDelete),
	route(0, 6, (*handler).describeGroups),
	route(0, 5, (*handler).listGroups),
	route(0, 3, (*handler).deleteGroups),
	route(0, 1, (*handler).consumerGroupHeartbeat),
	route(0, 1, (*handler).consumerGroupDescribe),
}

var groupErrorCodes = []struct {
	err  error
	code *kerr.Error
}{
	{groups.ErrUnknownOutcome, kerr.RequestTimedOut},
	{groups.ErrNotCoordinator, kerr.NotCoordinator},
	{groups.ErrLoading, kerr.CoordinatorLoadInProgress},
	{groups.ErrUnavailable, kerr.CoordinatorNotAvailable},
	{groups.ErrNoRoom, kerr.CoordinatorNotAvailable},
	{groups.ErrUnstable, kerr.UnstableOffsetCommit},
	{groups.ErrNotSaved, kerr.CoordinatorNotAvailable},

	{groups.ErrUnknownMember, kerr.UnknownMemberID},
	{groups.ErrIllegalGeneration, kerr.IllegalGeneration},
	{groups.ErrFencedInstance, kerr.FencedInstanceID},
	{groups.ErrRebalancing, kerr.RebalanceInProgress},
	{groups.ErrMemberIDRequired, kerr.MemberIDRequired},
	{groups.ErrInconsistentProtocol, kerr.InconsistentGroupProtocol},
	{groups.ErrSessionTimeout, kerr.InvalidSessionTimeout},
	{groups.ErrGroupFull, kerr.GroupMaxSizeReached},
	{groups.ErrTooLarge, kerr.MessageTooLarge},

	{groups.ErrInvalidHeartbeat, kerr.InvalidRequest},
	{groups.ErrFencedEpoch, kerr.FencedMemberEpoch},
	{groups.ErrStaleEpoch, kerr.StaleMemberEpoch},
	{groups.ErrUnreleasedInstance, kerr.UnreleasedInstanceID},
	{groups.ErrUnknownAssignor, kerr.UnsupportedAssignor},
	{groups.ErrInvalidPattern, kerr.InvalidRegularExpression},
	{groups.ErrCannotUpgrade, kerr.GroupIDNotFound},
	{groups.ErrOldCommit, kerr.UnsupportedVersion},

	{groups.ErrInvalidGroupID, kerr.InvalidGroupID},
	{groups.ErrNoGroup, kerr.GroupIDNotFound},
	{groups.ErrNotEmpty, kerr.NonEmptyGroup},
	{groups.ErrSubscribed, kerr.GroupSubscribedToTopic},
	{groups.ErrTooManyGroups, kerr.PolicyViolation},
	{groups.ErrMetadataTooLarge, kerr.OffsetMetadataTooLarge},
	{groups.ErrCommitTooLarge, kerr.InvalidCommitOffsetSize},
}

// groupCode maps an error to Kafka's code, as the APIs on groups use it.
func (h *handler) groupCode(err error) int16 {
	if err == nil {
		return 0
	}
	for _, row := range groupErrorCodes {
		if errors.Is(err, row.err) {
			return h.observer.told(row.code.Code)
		}
	}
	return h.codeOr(kerr.CoordinatorNotAvailable, err)
}

// byTopicID gives a missing topic its own code in a request that names topics by id.
func byTopicID(hasIDs bool, err error) error {
	if hasIDs && errors.Is(err, broker.ErrNoTopic) {
		return kerr.UnknownTopicID
	}
	return err
}

// emptyIfNull reads a nullable string in which null and "" mean the same.
func emptyIfNull(s *string) string {
	if s == nil {
		return ""
	}
	return *s
}

func nullIfEmpty(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}

// asked remembers what a request has named. What is named again is not answered
// again, or a small request could demand a response of any size.
type asked[K comparable] map[K]struct{}

func (a asked[K]) again(key K) bool {
	_, again := a[key]
	a[key] = struct{}{}
	return again
}
