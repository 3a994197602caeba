package storage

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/codec"
	"github.com/picokafka/picokafka/storage/objstore"
)

const (
	identityKey      = "cluster"
	identityVersion  = 1
	maxIdentityBytes = 4096
)

// startSession checks that the database, the bucket and the WAL belong
// together, and takes over from the node's earlier sessions. Every step can be
// repeated after a crash.
func (e *Engine) startSession(ctx context.Context) error {
	if node, known := e.meta.Catalog().Node(e.id.Session.Node); known && node.Epoch >= e.id.Session.Epoch {
		return fmt.Errorf("node %d has already run at epoch %d, so epoch %d is too low", e.id.Session.Node, node.Epoch, e.id.Session.Epoch)
	}
	if err := e.checkBucket(ctx); err != nil {
		return err
	}
	if err := e.checkLogs(ctx); err != nil {
		return err
	}
	if err := e.checkMarks(ctx); err != nil {
		return err
	}
	earlier := catalog.SessionID{Node: e.id.Session.Node, Epoch: e.id.Session.Epoch - 1}
	if err := e.succeed(ctx, earlier, e.register); err != nil {
		return err
	}
	// No sooner, or a start that recovery refuses would leave a mark that the right database lacks.
	if err := e.retry(ctx, "marking the session in the bucket", func() error { return e.updateMark(ctx) }); err != nil {
		return err
	}
	return e.removeSpentLogs(ctx, earlier)
}

// checkBucket marks a new bucket as the cluster's, or checks its mark.
func (e *Engine) checkBucket(ctx context.Context) error {
	where := e.bucket.Locate(identityKey)
	before := e.meta.Catalog() // A peer that starts too may mark the bucket and register during the read.
	mark, err := e.bucket.Get(ctx, identityKey, maxIdentityBytes)
	if errors.Is(err, objstore.ErrNotFound) {
		for range before.Sessions() {
			return fmt.Errorf("%s is missing: the metadata database was used with another bucket", where)
		}
		mark = codec.Seal(identityVersion, e.id.Cluster[:])
		if err = e.bucket.PutIfAbsent(ctx, identityKey, mark); errors.Is(err, objstore.ErrExists) {
			mark, err = e.bucket.Get(ctx, identityKey, maxIdentityBytes)
		}
	}
	if err != nil {
		return fmt.Errorf("checking the bucket: %w", err)
	}
	if err := matchIdentity(mark, e.id.Cluster); err != nil {
		return fmt.Errorf("%s: %w", where, err)
	}
	return nil
}

func matchIdentity(mark []byte, cluster [16]byte) error {
	named, err := codec.Unseal(identityVersion, mark)
	if err == nil && !bytes.Equal(named, cluster[:]) {
		return errors.New("it names another cluster: this bucket was used with another metadata database")
	}
	return err
}

// checkLogs refuses a WAL that the database cannot account for.
func (e *Engine) checkLogs(ctx context.Context) error {
	listings, err := e.wals.List(ctx, e.id.Cluster, e.id.Session.Node)
	if err == nil {
		err = e.meta.CatchUp(ctx)
	}
	if err != nil {
		return fmt.Errorf("checking the WAL: %w", err)
	}
	for _, listing := range listings {
		if _, known := e.meta.Catalog().Session(listing.Session); known {
			continue
		}
		if listing.Written {
			return fmt.Errorf("the WAL at %s holds records of session %s, which the metadata database does not know: the database is older than the data",
				e.wals.Location(), listing.Session)
		}
		if listing.Session == e.id.Session {
			return fmt.Errorf("another start has used epoch %d of node %d: choose a higher one", e.id.Session.Epoch, e.id.Session.Node)
		}
	}
	return nil
}

func (e *Engine) register(ctx context.Context) (err error) {
	if e.log, err = e.wals.Create(ctx, e.id); err != nil {
		return fmt.Errorf("creating the WAL: %w", err)
	}
	return e.commit(ctx, catalog.Register{WAL: e.wals.Location()}, func(view *catalog.Catalog) bool {
		return view.CheckLive(e.id.Session) == nil
	})
}
