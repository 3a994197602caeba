package simulation

import (
	"context"
	"syscall"

	"github.com/picokafka/picokafka/storage/objstore"
	"github.com/picokafka/picokafka/storage/vfs/vfstest"
	"github.com/picokafka/picokafka/storage/wal"
)

// useDisk runs before each operation on the disk. It never waits, since the WAL
// holds a mutex meanwhile: slowWAL and slowDir take the time instead.
func (p *process) useDisk(op vfstest.Op, _ string) error {
	p.step()
	switch {
	case p.life.Err() != nil:
		return errKilled
	case p.world.calm.Load():
	case op == vfstest.Write && p.world.diskFull.Load():
		return syscall.ENOSPC
	case (op == vfstest.Sync || op == vfstest.SyncDir) && p.failNextSync.Swap(false):
		return syscall.EIO
	}
	return nil
}

// slowly lets time pass, and a pause take hold, on both sides of op.
func (p *process) slowly(ctx context.Context, op func() error) error {
	linger := func() error {
		sleep(ctx, p.diskDice.upTo(pick(p.diskDice, usualDelay, usualDelay, 10*usualDelay)))
		return p.proceed(ctx)
	}
	if err := linger(); err != nil {
		return err
	}
	if err := op(); err != nil {
		return err
	}
	_ = linger() // The disk has answered, and cannot take it back.
	return nil
}

type slowWAL struct {
	wal.Store
	p *process
}

func (s slowWAL) Create(ctx context.Context, id wal.Identity) (wal.Log, error) {
	log, err := s.Store.Create(ctx, id)
	if err != nil {
		return nil, err
	}
	return slowLog{log, log.(wal.Lender), s.p}, nil
}

type slowLog struct {
	wal.Log
	wal.Lender
	p *process
}

func (s slowLog) Write(ctx context.Context, frame wal.Frame) error {
	return s.p.slowly(ctx, func() error { return s.Log.Write(ctx, frame) })
}

type slowDir struct {
	*objstore.Dir
	p *process
}

func (s slowDir) Put(ctx context.Context, key string, parts ...[]byte) error {
	return s.p.slowly(ctx, func() error { return s.Dir.Put(ctx, key, parts...) })
}

func (s slowDir) ReadAt(ctx context.Context, key string, pos int64, parts ...[]byte) error {
	return s.p.slowly(ctx, func() error { return s.Dir.ReadAt(ctx, key, pos, parts...) })
}

func (s slowDir) Link(ctx context.Context, key, path string, pos int64, trailer []byte) error {
	s.p.world.history.count(segmentAdopted)
	return s.p.slowly(ctx, func() error { return s.Dir.Link(ctx, key, path, pos, trailer) })
}
