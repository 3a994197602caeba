package httpview

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/storage"
)

const (
	// positionsPath is where a node answers for the partitions that it owns, on both listeners.
	positionsPath = "/_sys/positions"
	// surveyPartitions is the most that one question names, and surveyBytes the memory that takes.
	surveyPartitions = 1024
	surveyBytes      = surveyPartitions * 256
	surveyTimeout    = 5 * time.Second
	// questionBudgetBytes is for answering. It is apart from the budgets that those who ask hold.
	questionBudgetBytes = 16 << 20
)

type partitionRef struct {
	topic *broker.Topic
	index int32
}

// position is a partition's offsets as its owner has them now, or why they are not known.
type position struct {
	Start  int64 `json:"start"`
	End    int64 `json:"end"`
	Stable int64 `json:"stable"`
	Closed bool  `json:"closed,omitempty"`
	// AtTime is the first offset at or after the time in the question, or else End.
	AtTime int64 `json:"atTime,omitempty"`

	Unavailable string `json:"unavailable,omitempty"`
	Moved       bool   `json:"moved,omitempty"`
	Deleted     bool   `json:"deleted,omitempty"`
}

func (p position) known() bool { return p.Unavailable == "" }

// ifKnown returns one of p's offsets, or nil, which JSON shows as null.
func (p position) ifKnown(offset int64) *int64 {
	if !p.known() {
		return nil
	}
	return &offset
}

func unknownPosition(err error) position {
	return position{
		Unavailable: err.Error(),
		Moved:       errors.Is(err, storage.ErrNotOwner),
		Deleted:     errors.Is(err, storage.ErrNoStream) || errors.Is(err, broker.ErrNoTopic),
	}
}

type positionsQuestion struct {
	Partitions []askedPartition `json:"partitions"`
	TimeMs     *int64           `json:"timeMs,omitempty"`
}

// askedPartition has the topic's id, which neither a namesake nor another cluster shares.
type askedPartition struct {
	Topic uuid.UUID `json:"topic"`
	Index int32     `json:"index"`
}

// survey finds positions for one request. Metadata has only what was last
// flushed, so each comes from its owner.
type survey struct {
	*peers
	timeMs *int64

	mu     sync.Mutex
	failed map[int32]error // So that a silent node is waited for once.
}

func (p *peers) newSurvey() *survey { return &survey{peers: p, failed: map[int32]error{}} }

// positions returns one for each of refs.
func (s *survey) positions(ctx context.Context, refs []partitionRef) []position {
	found := make([]position, 0, len(refs))
	for some := range slices.Chunk(refs, surveyPartitions) {
		answers := s.askOwners(ctx, some)
		if slices.ContainsFunc(answers, func(p position) bool { return p.Moved }) && s.broker.CatchUp(ctx) == nil {
			answers = s.askOwners(ctx, some)
		}
		found = append(found, answers...)
	}
	return found
}

// sums returns, for each of topics, the sum of its partitions' starts and ends.
// It is closed if they all are.
func (s *survey) sums(ctx context.Context, topics []*broker.Topic) []position {
	sums := make([]position, len(topics))
	for i := range sums {
		sums[i].Closed = true
	}
	var refs []partitionRef
	var places []int
	add := func() {
		for i, found := range s.positions(ctx, refs) {
			if sum := &sums[places[i]]; !found.known() {
				*sum = found
			} else {
				sum.Start, sum.End, sum.Closed = sum.Start+found.Start, sum.End+found.End, sum.Closed && found.Closed
			}
		}
		refs, places = refs[:0], places[:0]
	}
	for place, t := range topics {
		for index := range t.Partitions() {
			if refs, places = append(refs, partitionRef{t, index}), append(places, place); len(refs) == surveyPartitions {
				add()
			}
		}
	}
	add()
	return sums
}

