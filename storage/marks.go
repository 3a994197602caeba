package storage

import (
	"context"
	"fmt"
	"strings"

	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/codec"
	"github.com/picokafka/picokafka/storage/objstore"
)

// Each session that may have acknowledged a record leaves a mark in the bucket,
// and updates it with how far it has committed. A database that knows less was
// restored: it would give acknowledged offsets to other records, and take the
// only copy of the first ones for orphans.
const (
	marksDir    = "sessions/"
	markVersion = 1
)

// progress is what a mark holds.
type progress struct{ position, rewritten uint64 }

func progressOf(s catalog.Session) progress { return progress{s.Position, s.Rewritten} }

// lackedBy says what a session's mark shows and view does not, if anything.
func (p progress) lackedBy(view *catalog.Catalog, id catalog.SessionID) string {
	switch session, known := view.Session(id); {
	case !known:
		return "names a session that the metadata database does not know: the database is older than the data"
	// Only Site.Rewind retires a session short of its mark.
	case session.State != catalog.Retired && (p.position > session.Position || p.rewritten > session.Rewritten):
		return "shows commits that the metadata database lacks: the database is older than the data"
	}
	return ""
}

// updateMark writes the session's mark, if it is missing or behind. It is
// called by one goroutine at a time.
func (e *Engine) updateMark(ctx context.Context) error {
	session, _ := e.meta.Catalog().Session(e.id.Session)
	now := progressOf(session)
	if e.marked != nil && *e.marked == now {
		return nil
	}
	err := writeMark(ctx, e.bucket, session.ID, now)
	if err == nil {
		e.marked = &now
	}
	return err
}

// checkMarks refuses a database that is older than the bucket.
func (e *Engine) checkMarks(ctx context.Context) error {
	marks, err := e.readMarks(ctx)
	if err == nil {
		err = e.meta.CatchUp(ctx)
	}
	if err != nil {
		return fmt.Errorf("checking the bucket: %w", err)
	}
	for id, mark := range marks {
		if why := mark.lackedBy(e.meta.Catalog(), id); why != "" {
			return fmt.Errorf("%s %s", e.bucket.Locate(markKey(id)), why)
		}
	}
	return nil
}

// readMarks returns every marked session, with the progress of those that could have made more.
func (e *Engine) readMarks(ctx context.Context) (map[catalog.SessionID]progress, error) {
	ids, err := listMarks(ctx, e.bucket)
	view, marks := e.meta.Catalog(), map[catalog.SessionID]progress{}
	for i := 0; i < len(ids) && err == nil; i++ {
		marks[ids[i]] = progress{}
		if session, known := view.Session(ids[i]); known && session.State != catalog.Retired {
			marks[ids[i]], err = readMark(ctx, e.bucket, ids[i])
		}
	}
	return marks, err
}

func markKey(id catalog.SessionID) string { return marksDir + id.String() }

func listMarks(ctx context.Context, bucket objstore.Store) (ids []catalog.SessionID, err error) {
	keys, err := bucket.List(ctx, marksDir)
	for _, key := range keys {
		if id, isMark := catalog.ParseSessionID(strings.TrimPrefix(key, marksDir)); isMark {
			ids = append(ids, id)
		}
	}
	return ids, err
}

func writeMark(ctx context.Context, bucket objstore.Store, id catalog.SessionID, p progress) error {
	var mark codec.Encoder
	mark.Uint(p.position)
	mark.Uint(p.rewritten)
	return bucket.Put(ctx, markKey(id), codec.Seal(markVersion, mark.B))
}

func readMark(ctx context.Context, bucket objstore.Store, id catalog.SessionID) (p progress, err error) {
	data, err := bucket.Get(ctx, markKey(id), maxIdentityBytes)
	if err == nil {
		data, err = codec.Unseal(markVersion, data)
	}
	if err == nil {
		d := codec.NewDecoder(data)
		p, err = progress{position: d.Uint(), rewritten: d.Uint()}, d.Finish()
	}
	if err != nil {
		return progress{}, fmt.Errorf("%s: %w", bucket.Locate(markKey(id)), err)
	}
	return p, nil
}
