package storetest_test

import (
	"errors"
	"math/rand/v2"
	"syscall"
	"testing"

	"github.com/picokafka/picokafka/storage/objstore"
	"github.com/picokafka/picokafka/storage/objstore/storetest"
	"github.com/picokafka/picokafka/storage/vfs"
	"github.com/picokafka/picokafka/storage/vfs/vfstest"
)

func TestDirInMemory(t *testing.T) {
	storetest.Run(t, func(t *testing.T) objstore.Store { return openDir(t, vfs.NewMem(), "objects") })
}

func TestDirOnDisk(t *testing.T) {
	storetest.Run(t, func(t *testing.T) objstore.Store { return openDir(t, vfs.OS{}, t.TempDir()) })
}

// killedAfter fails every operation but the first steps.
func killedAfter(disk vfs.FS, steps int) vfs.FS {
	return vfstest.Wrap(disk, func(vfstest.Op, string) error {
		if steps--; steps < 0 {
			return errors.New("killed")
		}
		return nil
	})
}

func TestPowerLossKeepsWhatRestsOnTheNamesOfAKilledProcess(t *testing.T) {
	const root = "var/data/objects"
	for _, keys := range []struct{ first, second string }{{"data/1/a", "data/2/a"}, {"data/1/a", "data/1/b"}, {"identity", "identity"}} {
		for steps, finished := 0, false; !finished; steps++ {
			disk := vfs.NewMem()
			if first, err := objstore.OpenDir(killedAfter(disk, steps), root); err == nil {
				finished = first.PutIfAbsent(t.Context(), keys.first, []byte("x")) == nil
			}
			second := openDir(t, disk, root)
			if _, err := second.Get(t.Context(), keys.second, 1); err != nil {
				if err := second.Put(t.Context(), keys.second, []byte("x")); err != nil {
					t.Fatal(err)
				}
			}
			after := openDir(t, disk.Crash(rand.New(rand.NewPCG(0, 0)), 0), root)
			if _, err := after.Get(t.Context(), keys.second, 1); err != nil {
				t.Errorf("the writer of %s was killed after %d steps: %v", keys.first, steps, err)
			}
		}
	}
}

func TestDirOpensOnAReadOnlyImage(t *testing.T) {
	disk := vfs.NewMem()
	if err := openDir(t, disk, "schemas").Put(t.Context(), "a.avsc", []byte("x")); err != nil {
		t.Fatal(err)
	}
	image := vfstest.Wrap(disk, func(op vfstest.Op, _ string) error {
		if op == vfstest.Open {
			return nil
		}
		return syscall.EINVAL
	})
	if _, err := openDir(t, image, "schemas").Get(t.Context(), "a.avsc", 1); err != nil {
		t.Fatal(err)
	}
}

func openDir(t *testing.T, fsys vfs.FS, root string) objstore.Store {
	dir, err := objstore.OpenDir(fsys, root)
	if err != nil {
		t.Fatal(err)
	}
	return dir
}
