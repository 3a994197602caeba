package classic

import (
	"fmt"
	"time"
)

// The limits of one group.
const (
	MinSessionTimeout = 6 * time.Second
	MaxSessionTimeout = 30 * time.Minute

	MaxMembers    = 10_000
	MaxPendingIDs = 10_000
	MaxProtocols  = 32
	// MaxNameBytes bounds instance ids, protocol types and protocol names.
	MaxNameBytes = 1024
	// MaxMetadataBytes bounds the metadata of all of one member's protocols.
	MaxMetadataBytes   = 4 << 20
	MaxAssignmentBytes = 4 << 20
	// MaxGroupBytes bounds Bytes, and so the size of a stored Snapshot.
	MaxGroupBytes = 32 << 20
)

// What is charged for the structures around the strings and bytes.
const (
	memberOverhead   = 320
	protocolOverhead = 64
	pendingOverhead  = 96
)

// maxQuotedBytes is how much of a client's text goes into a member id or a cause.
const maxQuotedBytes = 255

// Check refuses a request that is beyond the limits of a member.
func (r *JoinRequest) Check() error {
	if r.SessionTimeout < MinSessionTimeout || r.SessionTimeout > MaxSessionTimeout {
		return fmt.Errorf("%w: %v is not within %v to %v", ErrSessionTimeout, r.SessionTimeout, MinSessionTimeout, MaxSessionTimeout)
	}
	if len(r.Protocols) > MaxProtocols {
		return fmt.Errorf("%w: %d protocols, limit %d", ErrTooLarge, len(r.Protocols), MaxProtocols)
	}
	longestName, metadata := max(len(r.InstanceID), len(r.ProtocolType)), 0
	for _, p := range r.Protocols {
		longestName = max(longestName, len(p.Name))
		metadata += len(p.Metadata)
	}
	if longestName > MaxNameBytes {
		return fmt.Errorf("%w: an instance id or protocol name of %d bytes, limit %d", ErrTooLarge, longestName, MaxNameBytes)
	}
	if metadata > MaxMetadataBytes {
		return fmt.Errorf("%w: %d bytes of metadata, limit %d", ErrTooLarge, metadata, MaxMetadataBytes)
	}
	return nil
}

// checkGrowth decides whether the group may take growth more bytes.
func (g *Group) checkGrowth(call Call, growth int) error {
	switch {
	case growth <= 0:
		return nil
	case g.Bytes()+growth > MaxGroupBytes:
		return fmt.Errorf("%w: its members would take %d bytes, limit %d", ErrGroupFull, g.Bytes()+growth, MaxGroupBytes)
	case growth > call.Room:
		return ErrNoRoom
	}
	return nil
}
