package storage_test

import (
	"context"
	"testing"
	"time"

	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/codec"
	"github.com/picokafka/picokafka/storage/vfs"
	"github.com/picokafka/picokafka/storage/vfs/vfstest"
	"github.com/picokafka/picokafka/storage/wal"
	"github.com/picokafka/picokafka/storage/wal/filewal"
)

// crashedWith returns a machine whose WAL holds a frame for each value.
func crashedWith(t *testing.T, values ...string) (*machine, catalog.StreamID) {
	m := newMachine(t)
	e := m.open()
	id := m.createStream()
	for _, value := range values {
		e.append(id, batchOf(value))
	}
	return m.crash(), id
}

const (
	firstSegment = "objects/wal/1-1/00000000000000000000.wal"
	firstHeader  = "objects/wal/1-1/header"
)

func TestTornTailIsCut(t *testing.T) {
	for name, tear := range map[string]func([]byte) []byte{
		"payload":   flip("third"),
		"header":    func(data []byte) []byte { data[2*vfs.BlockSize+9] ^= 1; return data },
		"cut short": func(data []byte) []byte { return data[:2*vfs.BlockSize+30] },
	} {
		t.Run(name, func(t *testing.T) {
			m, id := crashedWith(t, "first", "second", "third")
			m.editFile(firstSegment, tear)
			e := m.open()
			e.append(id, batchOf("next"))
			wantValues(t, e.values(id), "first", "second", "next")
		})
	}
}

// A frame that a dead process wrote and never synced is recovered. The position
// that recovery commits must not point past what a power loss then leaves.
func TestPowerLossWhileRecoveringAnUnsyncedFrame(t *testing.T) {
	m := newMachine(t)
	e := m.open()
	id := m.createStream()
	m.setHook(func(op vfstest.Op, _ string) error {
		if op == vfstest.Sync {
			return errInjected
		}
		return nil
	})
	wantError(t, e.enqueue(id, batchOf("a")).Wait(t.Context()), storage.ErrUnknownOutcome, "")
	e.abandon()

	var beforeRetire *machine
	m.setHook(func(op vfstest.Op, name string) error {
		if op == afterCommit && name == "catalog.Flush" {
			beforeRetire = m.crash()
		}
		return nil
	})
	m.open()
	wantValues(t, beforeRetire.open().values(id), "a")
}

func TestStartRefusesWhatCouldLoseRecords(t *testing.T) {
	for name, tc := range map[string]struct {
		change func(m *machine)
		class  error
		text   string
	}{
		"damage before the tail": {func(m *machine) { m.editFile(firstSegment, flip("second")) }, codec.ErrCorrupt, firstSegment},
		"missing segment":        {func(m *machine) { _ = m.disk.Remove(firstSegment) }, codec.ErrCorrupt, "objects/wal/1-1"},
		"missing header":         {func(m *machine) { _ = m.disk.Remove(firstHeader) }, wal.ErrMissing, firstHeader},
		"newer format": {func(m *machine) {
			m.editFile(firstHeader, func([]byte) []byte { return codec.Seal(2, nil) })
		}, codec.ErrVersion, firstHeader},
		"another WAL location": {func(m *machine) {
			m.adjust = func(cfg *storage.Config) { cfg.WAL = filewal.New(m.disk, "elsewhere", m.tuning, quiet) }
		}, wal.ErrMissing, "file://objects/wal"},
		"empty database": {func(m *machine) {
			m.cluster, m.working, m.view = [16]byte{2}, catalog.New(), catalog.New()
		}, nil, "objects/cluster: it names another cluster"},
		"restored database": {func(m *machine) { m.working, m.view = catalog.New(), catalog.New() }, nil, "older than the data"},
		"empty bucket":      {func(m *machine) { _ = m.disk.Remove("objects/cluster") }, nil, "objects/cluster is missing"},
		"same epoch":        {func(m *machine) { m.epoch = 0 }, nil, "too low"},
		"writer still alive": {func(m *machine) {
			if _, err := m.disk.Lock("objects/wal/1-1"); err != nil {
				m.t.Fatal(err)
			}
		}, vfs.ErrLocked, "objects/wal/1-1"},
	} {
		t.Run(name, func(t *testing.T) {
			m, _ := crashedWith(t, "first", "second", "third")
			tc.change(m)
			before := len(m.files("objects/wal/1-1", ""))
			for range 2 { // The first refusal must not clear the way for a second try.
				_, err := m.tryOpen()
				wantError(t, err, tc.class, tc.text)
				if name == "same epoch" {
					m.epoch = 0
				}
			}
			if len(m.files("objects/wal/1-1", "")) != before {
				t.Fatal("a refused start changed the WAL")
			}
		})
	}
}

