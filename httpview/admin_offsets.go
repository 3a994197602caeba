package httpview

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/groups"
)

// offsetView has no lag if the end is not known, or if the group has committed -1.
type offsetView struct {
	Topic       string `json:"topic"`
	Partition   int32  `json:"partition"`
	Offset      int64  `json:"offset"`
	StartOffset *int64 `json:"startOffset"`
	EndOffset   *int64 `json:"endOffset"`
	Lag         *int64 `json:"lag"`
	Metadata    string `json:"metadata"`
	Unavailable string `json:"unavailable,omitempty"`
}

func viewOffset(committed groups.CommittedOffset, at position) offsetView {
	view := offsetView{
		Topic: committed.Topic, Partition: committed.Partition, Offset: committed.Offset, Metadata: committed.Metadata,
		StartOffset: at.ifKnown(at.Start), EndOffset: at.ifKnown(at.End), Unavailable: at.Unavailable,
	}
	if committed.Offset >= 0 {
		view.Lag = at.ifKnown(max(at.End-committed.Offset, 0))
	}
	return view
}

// viewOffsets leaves out those whose topic has been deleted, or is hidden from the caller.
func (a *admin) viewOffsets(ctx context.Context, owners *survey, committed []groups.CommittedOffset) []offsetView {
	var views []offsetView
	var refs []partitionRef
	var asked []groups.CommittedOffset
	for _, offset := range committed {
		switch t, err := a.broker.ReadableTopic(ctx, offset.Topic); {
		case err == nil:
			refs, asked = append(refs, partitionRef{t, offset.Partition}), append(asked, offset)
		case !isAny(err, broker.ErrNoTopic, access.ErrDenied):
			views = append(views, viewOffset(offset, unknownPosition(err)))
		}
	}
	for i, at := range owners.positions(ctx, refs) {
		if !at.Deleted {
			views = append(views, viewOffset(asked[i], at))
		}
	}
	return views
}

func offsetCursor(o groups.CommittedOffset) string { return fmt.Sprintf("%s:%d", o.Topic, o.Partition) }

func parseOffsetCursor(cursor string) (after groups.TopicPartition, err error) {
	if cursor == "" {
		return after, nil
	}
	topic, digits, _ := strings.Cut(cursor, ":")
	index, err := strconv.ParseInt(digits, 10, 32)
	if err != nil {
		return after, badRequest("cursor must be the next of an earlier page, and is %.40q", cursor)
	}
	return groups.TopicPartition{Topic: topic, Partition: int32(index)}, nil
}

func (a *admin) listOffsets(ctx context.Context, c call, group string) error {
	limit, err := c.pageLimit(defaultPageLimit)
	if err != nil {
		return err
	}
	after, err := parseOffsetCursor(c.query.Get("cursor"))
	if err != nil {
		return err
	}
	if _, err := a.existingGroup(ctx, group); err != nil {
		return err
	}
	committed, err := a.groups.AllOffsets(ctx, group)
	if err != nil {
		return err
	}
	topic := c.query.Get("topic")
	page := pageOf(slices.DeleteFunc(committed, func(o groups.CommittedOffset) bool {
		return topic != "" && o.Topic != topic || cmp.Or(cmp.Compare(o.Topic, after.Topic), cmp.Compare(o.Partition, after.Partition)) <= 0
	}), limit, offsetCursor)
	views := a.viewOffsets(ctx, a.router.newSurvey(), page.Items)
	return c.JSON(http.StatusOK, listing[offsetView]{append([]offsetView{}, views...), page.Next})
}

type resetRequest struct {
	Topic      string       `json:"topic"`
	To         *resetTarget `json:"to"`
	Partitions []int32      `json:"partitions"`
}

// resetTarget is "earliest", "latest", an offset or a time.
type resetTarget struct {
	pick   func(position) int64
	timeMs *int64
}

func (to *resetTarget) UnmarshalJSON(text []byte) error {
	word := string(text)
	_ = json.Unmarshal(text, &word) // A number stays as it was written.
	offset, notOffset := strconv.ParseUint(word, 10, 63)
	when, notTime := time.Parse(time.RFC3339, word)
	switch {
	case word == "earliest":
		to.pick = func(at position) int64 { return at.Start }
	case word == "latest":
		to.pick = func(at position) int64 { return at.End }
	case notOffset == nil:
		to.pick = func(at position) int64 { return min(max(int64(offset), at.Start), at.End) }
	case notTime == nil:
		to.pick, to.timeMs = func(at position) int64 { return at.AtTime }, new(max(when.UnixMilli(), 0))
	default:
		return errors.New(`to is "earliest", "latest", an offset or an RFC 3339 time`)
	}
	return nil
}

func (a *admin) resetOffsets(c call) error {
	body := a.bodies.jsonBody(c)
	defer body.release()
	asked, err := decodeJSON[resetRequest](body)
	if err != nil {
		return err
	}
	if asked.Topic == "" || asked.To == nil {
		return badRequest("topic and to are required")
	}
	return a.router.serve(c, body, func() error {
		group := c.param("group")
		if err := a.coordinate(group); err != nil {
			return err
		}
		refs, err := a.partitionsToReset(c, asked)
		if err != nil {
			return err
		}
		views, err := a.reset(c, group, refs, *asked.To)
		if err != nil {
			return err
		}
		return c.JSON(http.StatusOK, listing[offsetView]{Items: views})
	})
}

func (a *admin) partitionsToReset(c call, asked resetRequest) (refs []partitionRef, err error) {
	t, err := a.findTopic(c, asked.Topic)
	switch {
	case err != nil:
		return nil, err
	case t.Name == "":
		return nil, badRequest("the stream has no Kafka name, so no group can read it")
	case asked.Partitions == nil:
		for index := range t.Partitions() {
			refs = append(refs, partitionRef{t, index})
		}
	case len(asked.Partitions) == 0:
		return nil, badRequest("partitions is empty: leave it out to reset all")
	}
	for _, index := range slices.Compact(slices.Sorted(slices.Values(asked.Partitions))) {
		if _, err := a.broker.Partition(t, index); err != nil {
			return nil, err
		}
		refs = append(refs, partitionRef{t, index})
	}
	return refs, nil
}

// reset commits for all of refs, or for none.
func (a *admin) reset(c call, group string, refs []partitionRef, to resetTarget) ([]offsetView, error) {
	ctx, cancel := c.withTimeout()
	defer cancel()
	owners := a.router.newSurvey()
	owners.timeMs = to.timeMs
	views, commit := make([]offsetView, len(refs)), groups.CommitRequest{Caller: groups.Caller{Generation: -1}}
	for i, at := range owners.positions(ctx, refs) {
		if !at.known() {
			return nil, unavailable("nothing was reset, since the offsets of partition %d are not known: %s", refs[i].index, at.Unavailable)
		}
		offset := groups.CommittedOffset{
			TopicPartition: groups.TopicPartition{Topic: refs[i].topic.Name, Partition: refs[i].index},
			Position:       groups.Position{Offset: to.pick(at), LeaderEpoch: -1},
		}
		views[i] = viewOffset(offset, at)
		commit.Offsets = append(commit.Offsets, groups.OffsetCommit{TopicPartition: offset.TopicPartition, Position: offset.Position})
	}
	err := cmp.Or(a.groups.Commit(c.Request().Context(), group, commit)...)
	if errors.Is(err, groups.ErrUnknownMember) {
		err = fmt.Errorf("%w: stop them first", groups.ErrNotEmpty)
	}
	return views, err
}
