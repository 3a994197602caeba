package httpview

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/groups"
)

const (
	// maxScrapedGroups have series of their own, if their ids are fit for a label.
	maxScrapedGroups   = 1000
	maxGroupLabelBytes = 255
	// scrapeGroupsTimeout is well within Prometheus's default of 10 s.
	scrapeGroupsTimeout = 4 * time.Second
	// scrapeStepTimeout leaves time for the other groups after a silent owner, which is waited for once.
	scrapeStepTimeout = 1500 * time.Millisecond
)

// GroupFigures describe the groups that a node coordinates and a scraper may see.
type GroupFigures struct {
	Listed bool // Or else nothing is known.
	Count  int
	Groups []GroupFigure // The first few by id.
}

// GroupFigure describes one group.
type GroupFigure struct {
	ID      string
	Members int
	Lag     *int64 // Nil if the end of a partition is not known.
}

// groupFigures gives what it can find in time.
func (a *admin) groupFigures(ctx context.Context) (f GroupFigures) {
	if a.groups == nil {
		return f
	}
	ctx, cancel := context.WithTimeout(ctx, scrapeGroupsTimeout)
	defer cancel()
	summaries, err := a.groups.List(ctx)
	var ids []string
	for _, g := range summaries {
		if access.From(ctx).CheckGroup(g.ID) != nil {
			continue
		}
		if f.Count++; len(ids) < maxScrapedGroups && len(g.ID) <= maxGroupLabelBytes && utf8.ValidString(g.ID) {
			ids = append(ids, g.ID)
		}
	}
	f.Listed = err == nil
	owners := a.router.newSurvey()
	for some := range slices.Chunk(ids, groupsAtOnce) {
		if ctx.Err() == nil {
			a.measureGroups(ctx, owners, some, &f)
		}
	}
	return f
}

func (a *admin) measureGroups(ctx context.Context, owners *survey, ids []string, into *GroupFigures) {
	ctx, cancel := context.WithTimeout(ctx, scrapeStepTimeout)
	defer cancel()
	views, errs := make([]groupView, len(ids)), make([]error, len(ids))
	var viewing sync.WaitGroup
	for i, id := range ids {
		viewing.Go(func() { views[i], errs[i] = a.viewGroup(ctx, owners, id) })
	}
	viewing.Wait()
	for i, view := range views {
		if errs[i] == nil {
			into.Groups = append(into.Groups, GroupFigure{view.Group, view.MemberCount, view.Lag})
		} else if errors.Is(errs[i], groups.ErrNoGroup) {
			into.Count--
		}
	}
}
