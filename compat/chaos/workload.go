package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/picokafka/picokafka/compat/chaos/internal/history"
)

const (
	eventsTopic = "events" // Idempotent and transactional producers share its partitions.
	copiesTopic = "copies" // A group copies the events to it, exactly once.
	slotsTopic  = "slots"  // It takes only conditional appends.
)

var (
	allTopics       = []string{eventsTopic, copiesTopic, slotsTopic}
	partitionCounts = map[string]int32{eventsTopic: 6, copiesTopic: 6, slotsTopic: 4}
)

func partitionsOf(topics ...string) (partitions []history.Partition) {
	for _, topic := range topics {
		for i := range partitionCounts[topic] {
			partitions = append(partitions, history.Partition{Topic: topic, Index: i})
		}
	}
	return partitions
}

// workload is the clients. Writers end when writing does, and readers when ctx does.
type workload struct {
	*site
	ctx, writing        context.Context
	cancel, stopWriting context.CancelFunc
	writers, readers    sync.WaitGroup
	writes, reads       pulses
	group               readerID
}

func startWorkload(ctx context.Context, s *site) (*workload, error) {
	if err := createTopics(ctx, s); err != nil {
		return nil, fmt.Errorf("create the topics: %w", err)
	}
	w := &workload{site: s}
	w.ctx, w.cancel = context.WithCancel(ctx)
	w.writing, w.stopWriting = context.WithCancel(w.ctx)
	w.startProducers()
	w.startTellers()
	w.startCopiers()
	w.startTails()
	w.startGroup()
	w.startBookmarks()
	w.startHTTPProducers()
	w.startConditionalAppends()
	w.startHTTPTail()
	w.startTransfers()
	return w, nil
}

// createTopics waits for every node first, so that each gets partitions.
func createTopics(ctx context.Context, s *site) error {
	client := s.newClient(ctx)
	defer client.Close()
	return persist(ctx, func(ctx context.Context) error {
		if err := s.checkReady(ctx); err != nil {
			return err
		}
		for _, topic := range allTopics {
			_, err := kadm.NewClient(client).CreateTopic(ctx, partitionCounts[topic], -1, nil, topic)
			if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
				return err
			}
		}
		return nil
	})
}

// awaitProgress reports whether every node is ready, every writer gets new work done, and every reader sees it.
func (w *workload) awaitProgress() bool {
	since := time.Now()
	return w.await(func(ctx context.Context) error {
		if err := stillQuiet(slices.Concat(w.writes.quietSince(since), w.reads.quietSince(since))); err != nil {
			return err
		}
		return w.checkReady(ctx)
	})
}

func stillQuiet(names []string) error {
	if len(names) == 0 {
		return nil
	}
	return fmt.Errorf("no success for %s", strings.Join(names, ", "))
}

func (w *workload) await(check func(context.Context) error) bool {
	if err := persist(w.ctx, check); err != nil {
		w.rec.complain(history.NoRecovery, "after %s without faults: %v", patience, err)
		return false
	}
	w.rec.note("all is well")
	return true
}

// drain stops the writers, and reports whether the readers and the copiers get as far as a last record in each partition.
func (w *workload) drain() bool {
	w.stopWriting()
	w.writers.Wait()
	since := time.Now()
	last := w.newProducer("last producer")
	defer last.client.Close()
	last.sweep()
	if !w.await(func(ctx context.Context) error {
		if err := stillQuiet(w.reads.quietSince(since)); err != nil {
			return err
		}
		return w.checkTransfersEnded(ctx)
	}) {
		return false
	}
	w.rec.update(func(h *history.History) {
		h.Copied, h.Readers[w.group].Finished = []string{eventsTopic}, []string{eventsTopic}
	})
	return true
}

func (w *workload) close() {
	w.cancel()
	w.writers.Wait()
	w.readers.Wait()
}
