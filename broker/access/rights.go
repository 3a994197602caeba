package access

import (
	"fmt"
	"slices"
	"strings"
)

// Ops is a set of operations. The bits are stored, so a new one goes last.
type Ops uint32

// The operations, in the order of opNames.
const (
	Read Ops = 1 << iota
	Head
	List
	Create
	Append
	Trim
	Close
	Delete
	ListTokens
	IssueToken
	RevokeToken
	ClusterRead
	NodeRead
	StreamInspect
	TransferStream
	UpdateNodeSlots
)

// What each flag of a scope's groups stands for.
const (
	StreamReads  = Read | Head | List
	StreamWrites = Create | Append | Trim | Close | Delete
	TokenReads   = ListTokens
	TokenWrites  = IssueToken | RevokeToken
	AdminReads   = ClusterRead | NodeRead | StreamInspect
	AdminWrites  = TransferStream | UpdateNodeSlots

	streamOps = StreamReads | StreamWrites
	allOps    = streamOps | TokenReads | TokenWrites | AdminReads | AdminWrites
)

var opNames = []string{
	"read", "head", "list", "create", "append", "trim", "close", "delete", "list_tokens", "issue_token", "revoke_token",
	"cluster_read", "node_read", "stream_inspect", "transfer_stream", "update_node_slots",
}

func (o Ops) String() string { return strings.Join(namesOf(o, opNames), ", ") }

// Audiences is a set of the ways in which a token can be used. The bits are stored.
type Audiences uint32

// The audiences, in the order of audienceNames.
const (
	Pico Audiences = 1 << iota
	DurableStreams
	Admin
	Kafka

	AnyAudience = Pico | DurableStreams | Admin | Kafka
)

var audienceNames = []string{"pico", "durable_streams", "admin", "kafka"}

func (a Audiences) String() string { return strings.Join(namesOf(a, audienceNames), ", ") }

func namesOf[Set ~uint32](set Set, names []string) []string {
	members := []string{}
	for bit, name := range names {
		if set&(1<<bit) != 0 {
			members = append(members, name)
		}
	}
	return members
}

func setOf[Set ~uint32](kind string, members, names []string) (set Set, err error) {
	for _, name := range members {
		bit := slices.Index(names, name)
		if bit < 0 {
			return 0, fmt.Errorf("%w: unknown %s %.40q; choose from %s", ErrInvalid, kind, name, strings.Join(names, ", "))
		}
		set |= 1 << bit
	}
	return set, nil
}
