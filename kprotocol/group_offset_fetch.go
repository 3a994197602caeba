package kprotocol

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/groups"
)

// OffsetFetch (key 9). v2 adds an error for the group and null for all topics,
// v5 leader epochs, v7 RequireStable, v8 a list of groups, v9 the member, v10 topic ids.
func (h *handler) offsetFetch(ctx context.Context, req *kmsg.OffsetFetchRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.OffsetFetchResponse)
	f := offsetFetcher{handler: h, version: req.Version, requireStable: req.RequireStable, wholeGroups: asked[string]{}, partitions: asked[groupPartition]{}}
	if req.Version < 8 {
		f.fetchOnlyGroup(ctx, req, resp)
		return resp
	}
	for _, g := range req.Groups {
		if g.Topics == nil && f.wholeGroups.again(g.Group) {
			continue
		}
		group := kmsg.NewOffsetFetchResponseGroup()
		group.Group = g.Group
		if group.Topics, group.ErrorCode = f.fetch(ctx, g.Group, fetchingMember(&g), g.Topics); group.ErrorCode != 0 {
			group.Topics = nil
		}
		resp.Groups = append(resp.Groups, group)
	}
	return resp
}

// offsetFetcher answers one request, in the shape of v8.
type offsetFetcher struct {
	*handler
	version       int16
	requireStable bool
	wholeGroups   asked[string]
	partitions    asked[groupPartition]
}

type groupPartition struct {
	group string
	groups.Partition
}

// fetchingMember returns nil for a tool, or a member that does not name itself.
func fetchingMember(g *kmsg.OffsetFetchRequestGroup) *groups.Caller {
	if g.MemberID == nil && g.MemberEpoch < 0 {
		return nil
	}
	return &groups.Caller{MemberID: emptyIfNull(g.MemberID), Generation: g.MemberEpoch}
}

func (f *offsetFetcher) fetchOnlyGroup(ctx context.Context, req *kmsg.OffsetFetchRequest, resp *kmsg.OffsetFetchResponse) {
	var wanted []kmsg.OffsetFetchRequestGroupTopic
	if req.Topics != nil || req.Version < 2 {
		wanted = make([]kmsg.OffsetFetchRequestGroupTopic, len(req.Topics))
	}
	for i, t := range req.Topics {
		wanted[i] = kmsg.OffsetFetchRequestGroupTopic{Topic: t.Topic, Partitions: t.Partitions}
	}
	topics, code := f.fetch(ctx, req.Group, nil, wanted)
	if resp.ErrorCode = code; code != 0 && req.Version >= 2 {
		return
	}
	for _, t := range topics {
		topic := kmsg.NewOffsetFetchResponseTopic()
		topic.Topic = t.Topic
		for _, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.OffsetFetchResponseTopicPartition(p))
		}
		resp.Topics = append(resp.Topics, topic)
	}
}

// fetch returns the wanted partitions, or all that have an offset if wanted is
// nil. A failure is repeated in each partition, where v0 and v1 look for it.
func (f *offsetFetcher) fetch(ctx context.Context, group string, member *groups.Caller, wanted []kmsg.OffsetFetchRequestGroupTopic) ([]kmsg.OffsetFetchResponseGroupTopic, int16) {
	req := groups.FetchRequest{All: wanted == nil, Member: member, RequireStable: f.requireStable}
	for _, t := range wanted {
		for _, index := range t.Partitions {
			req.Partitions = append(req.Partitions, groups.WantedOffset{TopicPartition: groups.TopicPartition{Topic: t.Topic, Partition: index}, TopicID: t.TopicID})
		}
	}
	offsets, err := f.groups.Fetch(ctx, group, req)
	if req.All {
		return f.gather(offsets), f.groupCode(err)
	}
	topics := make([]kmsg.OffsetFetchResponseGroupTopic, len(wanted))
	for i, t := range wanted {
		topics[i] = kmsg.NewOffsetFetchResponseGroupTopic()
		topics[i].Topic, topics[i].TopicID = t.Topic, t.TopicID
		for _, index := range t.Partitions {
			o := groups.CommittedOffset{Position: groups.Position{Offset: -1, LeaderEpoch: -1}, Err: err}
			if err == nil {
				o, offsets = offsets[0], offsets[1:]
			}
			if o.Metadata == "" || !f.partitions.again(groupPartition{group, groups.Partition{TopicID: o.TopicID, Index: index}}) {
				topics[i].Partitions = append(topics[i].Partitions, f.fetchedOffset(index, &o))
			}
		}
	}
	return topics, f.groupCode(err)
}

func (f *offsetFetcher) gather(sorted []groups.CommittedOffset) (topics []kmsg.OffsetFetchResponseGroupTopic) {
	for i, o := range sorted {
		if i == 0 || o.Topic != sorted[i-1].Topic {
			topics = append(topics, kmsg.NewOffsetFetchResponseGroupTopic())
		}
		topic := &topics[len(topics)-1]
		topic.Topic, topic.TopicID, topic.Partitions = o.Topic, o.TopicID, append(topic.Partitions, f.fetchedOffset(o.Partition, &o))
	}
	return topics
}

func (f *offsetFetcher) fetchedOffset(index int32, o *groups.CommittedOffset) kmsg.OffsetFetchResponseGroupTopicPartition {
	p := kmsg.NewOffsetFetchResponseGroupTopicPartition()
	p.Partition, p.Offset, p.LeaderEpoch, p.Metadata = index, o.Offset, o.LeaderEpoch, new(o.Metadata)
	// A partition that does not exist simply has no offset, unless an id named it.
	if err := byTopicID(f.version >= 10, o.Err); !errors.Is(err, broker.ErrNoTopic) && !errors.Is(err, broker.ErrNoPartition) {
		p.ErrorCode = f.groupCode(err)
	}
	return p
}
