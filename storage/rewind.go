package storage

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/codec"
	"github.com/picokafka/picokafka/storage/internal/dataobject"
	"github.com/picokafka/picokafka/storage/internal/producers"
	"github.com/picokafka/picokafka/storage/wal"
)

// NextSession returns one that neither the database nor the bucket has heard of,
// for a node that one of them has. It is zero if there is no such node.
func (s Site) NextSession(ctx context.Context) (catalog.SessionID, error) {
	newest, err := s.newestEpochs(ctx)
	if err != nil || len(newest) == 0 {
		return catalog.SessionID{}, err
	}
	node := slices.Min(slices.Collect(maps.Keys(newest)))
	return catalog.SessionID{Node: node, Epoch: newest[node] + 1}, nil
}

func (s Site) newestEpochs(ctx context.Context) (map[int32]int64, error) {
	ids, err := listMarks(ctx, s.Bucket)
	newest := map[int32]int64{}
	for id, node := range s.Metadata.Catalog().Nodes() {
		newest[id] = node.Epoch
	}
	for _, id := range ids {
		newest[id.Node] = max(newest[id.Node], id.Epoch)
	}
	return newest, err
}

// Rewind gives up all that the WAL and the bucket hold beyond the catalog, so that
// nodes can start on a database from a backup. No node may be running. It leaves
// self registered, with no WAL, and the caller retires it: until then a start of that
// node is refused, so a Rewind that was cut short is repeated.
//
// No WAL is replayed, even one that reaches back far enough. It may hold streams,
// moves and transactions that the catalog has never heard of.
func (s Site) Rewind(ctx context.Context, self catalog.SessionID, propose func(context.Context, catalog.Command) error) error {
	if err := s.removeLogs(ctx); err != nil {
		return fmt.Errorf("removing the WALs: %w", err)
	}
	if err := propose(ctx, catalog.Register{WAL: "no place, since it is a restore that has to be run again"}); err != nil {
		return err
	}
	// If the newer database turns up, this keeps it from the bucket.
	if err := writeMark(ctx, s.Bucket, self, progress{}); err != nil {
		return err
	}
	for session := range s.Metadata.Catalog().Sessions() {
		if session.State != catalog.Retired && session.ID != self {
			if err := propose(ctx, catalog.Abandon{Session: session.ID}); err != nil {
				return err
			}
		}
	}
	// What known sessions wrote later is an orphan now, which upkeep deletes.
	marked, err := listMarks(ctx, s.Bucket)
	for i := 0; i < len(marked) && err == nil; i++ {
		if _, known := s.Metadata.Catalog().Session(marked[i]); !known {
			err = s.removeSession(ctx, marked[i])
		}
	}
	return err
}

// removeLogs comes first, since a running node's lock on its files then stops everything.
func (s Site) removeLogs(ctx context.Context) error {
	nodes, err := s.newestEpochs(ctx)
	for node := range nodes {
		listings, listErr := s.WAL.List(ctx, s.Cluster, node)
		err = errors.Join(err, listErr)
		for i := 0; i < len(listings) && err == nil; i++ {
			err = s.WAL.Remove(ctx, wal.Identity{Cluster: s.Cluster, Session: listings[i].Session})
		}
	}
	return err
}

// removeSession deletes the mark last, since only that leads to the objects.
func (s Site) removeSession(ctx context.Context, id catalog.SessionID) error {
	keys, err := s.Bucket.List(ctx, dataobject.Dir(id))
	keys = append(keys, markKey(id))
	for i := 0; i < len(keys) && err == nil; i++ {
		err = s.Bucket.Delete(ctx, keys[i])
	}
	return err
}

// OpenTransactions returns the producers that have one open at the end of a stream's data objects.
func (s Site) OpenTransactions(ctx context.Context, stream catalog.Stream) ([]Producer, error) {
	if stream.Unstable == 0 {
		return nil, nil
	}
	object, _ := s.Metadata.Catalog().Object(stream.Checkpoint.Object)
	key, span := dataobject.Key(object.Name), stream.Checkpoint.Span
	data := make([]byte, span.Len)
	if err := s.Bucket.ReadAt(ctx, key, int64(span.Pos), data); err != nil {
		return nil, damagedIfGone(err)
	}
	if codec.Checksum(0, data) != span.Sum {
		return nil, fmt.Errorf("%w: %s: %w", codec.ErrCorrupt, s.Bucket.Locate(key), errChecksum)
	}
	table, err := producers.Restore(data)
	return slices.DeleteFunc(table.Describe(0), func(p Producer) bool { return p.OpenedAt < 0 }), err
}
