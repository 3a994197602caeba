package objwal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/picokafka/picokafka/storage/objstore"
	"github.com/picokafka/picokafka/storage/wal"
)

const (
	// parallelReads is the most requests that a replay or a removal has in flight.
	parallelReads = 128
	// firstProbeWidth spares a short log most of them.
	firstProbeWidth = 16
)

// claim reads another session's log, whose writer may still be running.
type claim struct {
	objects
	windowBytes int64
	window      []byte
}

func (c *claim) Close() error {
	c.window = nil
	return nil
}

// Replay goes in rounds. Each reads headers first, to learn the sizes, so that
// it can fetch many small frames at once and still bound the memory of large ones.
func (c *claim) Replay(ctx context.Context, from uint64, fn func(payload []byte) error) error {
	if trimmed, err := c.trimmedBelow(ctx); err != nil {
		return err
	} else if from < trimmed {
		return c.corrupt(c.key(from), fmt.Sprintf("the WAL is trimmed up to frame %d, so the metadata database is older than the data", trimmed))
	}
	if err := c.readToSeal(ctx, from, fn); err != nil {
		return err
	}
	return c.checkHeader(ctx)
}

func (c *claim) readToSeal(ctx context.Context, serial uint64, fn func(payload []byte) error) error {
	for width, blocked := firstProbeWidth, false; ; {
		sizes, isSealed, err := c.probe(ctx, serial, width)
		if err != nil {
			return err
		}
		next := serial + uint64(len(sizes))
		switch {
		case isSealed:
		case len(sizes) == width:
			width = parallelReads
		default:
			if isSealed, err = c.trySeal(ctx, next); err == nil && !isSealed && !blocked {
				blocked, err = true, c.sealAhead(ctx, next)
			}
			width = firstProbeWidth
		}
		if err == nil {
			err = c.deliver(ctx, serial, sizes, fn)
		}
		if err != nil || isSealed {
			return err
		}
		serial = next
	}
}

// trySeal reports whether serial now holds a seal, which may be another successor's.
func (c *claim) trySeal(ctx context.Context, serial uint64) (bool, error) {
	if err := c.seal(ctx, serial); !errors.Is(err, objstore.ErrExists) {
		return err == nil, err
	}
	found, err := c.peek(ctx, serial)
	return found.kind == sealed, err
}

// sealAhead puts a seal in the path of a writer that has just won serial. If it
// writes more often than a round takes, it would otherwise win every time.
func (c *claim) sealAhead(ctx context.Context, serial uint64) error {
	for lead := uint64(2); ; lead *= 2 {
		if err := c.seal(ctx, serial+lead); !errors.Is(err, objstore.ErrExists) {
			return err
		}
	}
}

// probe returns the sizes of the unbroken run of frames from first on, and
// whether a seal follows it. What lies beyond is ignored, even if it is damaged.
func (c *claim) probe(ctx context.Context, first uint64, width int) (sizes []int, isSealed bool, err error) {
	if err := ctx.Err(); err != nil {
		return nil, false, err
	}
	slots, errs := make([]slot, width), make([]error, width)
	var peeks sync.WaitGroup
	for i := range slots {
		peeks.Go(func() { slots[i], errs[i] = c.peek(ctx, first+uint64(i)) })
	}
	peeks.Wait()
	for i, found := range slots {
		if errs[i] != nil || found.kind != framed {
			return sizes, found.kind == sealed, errs[i]
		}
		sizes = append(sizes, found.size)
	}
	return sizes, false, nil
}

// deliver hands fn the frames from first on, a window at a time.
func (c *claim) deliver(ctx context.Context, first uint64, sizes []int, fn func(payload []byte) error) error {
	for len(sizes) > 0 {
		// A header may claim 4 GiB, so no room is made beyond the window for bytes that are not there.
		if last := int64(sizes[0]) - 1; last >= c.windowBytes {
			if err := c.readAt(ctx, first, last, make([]byte, 1)); err != nil {
				return err
			}
		}
		frames := c.layOut(sizes)
		payloads := make([][]byte, len(frames))
		reads, ctx := errgroup.WithContext(ctx)
		for i, frame := range frames {
			reads.Go(func() (err error) {
				payloads[i], err = c.readFrame(ctx, first+uint64(i), frame)
				return err
			})
		}
		if err := reads.Wait(); err != nil {
			return err
		}
		for _, payload := range payloads {
			if err := fn(payload); err != nil {
				return err
			}
		}
		first, sizes = first+uint64(len(frames)), sizes[len(frames):]
	}
	return nil
}

// layOut divides the window among as many frames as fit, and at least one.
func (c *claim) layOut(sizes []int) (frames [][]byte) {
	count, total := 1, sizes[0]
	for ; count < len(sizes) && int64(total+sizes[count]) <= c.windowBytes; count++ {
		total += sizes[count]
	}
	if len(c.window) < total {
		c.window = make([]byte, total)
	}
	free := c.window
	for _, size := range sizes[:count] {
		frames, free = append(frames, slices.Clip(free[:size])), free[size:]
	}
	return frames
}

func (c *claim) readFrame(ctx context.Context, serial uint64, frame []byte) (payload []byte, err error) {
	if err := c.readAt(ctx, serial, 0, frame); err != nil {
		return nil, err
	}
	if payload, err = c.framer.Payload(serial, frame); err != nil {
		return nil, c.corrupt(c.key(serial), "checksum mismatch")
	}
	return payload, nil
}

func (c *claim) readAt(ctx context.Context, serial uint64, pos int64, into []byte) error {
	key := c.key(serial)
	switch err := c.bucket.ReadAt(ctx, key, pos, into); {
	case errors.Is(err, objstore.ErrNotFound):
		return fmt.Errorf("%s was removed during the replay: %w", c.bucket.Locate(key), wal.ErrMissing)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return c.corrupt(key, "it is cut short")
	default:
		return err
	}
}
