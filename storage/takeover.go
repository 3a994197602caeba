package storage

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/codec"
	"github.com/picokafka/picokafka/storage/vfs"
	"github.com/picokafka/picokafka/storage/wal"
)

// maxPeerRecovery is how long a start waits for a peer that has locked its old WAL.
const maxPeerRecovery = time.Minute

// TakeOver fences another node's session, and returns once all that it and its
// predecessors acknowledged is in data objects. Any number of nodes may do so at
// once, and each step can be repeated after a crash.
func (e *Engine) TakeOver(ctx context.Context, id catalog.SessionID) error {
	err := e.succeed(ctx, id, func(ctx context.Context) error { return e.commitFence(ctx, id) })
	if err == nil {
		e.counters.takeOvers.Add(1)
	} else if ctx.Err() == nil {
		e.counters.takeOverErrors.Add(1)
	}
	return err
}

// RemoveWALs deletes what TakeOver has emptied. It takes many requests, so it
// is apart, to be called once the node's streams have new owners.
func (e *Engine) RemoveWALs(ctx context.Context, last catalog.SessionID) {
	if session, _ := e.meta.Catalog().Session(last); session.State != catalog.Retired {
		return
	}
	if err := e.removeSpentLogs(ctx, last); err != nil {
		e.logger.Error("could not remove a spent WAL", "node", last.Node, "err", err)
	}
}

// TakeOverOrGiveUp is TakeOver, but does without a WAL that is missing or
// damaged. The records that were only there are lost.
func (e *Engine) TakeOverOrGiveUp(ctx context.Context, id catalog.SessionID) error {
	err := e.TakeOver(ctx, id)
	if !errors.Is(err, wal.ErrMissing) && !errors.Is(err, codec.ErrCorrupt) {
		return err
	}
	err = e.commitFence(ctx, id)
	for session := range e.meta.Catalog().Unretired(id.Node) {
		if err == nil && session.ID.Epoch <= id.Epoch {
			e.logger.Warn("giving up a WAL, with any records that are only there", "session", session.ID.String(), "wal", session.WAL)
			err = e.commit(ctx, catalog.Abandon{Session: session.ID}, func(view *catalog.Catalog) bool {
				now, _ := view.Session(session.ID)
				return now.State == catalog.Retired
			})
		}
	}
	return err
}

func (e *Engine) commitFence(ctx context.Context, id catalog.SessionID) error {
	if e.meta.Catalog().CheckLive(id) != nil {
		return nil
	}
	return e.commit(ctx, catalog.Fence{Session: id}, func(view *catalog.Catalog) bool { return view.CheckLive(id) != nil })
}

// succeed recovers a node's sessions up to last, which fence ends.
func (e *Engine) succeed(ctx context.Context, last catalog.SessionID, fence func(context.Context) error) (err error) {
	claims := map[catalog.SessionID]wal.Claim{}
	defer func() {
		for _, claim := range claims {
			err = errors.Join(err, claim.Close())
		}
	}()
	// Nobody is fenced unless its WAL can be replayed.
	if _, err := e.claimUpTo(ctx, last, claims); err != nil {
		return err
	}
	if err := fence(ctx); err != nil {
		return err
	}
	// Until the fence, one could still retire and another register.
	fenced, err := e.claimUpTo(ctx, last, claims)
	for i := 0; i < len(fenced) && err == nil; i++ {
		err = e.recover(ctx, fenced[i], claims[fenced[i]])
	}
	return err
}

// claimUpTo returns, oldest first, the node's sessions up to last whose WAL may
// hold acknowledged records, and sees that claims has each.
func (e *Engine) claimUpTo(ctx context.Context, last catalog.SessionID, claims map[catalog.SessionID]wal.Claim) (ids []catalog.SessionID, err error) {
	for session := range e.meta.Catalog().Unretired(last.Node) {
		id := session.ID
		if id.Epoch > last.Epoch {
			break
		}
		if claims[id] == nil {
			claim, err := e.claim(ctx, id)
			if err != nil {
				return nil, fmt.Errorf("session %s has not stopped cleanly, and its WAL at %s is needed: %w", id, session.WAL, err)
			} else if claim == nil {
				continue
			}
			claims[id] = claim
		}
		ids = append(ids, id)
	}
	return ids, nil
}

// claim returns nil for a session that has retired meanwhile.
func (e *Engine) claim(ctx context.Context, id catalog.SessionID) (wal.Claim, error) {
	for began, delay := time.Now(), firstRetryDelay; ; delay = min(2*delay, maxRetryDelay) {
		claim, err := e.wals.Claim(ctx, e.identityOf(id))
		if err == nil {
			return claim, nil
		}
		session, err := e.latest(ctx, id, err)
		if session.State == catalog.Retired {
			return nil, nil
		}
		// A peer that replays this node's WAL lets go of it when it is done.
		peerHasIt := id.Node == e.id.Session.Node && session.State == catalog.Fenced && errors.Is(err, vfs.ErrLocked)
		if !peerHasIt || time.Since(began) > maxPeerRecovery || sleep(ctx, delay) != nil {
			return nil, err
		}
	}
}

// latest returns a session as the head of the log has it, after a failure to recover it. If the
// head cannot be read it adds that to the failure, which may then only be a peer's progress.
func (e *Engine) latest(ctx context.Context, id catalog.SessionID, failure error) (catalog.Session, error) {
	if err := e.meta.CatchUp(ctx); err != nil {
		failure = fmt.Errorf("%w; another node may have recovered it, but %w", failure, err)
	}
	session, _ := e.meta.Catalog().Session(id)
	return session, failure
}

// removeSpentLogs deletes a node's WALs up to last. By now each is retired, or
// was never registered and no longer can be.
func (e *Engine) removeSpentLogs(ctx context.Context, last catalog.SessionID) error {
	listings, err := e.wals.List(ctx, e.id.Cluster, last.Node)
	for i := 0; i < len(listings) && err == nil; i++ {
		if id := listings[i].Session; id.Epoch <= last.Epoch {
			err = e.wals.Remove(ctx, e.identityOf(id))
		}
	}
	if isFatal(err) {
		return err
	} else if err != nil {
		e.logger.Warn("could not remove a spent WAL, which the node's next start will try again", "node", last.Node, "err", err)
	}
	return nil
}

func (e *Engine) identityOf(session catalog.SessionID) wal.Identity {
	return wal.Identity{Cluster: e.id.Cluster, Session: session}
}
