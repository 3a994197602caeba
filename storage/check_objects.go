package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/picokafka/picokafka/storage/buffer"
	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/internal/dataobject"
	"github.com/picokafka/picokafka/storage/objstore"
)

const (
	parallelChecks = 16
	// checkRequestBytes is the most that spans are joined to. All reads share
	// checkMemoryBytes, and a span that is larger still is read alone.
	checkRequestBytes = 4 << 20
	checkMemoryBytes  = parallelChecks * checkRequestBytes
	// maxRefsPerPass bounds the index from objects to extents, which the catalog lacks.
	maxRefsPerPass = 1 << 18
	// maxUnreadable failures to read say that the bucket is at fault, and not its objects.
	maxUnreadable = 32
)

func (c *checker) checkObjects(ctx context.Context) error {
	var ids []catalog.ObjectID
	for id, object := range c.view.Objects() {
		if object.Refs > 0 {
			ids = append(ids, id)
			c.progress.TotalObjects, c.progress.TotalBytes = len(ids), c.progress.TotalBytes+int64(object.Size)
		}
	}
	c.progressed(c.progress)
	pool, memory := buffer.NewPool(checkMemoryBytes), semaphore.NewWeighted(checkMemoryBytes)
	defer pool.Close()
	checks, checkCtx := errgroup.WithContext(ctx)
	checks.SetLimit(parallelChecks)
	for len(ids) > 0 && checkCtx.Err() == nil {
		pass := c.gatherRefs(ids)
		for _, id := range ids[:len(pass)] {
			o := pass[id]
			o.reader = &spanReader{bucket: c.Bucket, key: dataobject.Key(o.Name), pool: pool, memory: memory, shortAt: math.MaxInt64}
			checks.Go(func() error { return c.checkObject(checkCtx, o) })
		}
		ids = ids[len(pass):]
	}
	if err := cmp.Or(checks.Wait(), ctx.Err()); err != nil {
		return err
	}
	if c.replaced > 0 {
		c.report(Finding{Kind: Unchecked, Where: c.Bucket.Locate("data/"), Why: fmt.Sprintf("upkeep deleted %d objects during the check, and what took their place was not read", c.replaced)})
	}
	return nil
}

// gatherRefs prepares the checks of as many of the first objects as one pass takes.
func (c *checker) gatherRefs(ids []catalog.ObjectID) map[catalog.ObjectID]*objectCheck {
	pass := map[catalog.ObjectID]*objectCheck{}
	for refs := 0; len(pass) < len(ids) && refs < maxRefsPerPass; {
		id := ids[len(pass)]
		object, _ := c.view.Object(id)
		pass[id], refs = &objectCheck{Object: object, id: id, checkpoints: map[catalog.StreamID]catalog.Span{}}, refs+int(object.Refs)
	}
	for x := range c.view.ExtentsFrom(0) {
		if o := pass[x.Object]; o != nil {
			o.extents = append(o.extents, x)
		}
	}
	for id, stream := range c.view.Streams() {
		if o := pass[stream.Checkpoint.Object]; o != nil {
			o.checkpoints[id] = stream.Checkpoint.Span
		}
	}
	return pass
}

func (c *checker) checkObject(ctx context.Context, o *objectCheck) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	where := c.Bucket.Locate(o.reader.key)
	if refs := len(o.extents) + len(o.checkpoints); refs != int(o.Refs) {
		c.report(Finding{Kind: Damaged, Where: "metadata", Why: fmt.Sprintf("it counts %d references to %s, and holds %d", o.Refs, where, refs)})
	}
	err := o.verify(ctx, c.view)
	isMissing := errors.Is(err, objstore.ErrNotFound)
	if isMissing {
		if err := c.Metadata.CatchUp(ctx); err != nil {
			return err
		}
	}
	isReplaced := isMissing && c.Metadata.Catalog().IsDead(o.id)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case isReplaced:
	case isMissing:
		c.report(Finding{Kind: Missing, Where: where, Why: "the metadata points to it", Losses: joinLosses(o.everything(c.view))})
	case len(o.faults) > 0:
		why := o.faults[0].Error()
		if more := len(o.faults) - 1; more > 0 {
			why += fmt.Sprintf(", and %d more of its parts are damaged", more)
		}
		c.report(Finding{Kind: Damaged, Where: where, Why: why, Losses: joinLosses(o.losses)})
	}
	if err != nil && !isMissing {
		c.report(Finding{Kind: Unreadable, Where: where, Why: err.Error()})
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	c.progress.Objects, c.progress.Bytes = c.progress.Objects+1, c.progress.Bytes+int64(o.Size)
	c.progressed(c.progress)
	if isReplaced {
		c.replaced++
	} else if err != nil && !isMissing {
		if c.unreadable++; c.unreadable >= maxUnreadable {
			return fmt.Errorf("gave up after %d objects could not be read: %w", maxUnreadable, err)
		}
	}
	return nil
}

// lossOf is the part of an extent between two offsets that has not been trimmed.
func lossOf(view *catalog.Catalog, x catalog.Extent, start, end int64) Loss {
	stream, _ := view.Stream(x.Stream)
	return Loss{Stream: x.Stream, Start: max(start, x.Start, stream.Start), End: end}
}

func (o *objectCheck) everything(view *catalog.Catalog) (losses []Loss) {
	for _, x := range o.extents {
		losses = append(losses, lossOf(view, x, x.Start, x.End))
	}
	for id := range o.checkpoints {
		losses = append(losses, Loss{Stream: id, Producers: true})
	}
	return losses
}

// joinLosses sorts losses, and makes one of those that touch.
func joinLosses(losses []Loss) (joined []Loss) {
	slices.SortFunc(losses, func(a, b Loss) int {
		return cmp.Or(cmp.Compare(a.Stream, b.Stream), cmp.Compare(a.Start, b.Start), cmp.Compare(a.End, b.End))
	})
	for _, loss := range losses {
		if n := len(joined) - 1; n >= 0 && joined[n].Stream == loss.Stream && !joined[n].Producers && joined[n].End >= loss.Start {
			joined[n].End = max(joined[n].End, loss.End)
		} else {
			joined = append(joined, loss)
		}
	}
	return joined
}
