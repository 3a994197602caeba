package filewal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"

	"github.com/picokafka/picokafka/storage/codec"
	"github.com/picokafka/picokafka/storage/vfs"
	"github.com/picokafka/picokafka/storage/wal"
)

const scanBytes = 1 << 20

// claim reads the log of a session whose lock it holds.
type claim struct {
	io.Closer
	fs     vfs.FS
	dir    string
	framer wal.Framer
	logger *slog.Logger
	buf    []byte
}

func (c *claim) Replay(ctx context.Context, from uint64, fn func(payload []byte) error) error {
	firsts, err := listSegments(c.fs, c.dir)
	if err != nil {
		return err
	}
	after, _ := slices.BinarySearch(firsts, from+1)
	if after == 0 {
		return fmt.Errorf("%s: %w: the segment that holds frame %d is missing", c.dir, codec.ErrCorrupt, from)
	}
	firsts = firsts[after-1:]
	if err := c.sync(segmentPath(c.dir, firsts[len(firsts)-1])); err != nil {
		return err
	}
	for i, first := range firsts {
		// The next segment's name, or else the committed position, says how far this one must reach.
		mustReach := from
		if i+1 < len(firsts) {
			mustReach = firsts[i+1]
		}
		err := c.readSegment(first, mustReach, func(serial uint64, payload []byte) error {
			if err := ctx.Err(); err != nil || serial < from {
				return err
			}
			return fn(payload)
		})
		if err != nil {
			return fmt.Errorf("%s: %w", segmentPath(c.dir, first), err)
		}
	}
	return nil
}

// sync makes durable a frame that a killed writer left in the system's cache.
// Otherwise recovery could commit a position that a power loss then takes back.
func (c *claim) sync(path string) error {
	w, err := c.fs.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(w.Sync(), w.Close())
}

func (c *claim) readSegment(serial, mustReach uint64, fn func(serial uint64, payload []byte) error) error {
	path := segmentPath(c.dir, serial)
	r, err := c.fs.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = r.Close() }()
	pos := int64(0)
	for ; ; serial++ {
		payload, err := c.readFrame(r, pos, serial)
		if errors.Is(err, wal.ErrNoFrame) {
			break
		}
		if err == nil {
			err = fn(serial, payload)
		}
		if err != nil {
			return err
		}
		pos += vfs.RoundUp(int64(wal.HeaderSize + len(payload)))
	}
	newest, err := c.newestHeader(r, pos)
	switch {
	case err != nil:
		return err
	case serial < mustReach || newest > int64(serial):
		return fmt.Errorf("%w: frame %d at byte %d is unreadable, but later records were acknowledged", codec.ErrCorrupt, serial, pos)
	case newest == int64(serial):
		c.logger.Warn("cut a torn write from the end of the WAL", "file", path, "byte", pos)
	}
	return nil
}

func (c *claim) readFrame(r vfs.Reader, pos int64, serial uint64) ([]byte, error) {
	header, err := c.read(r, pos, wal.HeaderSize)
	if err != nil {
		return nil, err
	}
	_, size, err := c.framer.Header(header)
	if err != nil {
		return nil, err
	}
	frame, err := c.read(r, pos, size)
	if err != nil {
		return nil, err
	}
	return c.framer.Payload(serial, frame)
}

// newestHeader returns the highest serial in a header from pos on, or -1.
func (c *claim) newestHeader(r vfs.Reader, pos int64) (int64, error) {
	for newest := int64(-1); ; pos += scanBytes {
		data, err := c.read(r, pos, scanBytes)
		if err != nil || len(data) == 0 {
			return newest, err
		}
		for block := range slices.Chunk(data, vfs.BlockSize) {
			if serial, _, err := c.framer.Header(block); err == nil {
				newest = max(newest, int64(serial))
			}
		}
	}
}

// read returns up to size bytes, which are valid until the next call.
func (c *claim) read(r vfs.Reader, pos int64, size int) ([]byte, error) {
	fileBytes, err := r.Size()
	if err != nil {
		return nil, err
	}
	size = int(max(0, min(int64(size), fileBytes-pos))) // A header may claim 4 GiB.
	c.buf = slices.Grow(c.buf[:0], size)
	n, err := r.ReadAt(c.buf[:size], pos)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return c.buf[:n], err
}
