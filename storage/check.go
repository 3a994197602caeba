package storage

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/codec"
	"github.com/picokafka/picokafka/storage/internal/dataobject"
	"github.com/picokafka/picokafka/storage/objstore"
	"github.com/picokafka/picokafka/storage/wal"
)

// CatalogSource is the part of Metadata that only reads.
type CatalogSource interface {
	Catalog() *catalog.Catalog
	CatchUp(ctx context.Context) error
}

// Site is what a cluster has stored, as seen by someone who is not one of its nodes.
type Site struct {
	Cluster  [16]byte
	Metadata CatalogSource
	Bucket   objstore.Store
	WAL      wal.Store // If it is nil, Check does not look for WALs.
	// Spread says that nodes may run on other machines, whose files cannot be seen from here.
	Spread bool
}

// FindingKind says what a Finding means for the records.
type FindingKind string

// The kinds of Finding.
const (
	Damaged    FindingKind = "damaged"    // Its bytes are wrong.
	Missing    FindingKind = "missing"    // It is needed, and not there.
	Mismatched FindingKind = "mismatched" // The database, the bucket and the WAL are not of one moment.
	Unreadable FindingKind = "unreadable" // It could not be read, and may well be sound.
	Orphan     FindingKind = "orphan"     // Nothing points to it, which is harmless.
	Unchecked  FindingKind = "unchecked"  // Check says nothing about it.
)

// Finding is one thing that Check has to say.
type Finding struct {
	Kind       FindingKind
	Where, Why string
	Losses     []Loss // By stream, then offset.
}

// Loss is what cannot be read of a stream: the offsets from Start up to End, or its producer state.
type Loss struct {
	Stream     catalog.StreamID
	Start, End int64
	Producers  bool
}

// CheckProgress counts the objects that something points to, and their sizes.
type CheckProgress struct {
	Objects, TotalObjects int
	Bytes, TotalBytes     int64
}

// checker is one run of Check.
type checker struct {
	Site
	view *catalog.Catalog // As of the start. What was committed later is not checked.

	mu         sync.Mutex // Guards what follows, and makes the callbacks take turns.
	found      func(Finding)
	progressed func(CheckProgress)
	progress   CheckProgress
	mismatched bool
	unreadable int
	replaced   int // Objects that upkeep deleted before their turn.
}

// Check compares the catalog with itself and with the bucket, and verifies every
// checksum that it leads to. It only reads, and nodes may be running. It goes on
// after a finding, and an error means that it did not get to the end.
func (s Site) Check(ctx context.Context, found func(Finding), progressed func(CheckProgress)) error {
	c := &checker{Site: s, view: s.Metadata.Catalog(), found: found, progressed: progressed}
	for _, step := range []func(context.Context) error{c.checkIdentity, c.checkMarks, c.checkLogs, c.checkStreams, c.checkObjects, c.listOrphans} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (c *checker) report(f Finding) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.mismatched = c.mismatched || f.Kind == Mismatched
	c.found(f)
}

func (c *checker) checkIdentity(ctx context.Context) error {
	mark, err := c.Bucket.Get(ctx, identityKey, maxIdentityBytes)
	if err == nil {
		err = matchIdentity(mark, c.Cluster)
	}
	where := c.Bucket.Locate(identityKey)
	switch {
	case errors.Is(err, objstore.ErrNotFound):
		for range c.view.Sessions() { // The first start stores it before it registers.
			c.report(Finding{Kind: Missing, Where: where, Why: "it names the cluster: is this the right bucket?"})
			break
		}
	case errors.Is(err, codec.ErrCorrupt):
		c.report(Finding{Kind: Damaged, Where: where, Why: err.Error()})
	case err != nil:
		return fmt.Errorf("%s: %w", where, err)
	}
	return nil
}

func (c *checker) checkMarks(ctx context.Context) error {
	ids, err := listMarks(ctx, c.Bucket)
	if err != nil {
		return err
	}
	marks := make([]progress, len(ids))
	for i, id := range ids {
		if marks[i], err = readMark(ctx, c.Bucket, id); errors.Is(err, codec.ErrCorrupt) {
			c.report(Finding{Kind: Damaged, Where: c.Bucket.Locate(markKey(id)), Why: errors.Unwrap(err).Error()})
		} else if err != nil {
			return err
		}
	}
	// A mark follows its commit, so a view from after the reads has all that they showed.
	if err := c.Metadata.CatchUp(ctx); err != nil {
		return err
	}
	for i, id := range ids {
		if why := marks[i].lackedBy(c.Metadata.Catalog(), id); why != "" {
			c.report(Finding{Kind: Mismatched, Where: c.Bucket.Locate(markKey(id)), Why: "it " + why})
		}
	}
	return nil
}

