package httpview

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/picokafka/picokafka/groups"
)

const consumerProtocolType = "consumer"

// groupView has a null lag, and says why, if the end of a partition is not known.
type groupView struct {
	Group             string `json:"group"`
	State             string `json:"state"`
	Type              string `json:"type"`
	ProtocolType      string `json:"protocolType"`
	Protocol          string `json:"protocol"`
	CoordinatorNodeID int32  `json:"coordinatorNodeId"`
	MemberCount       int    `json:"memberCount"`
	PartitionCount    int    `json:"partitionCount"`
	Lag               *int64 `json:"lag"`
	Unavailable       string `json:"unavailable,omitempty"`
}

// coordinate returns an awayError unless this node coordinates the group.
func (a *admin) coordinate(group string) error {
	return a.router.checkOwner(a.broker.GroupPartition(groups.PartitionOf(group)), partitionRef{})
}

// atCoordinator runs handle on the node that coordinates the group in the path.
func (a *admin) atCoordinator(handle func(ctx context.Context, c call, group string) error) func(call) error {
	return a.current(a.router.routed(func(c call) error {
		group := c.param("group")
		if err := a.coordinate(group); err != nil {
			return err
		}
		ctx, cancel := c.withTimeout()
		defer cancel()
		return handle(ctx, c, group)
	}))
}

// membership is what a group of either type says of itself.
type membership struct {
	kind                          groups.Type
	state, protocolType, protocol string
	members                       []memberView
}

func (a *admin) existingGroup(ctx context.Context, group string) (membership, error) {
	d, err := a.groups.Describe(ctx, group)
	if err != nil {
		return membership{}, err
	}
	if d.State == groups.Dead {
		return a.consumerGroup(ctx, group)
	}
	found := membership{kind: groups.ClassicType, state: d.State.String(), protocolType: d.ProtocolType, protocol: d.Protocol}
	for _, m := range d.Members {
		view := memberView{MemberID: m.ID, InstanceID: orNull(m.InstanceID), ClientID: m.ClientID, ClientHost: m.ClientHost}
		if d.ProtocolType == consumerProtocolType && len(m.Assignment) > 0 {
			view.Assignment = byTopic(groups.AssignedPartitions(m.Assignment))
		}
		found.members = append(found.members, view)
	}
	return found, nil
}

func (a *admin) consumerGroup(ctx context.Context, group string) (membership, error) {
	d, err := a.groups.DescribeConsumers(ctx, group)
	if errors.Is(err, groups.ErrNoGroup) {
		err = fmt.Errorf("%w: %.300q", groups.ErrNoGroup, group)
	}
	found := membership{kind: groups.ConsumerType, state: string(d.State), protocolType: consumerProtocolType, protocol: d.Assignor}
	for _, m := range d.Members {
		found.members = append(found.members, memberView{m.ID, orNull(m.InstanceID), m.ClientID, m.ClientHost, byTopic(m.Assigned)})
	}
	return found, err
}

func (a *admin) viewGroup(ctx context.Context, owners *survey, group string) (groupView, error) {
	d, err := a.existingGroup(ctx, group)
	if err != nil {
		return groupView{}, err
	}
	committed, err := a.groups.AllOffsets(ctx, group)
	if err != nil {
		return groupView{}, err
	}
	view := groupView{
		Group: group, State: d.state, Type: string(d.kind), ProtocolType: d.protocolType, Protocol: d.protocol,
		CoordinatorNodeID: a.broker.NodeID(), MemberCount: len(d.members), PartitionCount: len(committed), Lag: new(int64),
	}
	for some := range slices.Chunk(committed, surveyPartitions) {
		for _, offset := range a.viewOffsets(ctx, owners, some) {
			if offset.Unavailable != "" {
				view.Lag, view.Unavailable = nil, offset.Unavailable
				return view, nil
			}
			if offset.Lag != nil {
				*view.Lag += *offset.Lag
			}
		}
	}
	return view, nil
}

func (a *admin) describeGroup(ctx context.Context, c call, group string) error {
	view, err := a.viewGroup(ctx, a.router.newSurvey(), group)
	if err != nil {
		return err
	}
	return c.JSON(http.StatusOK, view)
}

func (a *admin) deleteGroup(ctx context.Context, c call, group string) error {
	if err := a.groups.Delete(ctx, group)[0]; err != nil {
		return err
	}
	return c.NoContent(http.StatusNoContent)
}

type memberView struct {
	MemberID   string  `json:"memberId"`
	InstanceID *string `json:"instanceId"`
	ClientID   string  `json:"clientId"`
	ClientHost string  `json:"clientHost"`
	// Assignment is null while a classic group rebalances, or if it is not one of consumers.
	Assignment map[string][]int32 `json:"assignment"`
}

func (a *admin) listMembers(ctx context.Context, c call, group string) error {
	limit, err := c.pageLimit(defaultPageLimit)
	if err != nil {
		return err
	}
	d, err := a.existingGroup(ctx, group)
	if err != nil {
		return err
	}
	members := slices.DeleteFunc(d.members, func(m memberView) bool { return m.MemberID <= c.query.Get("cursor") })
	slices.SortFunc(members, func(a, b memberView) int { return cmp.Compare(a.MemberID, b.MemberID) })
	return c.JSON(http.StatusOK, pageOf(members, limit, func(m memberView) string { return m.MemberID }))
}

func byTopic(shares []groups.TopicShare) map[string][]int32 {
	partitions := map[string][]int32{}
	for _, share := range shares {
		partitions[share.Topic] = append(partitions[share.Topic], share.Partitions...)
	}
	return partitions
}
