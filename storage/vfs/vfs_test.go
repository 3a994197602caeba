package vfs_test

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/picokafka/picokafka/storage/buffer"
	"github.com/picokafka/picokafka/storage/vfs"
	"github.com/picokafka/picokafka/storage/vfs/vfstest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func onEach(t *testing.T, test func(t *testing.T, fsys vfs.FS, dir string)) {
	for name, fsys := range map[string]vfs.FS{"os": vfs.OS{}, "mem": vfs.NewMem()} {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "a", "b")
			must(t, vfs.MkdirAll(fsys, dir))
			test(t, fsys, dir)
		})
	}
}

func TestWriteBlocksAtAnyAlignment(t *testing.T) {
	pool := buffer.NewPool(0)
	memory := pool.Get(10 << 20)
	defer memory.Release()
	_, _ = rand.NewChaCha8([32]byte{}).Read(memory.B)
	m := memory.B
	onEach(t, func(t *testing.T, fsys vfs.FS, dir string) {
		name := filepath.Join(dir, "f")
		for i, parts := range [][][]byte{
			{m[:1]}, {m[:4096]}, {m[:100_000]}, {m[1:100]}, {m[1 : 64<<10+1]}, {m[1:100_000]},
			{m[3 : 4<<20+3]}, {m[:9<<20]}, {m[:5], nil, m[4096 : 9<<20], m[7:9]},
		} {
			w, err := fsys.Create(name)
			must(t, err)
			must(t, errors.Join(w.Truncate(0), w.WriteBlocks(vfs.BlockSize, parts...), w.Sync(), w.Close()))
			want := slices.Concat(make([]byte, vfs.BlockSize), bytes.Join(parts, nil))
			want = append(want, make([]byte, vfs.RoundUp(len(want))-len(want))...)
			if got, err := vfs.ReadFile(fsys, name, 1<<30); err != nil || !bytes.Equal(got, want) {
				t.Fatalf("case %d: read %d bytes, %v; want %d", i, len(got), err, len(want))
			}
		}
	})
}

func TestReadAtAnyAlignment(t *testing.T) {
	data := make([]byte, 9<<20+5)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	onEach(t, func(t *testing.T, fsys vfs.FS, dir string) {
		name := filepath.Join(dir, "f")
		must(t, vfs.WriteTail(fsys, name, 0, data))
		r, err := fsys.Open(name)
		must(t, err)
		defer r.Close()
		for _, pos := range []int{0, 1, 4095, 4096, len(data) - 100_000, len(data)} {
			for _, size := range []int{1, 64 << 10, 100_000, 100_001, 9 << 20} {
				got, want := make([]byte, size), data[pos:min(pos+size, len(data))]
				n, err := r.ReadAt(got, int64(pos))
				if !bytes.Equal(got[:n], want) || errors.Is(err, io.EOF) != (n < size) {
					t.Fatalf("%d bytes at %d: got %d, %v", size, pos, n, err)
				}
			}
		}
	})
}

func TestLockExcludes(t *testing.T) {
	onEach(t, func(t *testing.T, fsys vfs.FS, dir string) {
		lock, err := fsys.Lock(dir)
		must(t, err)
		if _, err := fsys.Lock(dir); !errors.Is(err, vfs.ErrLocked) {
			t.Fatalf("a second lock gave %v", err)
		}
		must(t, lock.Close())
		lock, err = fsys.Lock(dir)
		must(t, err)
		must(t, lock.Close())
	})
}

func TestMkdirAllForgivesOnlyAParentThatCannotBeOurs(t *testing.T) {
	for cause, want := range map[error]error{syscall.EACCES: nil, syscall.EROFS: nil, syscall.EINVAL: nil, syscall.EIO: vfs.ErrSync} {
		disk := vfs.NewMem()
		must(t, disk.Mkdir("/volume"))
		err := vfs.MkdirAll(vfstest.Wrap(disk, func(op vfstest.Op, name string) error {
			if op == vfstest.SyncDir && name == "/" {
				return cause
			}
			return nil
		}), "/volume/objects")
		if !errors.Is(err, want) {
			t.Errorf("%v: got %v, want %v", cause, err, want)
		}
	}
}

func TestCrashDropsWhatWasNotSynced(t *testing.T) {
	m := vfs.NewMem()
	must(t, vfs.MkdirAll(m, "d"))
	must(t, vfs.WriteTail(m, "d/kept", 0, []byte("old")))
	must(t, m.SyncDir("d"))
	must(t, vfs.WriteTail(m, "d/unnamed", 0, []byte("synced, but its name is not")))
	w, err := m.Create("d/kept")
	must(t, err)
	must(t, w.WriteBlocks(0, []byte("new")))

	rng := rand.New(rand.NewPCG(0, 0))
	for keep, want := range map[float64]string{0: "old", 1: "new"} {
		after := m.Crash(rng, keep)
		data, err := vfs.ReadFile(after, "d/kept", vfs.BlockSize)
		_, unnamed := after.Open("d/unnamed")
		if err != nil || string(data[:3]) != want || errors.Is(unnamed, fs.ErrNotExist) != (keep == 0) {
			t.Errorf("keeping %v left %.3q, %v, %v", keep, data, err, unnamed)
		}
	}
}
