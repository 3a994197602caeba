package kprotocol

import (
	"fmt"
	"runtime/debug"

	"golang.org/x/sync/errgroup"
)

// concurrentChanges is how many topics or partitions of one request are changed
// at a time. Changes made together share a commit.
const concurrentChanges = 64

// mention is the first item of a request that has a key.
type mention[K comparable, T any] struct {
	key      K
	item     T
	repeated bool
}

// distinct keeps one item for each key, in request order, so that repeating a
// short name cannot multiply a long answer.
func distinct[K comparable, T any](items []T, keyOf func(T) K) []mention[K, T] {
	mentions := make([]mention[K, T], 0, len(items))
	positions := make(map[K]int, len(items))
	for _, item := range items {
		key := keyOf(item)
		if i, ok := positions[key]; ok {
			mentions[i].repeated = true
			continue
		}
		positions[key] = len(mentions)
		mentions = append(mentions, mention[K, T]{key: key, item: item})
	}
	return mentions
}

// mapConcurrently returns change's result for each item. A panic is raised
// again in the caller, where it ends one connection and not the process.
func mapConcurrently[T, R any](items []T, change func(T) R) []R {
	return mapAtMost(concurrentChanges, items, change)
}

func mapAtMost[T, R any](atOnce int, items []T, change func(T) R) []R {
	results := make([]R, len(items))
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i, item := range items {
		group.Go(func() (err error) {
			defer func() {
				if cause := recover(); cause != nil {
					err = fmt.Errorf("%v\n%s", cause, debug.Stack())
				}
			}()
			results[i] = change(item)
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		panic(err)
	}
	return results
}