// checkLogs sees that each WAL which a start would need is there. It reads no
// frame, since only a replay, which fences the writer, can tell where a log ends.
func (c *checker) checkLogs(ctx context.Context) error {
	listed := map[catalog.SessionID]bool{}
	for _, node := range slices.Sorted(maps.Keys(maps.Collect(c.view.Nodes()))) {
		listings, err := c.listLogs(ctx, node)
		if errors.Is(err, codec.ErrCorrupt) {
			c.report(Finding{Kind: Damaged, Where: c.WAL.Location(), Why: err.Error()})
			return nil
		} else if err != nil {
			return fmt.Errorf("checking the WAL: %w", err)
		}
		for _, listing := range listings {
			listed[listing.Session] = listing.Written
		}
	}
	if err := c.Metadata.CatchUp(ctx); err != nil {
		return err
	}
	latest := c.Metadata.Catalog()
	for id, written := range listed {
		if _, known := latest.Session(id); written && !known {
			c.report(Finding{Kind: Mismatched, Where: c.WAL.Location(), Why: fmt.Sprintf("it holds records of session %s, which the metadata database does not know", id)})
		}
	}
	// A session that was registered before the listing and is not retired after it had its WAL throughout.
	for session := range c.view.Sessions() {
		if now, _ := latest.Session(session.ID); now.State != catalog.Retired {
			_, there := listed[session.ID]
			c.report(c.describeLog(session, there))
		}
	}
	return nil
}

// listLogs tries again, since a node may remove a log while it is being listed.
func (c *checker) listLogs(ctx context.Context, node int32) (listings []wal.Listing, err error) {
	const attempts = 3
	for i := 0; c.WAL != nil && i < attempts; i++ {
		if listings, err = c.WAL.List(ctx, c.Cluster, node); err == nil {
			break
		}
	}
	return listings, err
}

func (c *checker) describeLog(session catalog.Session, there bool) Finding {
	why := fmt.Sprintf("session %s is running or did not stop cleanly", session.ID)
	switch {
	case there:
		return Finding{Kind: Unchecked, Where: c.WAL.Location(), Why: why + ", and records that are only in its WAL were not read"}
	case c.WAL == nil || c.Spread && strings.HasPrefix(session.WAL, "file:"):
		return Finding{Kind: Unchecked, Where: session.WAL, Why: why + ", and its WAL was not seen from here"}
	default:
		return Finding{Kind: Mismatched, Where: c.WAL.Location(), Why: fmt.Sprintf("%s, and its WAL, which was at %s, is not here", why, session.WAL)}
	}
}

// checkStreams sees that each stream's extents lead without a gap from its start to its end.
func (c *checker) checkStreams(context.Context) error {
	for id, stream := range c.view.Streams() {
		broken := func(why string, from, to int64) {
			c.report(Finding{Kind: Damaged, Where: "metadata", Why: why, Losses: []Loss{{Stream: id, Start: min(from, to), End: max(from, to)}}})
		}
		next, first := stream.Start, true
		for x := range c.view.Extents(id, stream.Start) {
			if x.Start > next || x.Start < next && !first { // A trim may cut into the first.
				broken("a stream's extents leave a gap, or overlap", next, x.Start)
			}
			if c.view.IsDead(x.Object) {
				broken("an extent's object is unknown, or marked for deletion", x.Start, x.End)
			}
			next, first = x.End, false
		}
		if end := max(stream.End, stream.Start); next != end {
			broken("a stream's extents do not stop at its end", next, end)
		}
		if at := stream.Checkpoint.Object; at != 0 && c.view.IsDead(at) {
			c.report(Finding{Kind: Damaged, Where: "metadata", Why: "a checkpoint's object is unknown, or marked for deletion", Losses: []Loss{{Stream: id, Producers: true}}})
		}
	}
	return nil
}

func (c *checker) listOrphans(ctx context.Context) error {
	if c.mismatched {
		// To an older database, the only copy of some records looks like an orphan.
		c.report(Finding{Kind: Unchecked, Where: c.Bucket.Locate("data/"), Why: "objects that the metadata does not point to were not looked for, since they may be newer than it"})
		return nil
	}
	known := map[string]bool{}
	learn := func(view *catalog.Catalog) {
		for _, object := range view.Objects() {
			known[dataobject.Key(object.Name)] = true
		}
	}
	learn(c.view)
	for session := range c.view.Sessions() {
		keys, err := c.Bucket.List(ctx, dataobject.Dir(session.ID))
		if err != nil {
			return err
		}
		isKnown := func(key string) bool { return known[key] }
		if keys = slices.DeleteFunc(keys, isKnown); len(keys) == 0 {
			continue
		}
		if err := c.Metadata.CatchUp(ctx); err != nil {
			return err
		}
		learn(c.Metadata.Catalog())
		why := "its session ended without committing it, and upkeep deletes it"
		if session.State == catalog.Live {
			why = "its session has yet to commit it, or upkeep will delete it"
		}
		for _, key := range slices.Sorted(slices.Values(slices.DeleteFunc(keys, isKnown))) {
			c.report(Finding{Kind: Orphan, Where: c.Bucket.Locate(key), Why: why})
		}
	}
	return nil
}
