package broker

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/storage/catalog"
)

const (
	// RankedTopics is the length of a ranking. It is far more than anyone shows, so
	// that a topic whose partitions are spread over nodes is in each node's.
	RankedTopics = 256
	// rankingLife is how long a ranking is reused, in multiples of the time that it took.
	// So a small cluster's is always fresh, and a large one's takes a twentieth of a core.
	rankingLife = 20
	// maxRankings are kept: one for each kind and each set of streams that a token sees.
	maxRankings = 128
)

// Ranked is a topic and what it was ranked by.
type Ranked struct {
	Topic *Topic
	Value float64
}

// Rankings finds the largest and the busiest topics that a caller may see. It is safe for concurrent use.
type Rankings struct {
	broker *Broker
	// These each let one scan run at a time. Peers wait for rates, so those do not queue behind sizes.
	sizes, rates turn

	mu   sync.Mutex
	kept map[rankingKey]ranking
}

type turn chan struct{}

type rankingKey struct {
	kind    turn
	visible string
}

type ranking struct {
	topics []Ranked
	until  time.Time
}

// NewRankings returns one that has scanned nothing yet.
func (b *Broker) NewRankings() *Rankings {
	return &Rankings{broker: b, sizes: make(turn, 1), rates: make(turn, 1), kept: map[rankingKey]ranking{}}
}

// BySize ranks the cluster's topics by their bytes in data objects. It leaves out those with none.
func (r *Rankings) BySize(ctx context.Context) ([]Ranked, error) {
	return r.get(ctx, r.sizes, func() []Ranked {
		sizes := streamSizes{view: r.broker.meta.Catalog()}
		return r.scan(ctx, func(id catalog.StreamID) (float64, bool) { return float64(sizes.of(id)), true })
	})
}

// ByRate ranks topics by the bytes a second that this node has lately appended to them.
func (r *Rankings) ByRate(ctx context.Context) ([]Ranked, error) {
	return r.get(ctx, r.rates, func() []Ranked {
		rates := r.broker.engine.AppendRates()
		maps.DeleteFunc(rates, func(id catalog.StreamID, _ float64) bool { return r.broker.meta.IsInternal(id) })
		left := len(rates)
		return r.scan(ctx, func(id catalog.StreamID) (float64, bool) {
			rate, active := rates[id]
			if active {
				left--
			}
			return rate, left > 0
		})
	})
}

// scan sums measure over each topic's streams, until that says that all the rest are zero.
func (r *Rankings) scan(ctx context.Context, measure func(catalog.StreamID) (value float64, more bool)) []Ranked {
	top := make([]Ranked, 0, RankedTopics+1)
	for t := range r.broker.VisibleTopics(ctx, "", "") {
		sum, more := 0.0, true
		for _, id := range t.Streams() {
			var value float64
			value, more = measure(id)
			sum += value
		}
		place := len(top)
		for place > 0 && top[place-1].Value < sum {
			place--
		}
		if sum > 0 && place < RankedTopics {
			top = slices.Insert(top, place, Ranked{t, sum})[:min(len(top)+1, RankedTopics)]
		}
		if !more {
			break
		}
	}
	return top
}

func (r *Rankings) get(ctx context.Context, kind turn, scan func() []Ranked) ([]Ranked, error) {
	key := rankingKey{kind, fmt.Sprintf("%#v", access.From(ctx).VisibleUnder(""))}
	if topics, ok := r.recall(key); ok {
		return topics, nil
	}
	select {
	case kind <- struct{}{}:
		defer func() { <-kind }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if topics, ok := r.recall(key); ok {
		return topics, nil
	}
	began := time.Now()
	topics := scan()
	r.keep(key, ranking{slices.Clone(topics), time.Now().Add(rankingLife * time.Since(began))})
	return topics, nil
}

// recall brings the topics up to date, and drops those that have been deleted since the scan.
func (r *Rankings) recall(key rankingKey) (topics []Ranked, ok bool) {
	r.mu.Lock()
	kept := r.kept[key]
	r.mu.Unlock()
	if time.Now().After(kept.until) {
		return nil, false
	}
	view := r.broker.meta.view()
	for _, ranked := range kept.topics {
		if ranked.Topic = view.TopicByID(ranked.Topic.ID); ranked.Topic != nil {
			topics = append(topics, ranked)
		}
	}
	return topics, true
}

func (r *Rankings) keep(key rankingKey, fresh ranking) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.kept, func(_ rankingKey, kept ranking) bool { return time.Now().After(kept.until) })
	if len(r.kept) < maxRankings {
		r.kept[key] = fresh
	}
}