func (s *survey) askOwners(ctx context.Context, refs []partitionRef) []position {
	found, elsewhere := make([]position, len(refs)), map[int32][]int{}
	for i, ref := range refs {
		if owner := s.ownerOf(ref); owner >= 0 && owner != s.broker.NodeID() {
			elsewhere[owner] = append(elsewhere[owner], i)
		} else {
			found[i] = s.localPosition(ctx, ref, s.timeMs)
		}
	}
	var asking sync.WaitGroup
	for owner, places := range elsewhere {
		asking.Go(func() {
			owned := make([]partitionRef, len(places))
			for i, place := range places {
				owned[i] = refs[place]
			}
			answers, err := s.askOwner(ctx, owner, owned)
			for i, place := range places {
				if err != nil {
					found[place] = unknownPosition(err)
				} else {
					found[place] = answers[i]
				}
			}
		})
	}
	asking.Wait()
	return found
}

func (s *survey) ownerOf(ref partitionRef) int32 {
	partition, err := s.broker.Partition(ref.topic, ref.index)
	if err != nil {
		return -1
	}
	owner, _ := partition.Leader()
	return owner
}

func (s *survey) askOwner(ctx context.Context, owner int32, refs []partitionRef) ([]position, error) {
	s.mu.Lock()
	err := s.failed[owner]
	s.mu.Unlock()
	if err != nil {
		return nil, err
	}
	question := positionsQuestion{Partitions: make([]askedPartition, len(refs)), TimeMs: s.timeMs}
	for i, ref := range refs {
		question.Partitions[i] = askedPartition{ref.topic.ID, ref.index}
	}
	timeout := surveyTimeout
	if s.timeMs != nil {
		timeout = brokerTimeout // Finding a time reads records.
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	answers, err := ask[[]position](ctx, s.peers, owner, positionsPath, question)
	if err == nil && len(answers) != len(refs) {
		err = unavailable("the owner, node %d, gave %d answers to %d questions", owner, len(answers), len(refs))
	}
	if err != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.failed[owner] = err
	}
	return answers, err
}

func (p *peers) localPosition(ctx context.Context, ref partitionRef, timeMs *int64) position {
	partition, err := p.broker.Locate(ctx, ref.topic, ref.index)
	if err != nil {
		return unknownPosition(err)
	}
	bounds, err := partition.Bounds()
	if err != nil {
		return unknownPosition(err)
	}
	found := position{Start: bounds.Start, End: bounds.End, Stable: bounds.Stable, Closed: bounds.Closed}
	if timeMs != nil {
		at, err := partition.OffsetForTime(ctx, *timeMs)
		if err != nil {
			return unknownPosition(err)
		}
		if found.AtTime = at.Offset; at.Offset < 0 {
			found.AtTime = bounds.End
		}
	}
	return found
}

// positionsRoute is what surveys ask. It never asks further.
func (s *Server) positionsRoute() route {
	memory := newBudget(questionBudgetBytes, s.buffers)
	questions := &intake{maxBytes: surveyBytes, memory: memory, peerMemory: memory, peekMemory: newBudget(peekBytes, s.buffers)}
	return route{http.MethodPost, positionsPath, anyToken, options{}, func(c call) error {
		body := questions.jsonBody(c)
		defer body.release()
		question, err := decodeJSON[positionsQuestion](body)
		if err != nil {
			return err
		}
		if len(question.Partitions) > surveyPartitions {
			return badRequest("a question names at most %d partitions", surveyPartitions)
		}
		ctx, cancel := c.withTimeout()
		defer cancel()
		return c.JSON(http.StatusOK, s.peers.answer(broker.ForRequest(ctx), question))
	}}
}

func (p *peers) answer(ctx context.Context, question positionsQuestion) []position {
	found := make([]position, len(question.Partitions))
	for i, asked := range question.Partitions {
		if t, err := p.broker.ReadableTopicByID(ctx, asked.Topic); err != nil {
			found[i] = unknownPosition(err)
		} else {
			found[i] = p.localPosition(ctx, partitionRef{t, asked.Index}, question.TimeMs)
		}
	}
	return found
}
