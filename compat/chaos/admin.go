package main

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/picokafka/picokafka/compat/chaos/internal/history"
)

const transferPause = 700 * time.Millisecond

// startTransfers keeps moving random partitions to random nodes. Many are refused, as for a node that is down.
func (w *workload) startTransfers() {
	beat, partitions := w.writes.add("transfers"), partitionsOf(allTopics...)
	w.writers.Go(func() {
		for rest(w.writing, transferPause) {
			began, p, to := time.Now(), partitions[rand.IntN(len(partitions))], 1+rand.IntN(nodeCount)
			got, err := call(w.ctx, http.MethodPost, w.anyNode().pico.AdminURL("/admin/transfers"), map[string]string{"Content-Type": "application/json"},
				fmt.Sprintf(`{"topic":%q,"partition":%d,"toNode":%d}`, p.Topic, p.Index, to))
			var transfer struct{ Pending bool }
			if err == nil && got.status == http.StatusAccepted && json.Unmarshal([]byte(got.body), &transfer) == nil && transfer.Pending {
				w.rec.note("%s is to move to node %d", p, to)
				w.rec.update(func(h *history.History) { h.Transfers++ })
				beat(began)
			}
		}
	})
}

func (s *site) checkTransfersEnded(ctx context.Context) error {
	got, err := call(ctx, http.MethodGet, s.anyNode().pico.AdminURL("/admin/transfers"), nil, "")
	var pending struct{ Items []json.RawMessage }
	if err == nil && (got.status != http.StatusOK || json.Unmarshal([]byte(got.body), &pending) != nil || len(pending.Items) > 0) {
		return fmt.Errorf("pending transfers: %s", got)
	}
	return err
}

func (s *site) checkReady(ctx context.Context) error {
	for _, n := range s.nodes {
		if got, err := call(ctx, http.MethodGet, n.pico.AdminURL("/ready"), nil, ""); err != nil {
			return fmt.Errorf("%s is not ready: %w", n.name, err)
		} else if got.status != http.StatusOK {
			return fmt.Errorf("%s is not ready: %s", n.name, got)
		}
	}
	return nil
}
