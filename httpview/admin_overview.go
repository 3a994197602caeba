package httpview

import (
	"cmp"
	"context"
	"maps"
	"math"
	"net/http"
	"slices"
	"sync"

	"github.com/picokafka/picokafka/broker"
)

const (
	// ratesPath is where a node ranks topics by what it appends to them.
	ratesPath      = "/_sys/rates"
	overviewTopics = 10
)

// overview ranks the topics of the whole cluster.
type overview struct {
	*admin
	rankings *broker.Rankings
}

type overviewView struct {
	BySize []sizeView `json:"bySize"`
	ByRate []rateView `json:"byRate"`
	// Unavailable is the nodes whose appends ByRate lacks.
	Unavailable []unaskedNode `json:"unavailable"`
}

type sizeView struct {
	Stream      string  `json:"stream"`
	Name        *string `json:"name"`
	StoredBytes int64   `json:"storedBytes"`
}

type rateView struct {
	Stream         string  `json:"stream"`
	Name           *string `json:"name"`
	BytesPerSecond float64 `json:"bytesPerSecond"`
}

// serve also answers while the database is down.
func (o overview) serve(c call) error {
	o.router.catchUpBriefly(c)
	ctx, cancel := c.withTimeout()
	defer cancel()
	largest, err := o.rankings.BySize(ctx)
	if err != nil {
		return err
	}
	view := overviewView{BySize: []sizeView{}}
	for _, ranked := range largest[:min(len(largest), overviewTopics)] {
		view.BySize = append(view.BySize, sizeView{ranked.Topic.Path, orNull(ranked.Topic.Name), int64(ranked.Value)})
	}
	view.ByRate, view.Unavailable = o.clusterRates(ctx)
	return c.JSON(http.StatusOK, view)
}

func (o overview) clusterRates(ctx context.Context) ([]rateView, []unaskedNode) {
	nodes := slices.DeleteFunc(o.broker.NodeStatuses(), func(n broker.NodeStatus) bool { return n.Streams == 0 })
	answers, errs := make([][]rateView, len(nodes)), make([]error, len(nodes))
	ctx, cancel := context.WithTimeout(ctx, peerMetricsTimeout)
	defer cancel()
	var asking sync.WaitGroup
	for i, node := range nodes {
		asking.Go(func() {
			if node.ID == o.broker.NodeID() {
				answers[i], errs[i] = o.localRates(ctx)
			} else {
				answers[i], errs[i] = ask[[]rateView](ctx, o.router.peers, node.ID, ratesPath, struct{}{})
			}
		})
	}
	asking.Wait()
	unasked := []unaskedNode{}
	for i, err := range errs {
		if err != nil {
			unasked = append(unasked, unaskedNode{nodes[i].ID, err.Error()})
		}
	}
	return busiest(slices.Concat(answers...)), unasked
}

// busiest adds up each topic's shares.
func busiest(shares []rateView) []rateView {
	sums := map[string]rateView{}
	for _, share := range shares {
		share.BytesPerSecond += sums[share.Stream].BytesPerSecond
		sums[share.Stream] = share
	}
	top := slices.SortedFunc(maps.Values(sums), func(a, b rateView) int {
		return cmp.Or(cmp.Compare(b.BytesPerSecond, a.BytesPerSecond), cmp.Compare(a.Stream, b.Stream))
	})
	return append([]rateView{}, top[:min(len(top), overviewTopics)]...)
}

func (o overview) localRates(ctx context.Context) ([]rateView, error) {
	ranking, err := o.rankings.ByRate(ctx)
	rates := make([]rateView, len(ranking))
	for i, ranked := range ranking {
		rates[i] = rateView{ranked.Topic.Path, orNull(ranked.Topic.Name), math.Ceil(ranked.Value)}
	}
	return rates, err
}

func (o overview) answerRates(c call) error {
	ctx, cancel := c.withTimeout()
	defer cancel()
	rates, err := o.localRates(ctx)
	if err != nil {
		return err
	}
	return c.JSON(http.StatusOK, rates)
}
