package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/picokafka/picokafka/compat/chaos/internal/history"
)

const (
	rivalsPerSlot  = 3
	maxAppendPause = 600 * time.Millisecond
)

// startHTTPProducers starts one for each partition, so that one without an owner holds up no other.
func (w *workload) startHTTPProducers() {
	for _, partition := range partitionsOf(eventsTopic) {
		name := fmt.Sprint("the HTTP producer to ", partition)
		beat := w.writes.add(name)
		w.writers.Go(func() { w.produceOverHTTP(name, partition, beat) })
	}
}

// produceOverHTTP repeats each append until it is acknowledged, which must store it once.
func (w *workload) produceOverHTTP(name string, p history.Partition, beat pulse) {
	for seq := 0; rest(w.writing, rand.N(maxAppendPause)); seq++ {
		began, id := time.Now(), w.rec.send(history.Write{Writer: name, Partition: p})
		headers := map[string]string{"Pico-Producer-Id": "p", "Pico-Producer-Epoch": "0", "Pico-Producer-Seq": fmt.Sprint(seq)}
		if err := persist(w.ctx, func(ctx context.Context) error { return w.appendOnce(ctx, id, p, headers) }); err != nil {
			w.rec.note("%s gives up: %v", name, err) // Its pulse stops.
			return
		}
		beat(began)
	}
}

func (w *workload) appendOnce(ctx context.Context, id history.WriteID, p history.Partition, headers map[string]string) error {
	got, err := call(ctx, http.MethodPost, w.urlOf(p), headers, valueOf(id))
	switch {
	case err != nil:
		return err
	case got.status == http.StatusOK:
		w.rec.answer(id, history.Acknowledged, got.offset("Pico-Start-Seq"))
		return nil
	case !got.isTransient():
		w.rec.complain(history.WrongAnswer, "write %d to %s: %s", id, p, got)
	}
	return errors.New(got.String())
}

// startConditionalAppends has rivals race for each next offset.
func (w *workload) startConditionalAppends() {
	for _, partition := range partitionsOf(slotsTopic) {
		beat := w.writes.add(fmt.Sprint("conditional appends to ", partition))
		for range rivalsPerSlot {
			w.writers.Go(func() { w.compete(partition, beat) })
		}
	}
}

// compete tries again at once if it has lost, as the other losers do.
func (w *workload) compete(p history.Partition, beat pulse) {
	for next := int64(0); w.writing.Err() == nil; {
		began, id := time.Now(), w.rec.send(history.Write{Partition: p, Match: new(next)})
		got, err := call(w.ctx, http.MethodPost, w.urlOf(p), map[string]string{"Pico-Match-Seq": fmt.Sprint(next)}, valueOf(id))
		switch {
		case err != nil, got.status == http.StatusGatewayTimeout:
		case got.status == http.StatusServiceUnavailable:
			w.rec.answer(id, history.Refused, history.NoOffset)
		case got.status == http.StatusOK:
			w.rec.answer(id, history.Acknowledged, got.offset("Pico-Start-Seq"))
			next++
			beat(began)
		case got.status == http.StatusPreconditionFailed:
			asked := next
			next = got.offset("Pico-Next-Seq")
			if w.rec.answer(id, history.Mismatched, next); next > asked {
				continue
			}
		default:
			w.rec.complain(history.WrongAnswer, "write %d to %s: %s", id, p, got)
		}
		rest(w.writing, rand.N(maxAppendPause))
	}
}

func (w *workload) startHTTPTail() {
	r := w.newReader(history.Reader{Name: "the HTTP tail", CommittedOnly: true}, eventsTopic)
	for _, partition := range partitionsOf(eventsTopic) {
		w.readers.Go(func() {
			for next := int64(0); rest(w.ctx, 2*pollPause); {
				next = w.longPoll(r, partition, next)
			}
		})
	}
}

// longPoll returns where the next one starts.
func (w *workload) longPoll(r *reader, p history.Partition, from int64) int64 {
	got, err := call(w.ctx, http.MethodGet, fmt.Sprintf("%s&seq=%d&live=long-poll&bytes=0", w.urlOf(p), from), nil, "")
	if err != nil || got.isTransient() {
		return from
	}
	var page []struct {
		Seq  int64
		Body string
	}
	next := got.offset("Pico-Next-Seq")
	if next < from || got.status != http.StatusNoContent && (got.status != http.StatusOK || json.Unmarshal([]byte(got.body), &page) != nil) {
		w.rec.complain(history.WrongAnswer, "%s, from offset %d of %s to %d: %s", r.name, from, p, next, got)
		return from
	}
	for _, record := range page {
		r.add(history.Read{Partition: p, Offset: record.Seq, Write: writeIn(record.Body)})
	}
	return next
}
