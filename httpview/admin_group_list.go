package httpview

import (
	"cmp"
	"context"
	"errors"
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
)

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
