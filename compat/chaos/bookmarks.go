package main

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/picokafka/picokafka/compat/chaos/internal/history"
)

const bookmarksGroup = "bookmarks"

// bookmarker commits and fetches one offset of a group that has no members. It sends each
// request once, since a hidden retry could land after a later commit, and rightly undo it.
type bookmarker struct {
	rec         *recorder
	client      *kgo.Client
	coordinator *kgo.Broker // It is kept until it fails, though it may have been replaced.
}

func (s *site) newBookmarker(ctx context.Context) *bookmarker {
	return &bookmarker{rec: s.rec, client: s.newClient(ctx, kgo.MaxVersions(kversion.V3_7_0()))} // Later versions name topics by id.
}

func (w *workload) startBookmarks() {
	b, beat := w.newBookmarker(w.ctx), w.writes.add("the bookmarks")
	w.writers.Go(func() {
		defer b.client.Close()
		for offset := int64(1); rest(w.writing, pollPause); offset++ {
			// A commit follows only a fetch that worked, or it would cover up the loss of the one before.
			if began := time.Now(); b.do(w.ctx, history.Bookmark{Fetched: true}) == nil && b.do(w.ctx, history.Bookmark{Offset: offset}) == nil {
				beat(began)
			}
		}
	})
}

func (b *bookmarker) do(ctx context.Context, mark history.Bookmark) (err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if b.coordinator == nil {
		found := kadm.NewClient(b.client).FindGroupCoordinators(ctx, bookmarksGroup)
		if err := found.Error(); err != nil {
			return err
		}
		b.coordinator = b.client.Broker(int(found[bookmarksGroup].NodeID))
	}
	if mark.At, mark.Outcome = time.Now(), history.Acknowledged; mark.Fetched {
		mark.Offset, err = b.fetch(ctx)
	} else {
		err = b.commit(ctx, mark.Offset)
	}
	if err != nil {
		b.coordinator, mark.Outcome = nil, history.Unknown
	}
	b.rec.update(func(h *history.History) { h.Bookmarks = append(h.Bookmarks, mark) })
	return err
}

func (b *bookmarker) commit(ctx context.Context, offset int64) error {
	partition := kmsg.NewOffsetCommitRequestTopicPartition()
	partition.Offset = offset
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Group = bookmarksGroup
	req.Topics = []kmsg.OffsetCommitRequestTopic{{Topic: eventsTopic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{partition}}}
	resp, err := req.RequestWith(ctx, b.coordinator)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode)
}

func (b *bookmarker) fetch(ctx context.Context) (int64, error) {
	group := kmsg.NewOffsetFetchRequestGroup()
	group.Group, group.Topics = bookmarksGroup, []kmsg.OffsetFetchRequestGroupTopic{{Topic: eventsTopic, Partitions: []int32{0}}}
	req := kmsg.NewPtrOffsetFetchRequest()
	req.Groups = append(req.Groups, group)
	resp, err := req.RequestWith(ctx, b.coordinator)
	if err != nil {
		return 0, err
	}
	if err := kerr.ErrorForCode(resp.Groups[0].ErrorCode); err != nil {
		return 0, err
	}
	partition := resp.Groups[0].Topics[0].Partitions[0]
	return partition.Offset, kerr.ErrorForCode(partition.ErrorCode)
}
