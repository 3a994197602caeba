package classic

import "encoding/binary"

// MemberSummary is a member as leaders and tools see it. Its bytes are shared
// with the group and must not be changed.
type MemberSummary struct {
	ID         string
	InstanceID string
	ClientID   string
	ClientHost string
	Metadata   []byte
	Assignment []byte
}

// Description is a group as tools see it. The protocol and metadata are given
// only while it is Stable. In a rebalance the assignments are the last ones.
type Description struct {
	State        State
	ProtocolType string
	Protocol     string
	Members      []MemberSummary
}

// Describe returns the group as tools see it.
func (g *Group) Describe() Description {
	d := Description{State: g.state, ProtocolType: g.protocolType, Members: g.summaries()}
	if g.state == Stable {
		d.Protocol = g.protocol
	}
	for i, m := range g.roster.members {
		if d.Members[i].Assignment = m.Assignment; g.state == Stable {
			d.Members[i].Metadata = m.metadata(g.protocol)
		}
	}
	return d
}

func (g *Group) summaries() []MemberSummary {
	summaries := make([]MemberSummary, g.Size())
	for i, m := range g.roster.members {
		summaries[i] = MemberSummary{ID: m.ID, InstanceID: m.InstanceID, ClientID: m.ClientID, ClientHost: m.ClientHost}
	}
	return summaries
}

// ConsumerType is the protocol type whose metadata starts with a list of topics.
const ConsumerType = "consumer"

// Subscribed reports, for each of topics, whether a member may be reading it.
// Where metadata cannot be understood, it may be reading any.
func (g *Group) Subscribed(topics []string) map[string]bool {
	subscribed := make(map[string]bool, len(topics))
	for _, topic := range topics {
		subscribed[topic] = false
	}
	mark := func(topic []byte) {
		if marked, asked := subscribed[string(topic)]; asked && !marked {
			subscribed[string(topic)] = true
		}
	}
	for _, m := range g.roster.members {
		for _, p := range m.Protocols {
			if g.protocolType != ConsumerType || !eachTopic(p.Metadata, mark) {
				for topic := range subscribed {
					subscribed[topic] = true
				}
				return subscribed
			}
		}
	}
	return subscribed
}

// eachTopic walks the prefix that all versions of a consumer's metadata share,
// and reports whether it is well formed: version i16 | count i32 | (length i16 | topic)...
func eachTopic(metadata []byte, visit func(topic []byte)) bool {
	if len(metadata) < 6 {
		return false
	}
	count, rest := binary.BigEndian.Uint32(metadata[2:]), metadata[6:]
	for range count {
		if len(rest) < 2 {
			return false
		}
		end := 2 + int(binary.BigEndian.Uint16(rest))
		if len(rest) < end {
			return false
		}
		visit(rest[2:end])
		rest = rest[end:]
	}
	return true
}
