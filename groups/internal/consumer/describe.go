package consumer

import "slices"

// TopicShare is some partitions of one topic.
type TopicShare struct {
	TopicID    [16]byte
	Topic      string
	Partitions []int32
}

// MemberSummary is a member as tools see it.
type MemberSummary struct {
	ID         string
	InstanceID string
	RackID     string
	ClientID   string
	ClientHost string
	Classic    bool // it speaks the classic protocol
	Epoch      int32
	Topics     []string // shared with the group, and not to be changed
	Pattern    string
	Assigned   []TopicShare
	Owned      []TopicShare // Assigned, and what it has yet to release
	Target     []TopicShare
}

// Description is a group as tools see it.
type Description struct {
	State       State
	Epoch       int32
	TargetEpoch int32
	Assignor    string
	Members     []MemberSummary
}

// Describe returns the group as tools see it, without deleted topics.
func (g *Group) Describe(topics Topics) Description {
	d := Description{State: g.State(), Epoch: g.header.Epoch, TargetEpoch: g.header.TargetEpoch, Assignor: g.assignor()}
	for _, m := range g.roster.ordered() {
		owned := slices.Concat(m.Assigned, m.Revoking)
		sortHeld(owned)
		d.Members = append(d.Members, MemberSummary{
			ID: m.ID, InstanceID: m.InstanceID, RackID: m.RackID, ClientID: m.ClientID, ClientHost: m.ClientHost,
			Classic: m.IsClassic(), Epoch: m.Epoch, Topics: m.Topics, Pattern: m.Pattern,
			Assigned: byTopic(topics, partitionsOf(m.Assigned)), Owned: byTopic(topics, partitionsOf(owned)), Target: byTopic(topics, m.Target),
		})
	}
	return d
}

// byTopic names and gathers sorted partitions, without those of deleted topics.
func byTopic(topics Topics, partitions []Partition) []TopicShare {
	var shares []TopicShare
	for _, p := range partitions {
		if last := len(shares) - 1; last >= 0 && shares[last].TopicID == p.TopicID {
			shares[last].Partitions = append(shares[last].Partitions, p.Index)
		} else if topic, ok := topics.ByID(p.TopicID); ok {
			shares = append(shares, TopicShare{TopicID: topic.ID, Topic: topic.Name, Partitions: []int32{p.Index}})
		}
	}
	return shares
}