func TestDatabaseFromBeforeACleanRunIsRefused(t *testing.T) {
	m := newMachine(t)
	e := m.open()
	id := m.createStream()
	backup := m.catalog()
	e = m.restart(e)
	e.append(id, batchOf("a"))
	if err := e.Close(t.Context()); err != nil {
		t.Fatal(err)
	}
	m.working, m.view = backup.Clone(), backup
	_, err := m.tryOpen()
	wantError(t, err, nil, "objects/sessions/1-2 names a session that the metadata database does not know")
}

// The WAL goes back with the database, as it does when both are in one Postgres.
func TestDatabaseFromTheMiddleOfARunIsRefusedAndHarmsNothing(t *testing.T) {
	withUpkeep(t, func(t *testing.T, m *machine, e engine) {
		id := m.createStream()
		backup := m.crash()
		e.append(id, batchOf("a"))
		time.Sleep(settle)
		m = m.crash()
		newest := m.catalog()

		m.working, m.view = backup.working, backup.view
		m.adjust = func(cfg *storage.Config) { cfg.WAL = filewal.New(backup.disk, "objects/wal", m.tuning, quiet) }
		_, err := m.tryOpen()
		wantError(t, err, nil, "objects/sessions/1-1 shows commits that the metadata database lacks")

		m.working, m.view, m.adjust = newest.Clone(), newest, nil
		wantValues(t, m.open().values(id), "a")
	})
}

func TestStartThatOverlapsACleanStop(t *testing.T) {
	m := newMachine(t)
	old := m.open()
	id := m.createStream()
	old.append(id, batchOf("a"))
	m.adjust = func(cfg *storage.Config) { cfg.WAL = stopBeforeClaim{cfg.WAL, old} }
	wantValues(t, m.open().values(id), "a")
}

type stopBeforeClaim struct {
	wal.Store
	old engine
}

func (s stopBeforeClaim) Claim(ctx context.Context, id wal.Identity) (wal.Claim, error) {
	if err := s.old.Close(ctx); err != nil {
		return nil, err
	}
	return s.Store.Claim(ctx, id)
}

func TestLiveWriterIsNotFenced(t *testing.T) {
	m := newMachine(t)
	e := m.open()
	id := m.createStream()
	_, err := m.tryOpen()
	wantError(t, err, vfs.ErrLocked, "")
	e.append(id, batchOf("a"))
	wantValues(t, m.restart(e).values(id), "a")
}

func TestCleanStopLeavesNoWALAndRaisesEpochs(t *testing.T) {
	m := newMachine(t)
	e := m.open()
	id := m.createStream()
	e.append(id, batchOf("a"))
	if err := e.Close(t.Context()); err != nil {
		t.Fatal(err)
	}
	if left, _ := m.disk.List("objects/wal"); len(left) != 0 {
		t.Fatalf("left behind: %v", left)
	}
	m.adjust = func(cfg *storage.Config) { cfg.WAL = filewal.New(m.disk, "elsewhere", m.tuning, quiet) }
	e = m.open()
	e.append(id, batchOf("b"))
	if batches := e.batches(id, 0, 1000); batches[0].LeaderEpoch() != 0 || batches[1].LeaderEpoch() != 1 {
		t.Fatalf("epochs are %d and %d", batches[0].LeaderEpoch(), batches[1].LeaderEpoch())
	}
	if bounds, _ := e.Bounds(m.createStream()); bounds.Epoch != 0 {
		t.Fatalf("a new stream starts at epoch %d", bounds.Epoch)
	}
}
