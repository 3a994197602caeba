package httpview

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/groups"
)

const (
	// groupsPath is where a node lists the groups that it coordinates.
	groupsPath = "/_sys/groups"
	// groupsTimeout leaves that node time to give up on the owners that it asks.
	groupsTimeout = 3 * surveyTimeout
	// groupsAtOnce are looked at side by side, so that they share their waits for the database.
	groupsAtOnce = 16

	consumerProtocolType = "consumer"
)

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

type groupsQuestion struct {
	Prefix string `json:"prefix"`
	After  string `json:"after"`
	Limit  int    `json:"limit"`
}

// localGroups returns the first groups that this node coordinates.
func (a *admin) localGroups(ctx context.Context, question groupsQuestion) ([]groupView, error) {
	summaries, err := a.groups.List(ctx)
	if err != nil {
		return nil, err
	}
	rest := slices.DeleteFunc(summaries, func(g groups.Summary) bool {
		return question.After != "" && g.ID <= question.After || !strings.HasPrefix(g.ID, question.Prefix)
	})
	views, owners := []groupView{}, a.router.newSurvey()
	for len(rest) > 0 && len(views) < question.Limit {
		count := min(len(rest), question.Limit-len(views), groupsAtOnce)
		some, errs := make([]groupView, count), make([]error, count)
		var viewing sync.WaitGroup
		for i, g := range rest[:count] {
			viewing.Go(func() { some[i], errs[i] = a.viewGroup(ctx, owners, g.ID) })
		}
		viewing.Wait()
		for i, err := range errs {
			if err == nil {
				views = append(views, some[i])
			} else if !errors.Is(err, groups.ErrNoGroup) {
				return nil, err
			}
		}
		rest = rest[count:]
	}
	return views, nil
}

func (a *admin) answerGroups(c call) error {
	question, err := readJSON[groupsQuestion](a, c)
	if err != nil {
		return err
	}
	question.Limit = min(question.Limit, maxPageLimit+1)
	ctx, cancel := c.withTimeout()
	defer cancel()
	views, err := a.localGroups(ctx, question)
	if err != nil {
		return err
	}
	return c.JSON(http.StatusOK, views)
}

// groupListing lacks the groups of the nodes in Unavailable.
type groupListing struct {
	listing[groupView]
	Unavailable []unaskedNode `json:"unavailable"`
}

type unaskedNode struct {
	NodeID int32  `json:"nodeId"`
	Error  string `json:"error"`
}

func (a *admin) listGroups(c call) error {
	limit, err := c.pageLimit(defaultPageLimit)
	if err != nil {
		return err
	}
	question := groupsQuestion{Prefix: c.query.Get("prefix"), After: c.query.Get("cursor"), Limit: limit + 1}
	for range maxAttempts {
		before := a.coordinators()
		views, unasked := a.askCoordinators(c, before, question)
		if err := c.catchUp(a.broker); err != nil {
			return err
		}
		// A group that changed nodes meanwhile could be listed by both, or by neither.
		if a.coordinators() == before {
			return c.JSON(http.StatusOK, groupListing{pageOf(views, limit, func(g groupView) string { return g.Group }), unasked})
		}
	}
	return unavailable("groups are moving between nodes; try again")
}

type coordinators [broker.GroupPartitions]struct{ node, epoch int32 }

func (a *admin) coordinators() (all coordinators) {
	for i := range all {
		all[i].node, all[i].epoch = a.broker.GroupPartition(int32(i)).Leader()
	}
	return all
}

func (a *admin) askCoordinators(c call, all coordinators, question groupsQuestion) (views []groupView, unasked []unaskedNode) {
	distinct := map[int32]bool{}
	for _, owner := range all {
		distinct[owner.node] = true
	}
	nodes := slices.Sorted(maps.Keys(distinct))
	answers, errs := make([][]groupView, len(nodes)), make([]error, len(nodes))
	ctx, cancel := context.WithTimeout(c.Request().Context(), groupsTimeout)
	defer cancel()
	var asking sync.WaitGroup
	for i, node := range nodes {
		asking.Go(func() {
			if node == a.broker.NodeID() {
				answers[i], errs[i] = a.localGroups(ctx, question)
			} else {
				answers[i], errs[i] = ask[[]groupView](ctx, a.router.peers, node, groupsPath, question)
			}
		})
	}
	asking.Wait()
	unasked = []unaskedNode{}
	for i, err := range errs {
		if err != nil {
			unasked = append(unasked, unaskedNode{nodes[i], err.Error()})
		}
	}
	views = slices.Concat(answers...)
	slices.SortFunc(views, func(a, b groupView) int { return cmp.Compare(a.Group, b.Group) })
	return views, unasked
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
