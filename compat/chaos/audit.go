package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/compat/chaos/internal/history"
)

// audit adds the final state to the history. Transactions must end before the nodes are killed, since
// a restart might free one that was stuck. The logs are read after it, when they can come from no cache.
func (s *site) audit(ctx context.Context) error {
	client := s.newClient(ctx)
	defer client.Close()
	admin := kadm.NewClient(client)
	var unfinished []string
	if err := persist(ctx, func(ctx context.Context) error { return checkSettled(ctx, admin, &unfinished) }); err != nil {
		s.rec.complain(history.StuckTransaction, "%s after the last client stopped: %v", patience, err)
	}

	s.rec.note("all nodes are killed for the audit")
	for _, n := range s.nodes {
		n.process.Load().Kill()
	}
	bookmarks := s.newBookmarker(ctx)
	defer bookmarks.client.Close()
	var logs []history.Log
	err := persist(ctx, func(ctx context.Context) (err error) {
		if err = s.checkReady(ctx); err == nil {
			logs, err = listEnds(ctx, admin)
		}
		return errors.Join(err, bookmarks.do(ctx, history.Bookmark{Fetched: true}))
	})
	if err == nil {
		err = s.readLogs(ctx, logs)
	}
	if err != nil {
		return fmt.Errorf("read the final logs: %w", err)
	}
	s.rec.update(func(h *history.History) { h.Logs, h.Unfinished = logs, unfinished })
	return nil
}

func checkSettled(ctx context.Context, admin *kadm.Client, unfinished *[]string) error {
	open, err := admin.ListTransactions(ctx, nil, []string{"Ongoing", "PrepareCommit", "PrepareAbort"})
	if err != nil {
		return err
	}
	if *unfinished = open.TransactionalIDs(); len(open) > 0 {
		return fmt.Errorf("%q are open", *unfinished)
	}
	logs, err := listEnds(ctx, admin)
	if i := slices.IndexFunc(logs, func(l history.Log) bool { return l.Stable != l.End }); i >= 0 {
		return fmt.Errorf("%s is stable up to %d of %d", logs[i].Partition, logs[i].Stable, logs[i].End)
	}
	return err
}

// listEnds returns each partition's log, without its entries.
func listEnds(ctx context.Context, admin *kadm.Client) (logs []history.Log, err error) {
	stables, stablesErr := admin.ListCommittedOffsets(ctx, allTopics...)
	ends, endsErr := admin.ListEndOffsets(ctx, allTopics...)
	if err := errors.Join(stablesErr, endsErr, stables.Error(), ends.Error()); err != nil {
		return nil, err
	}
	for _, p := range partitionsOf(allTopics...) {
		stable, hasStable := stables.Lookup(p.Topic, p.Index)
		end, hasEnd := ends.Lookup(p.Topic, p.Index)
		if !hasStable || !hasEnd {
			return nil, fmt.Errorf("%s is not listed", p)
		}
		logs = append(logs, history.Log{Partition: p, Stable: stable.Offset, End: end.Offset})
	}
	return logs, nil
}

// readLogs fills in the entries, and adds a committed reader, whom the stored lists of aborts must lead to the same records.
func (s *site) readLogs(ctx context.Context, logs []history.Log) error {
	ends, stables, entries := map[history.Partition]int64{}, map[history.Partition]int64{}, map[history.Partition]*[]history.Entry{}
	for i, log := range logs {
		ends[log.Partition], stables[log.Partition], entries[log.Partition] = log.End, log.Stable, &logs[i].Entries
	}
	cold := s.rec.addReader(history.Reader{Name: "the last reader", CommittedOnly: true, Finished: allTopics})
	return errors.Join(
		s.readUpTo(ctx, ends, kgo.ReadUncommitted(), func(r *kgo.Record, read history.Read) {
			*entries[read.Partition] = append(*entries[read.Partition], history.Entry{Offset: r.Offset, Kind: kindOf(r), Producer: r.ProducerID, Write: read.Write})
		}),
		s.readUpTo(ctx, stables, kgo.ReadCommitted(), func(r *kgo.Record, read history.Read) {
			if !r.Attrs.IsControl() {
				s.rec.read(cold, read)
			}
		}),
	)
}

func (s *site) readUpTo(ctx context.Context, ends map[history.Partition]int64, level kgo.IsolationLevel, each func(*kgo.Record, history.Read)) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	client := s.newClient(ctx, kgo.ConsumeTopics(allTopics...), kgo.FetchIsolationLevel(level), kgo.KeepControlRecords())
	defer client.Close()
	maps.DeleteFunc(ends, func(_ history.Partition, end int64) bool { return end == 0 })
	for len(ends) > 0 {
		if ctx.Err() != nil {
			return fmt.Errorf("the ends %v were not reached: %w", ends, ctx.Err())
		}
		for _, r := range s.recordsIn(client.PollFetches(ctx), "the audit") {
			read := readOf(r)
			if each(r, read); r.Offset+1 >= ends[read.Partition] {
				delete(ends, read.Partition)
			}
		}
	}
	return nil
}

func kindOf(r *kgo.Record) history.EntryKind {
	var key kmsg.ControlRecordKey
	switch {
	case r.Attrs.IsControl() && key.ReadFrom(r.Key) == nil && key.Type == kmsg.ControlRecordKeyTypeCommit:
		return history.CommitMarker
	case r.Attrs.IsControl():
		return history.AbortMarker
	case r.Attrs.IsTransactional():
		return history.Transactional
	}
	return history.Plain
}
