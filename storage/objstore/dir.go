package objstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"sync"

	"github.com/picokafka/picokafka/storage/vfs"
)

// Dir is a bucket in a directory: an object is a file, and its key the path.
type Dir struct {
	fs   vfs.FS
	root string

	durableDirs sync.Map // The few in which this process has written.
}

// OpenDir opens the bucket at root, and creates the directory if need be.
func OpenDir(fsys vfs.FS, root string) (*Dir, error) {
	if err := vfs.MkdirAll(fsys, root); err != nil {
		return nil, err
	}
	// The cluster's mark may be here, readable but not yet durable.
	if err := vfs.SyncInherited(fsys, root); err != nil {
		return nil, err
	}
	return &Dir{fs: fsys, root: root}, nil
}

// OpenExistingDir is OpenDir for a reader: it creates nothing.
func OpenExistingDir(fsys vfs.FS, root string) (*Dir, error) {
	if _, err := fsys.List(root); err != nil {
		return nil, err
	}
	return &Dir{fs: fsys, root: root}, nil
}

// Locate implements Store.
func (d *Dir) Locate(key string) string { return filepath.Join(d.root, key) }

// Put implements Store.
func (d *Dir) Put(_ context.Context, key string, parts ...[]byte) error {
	path := d.Locate(key)
	temp := path + ".tmp"
	err := d.inDirOf(path, func() error { return vfs.WriteTail(d.fs, temp, 0, parts...) })
	if err == nil {
		err = d.fs.Rename(temp, path)
	}
	if err != nil {
		_ = d.fs.Remove(temp)
		return err
	}
	return d.fs.SyncDir(filepath.Dir(path))
}

// PutIfAbsent implements Store.
func (d *Dir) PutIfAbsent(_ context.Context, key string, data []byte) error {
	path := d.Locate(key)
	temp := fmt.Sprintf("%s.%x.tmp", path, rand.Uint64()) // Rivals must not share it.
	defer func() { _ = d.fs.Remove(temp) }()
	if err := d.inDirOf(path, func() error { return vfs.WriteTail(d.fs, temp, 0, data) }); err != nil {
		return err
	}
	err := d.fs.Link(temp, path)
	if errors.Is(err, fs.ErrExist) {
		err = fmt.Errorf("%s: %w", path, ErrExists)
	} else if err != nil {
		return err
	}
	// The loser syncs too: it is about to rely on the winner's object.
	if syncErr := d.fs.SyncDir(filepath.Dir(path)); syncErr != nil {
		return syncErr
	}
	return err
}

// Link implements Linker.
func (d *Dir) Link(_ context.Context, key, source string, pos int64, trailer []byte) error {
	path := d.Locate(key)
	if err := d.inDirOf(path, func() error { return d.fs.Link(source, path) }); errors.Is(err, vfs.ErrSync) {
		return err
	} else if err != nil {
		return fmt.Errorf("%w: %w", ErrCannotLink, err)
	}
	if err := vfs.WriteTail(d.fs, path, pos, trailer); err != nil {
		return err
	}
	return d.fs.SyncDir(filepath.Dir(path))
}

// inDirOf runs create once path's directory is durable. That the directory
// exists proves nothing, since its maker may not have synced it.
func (d *Dir) inDirOf(path string, create func() error) error {
	dir := filepath.Dir(path)
	if _, known := d.durableDirs.Load(dir); known {
		if err := create(); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if err := vfs.MkdirAll(d.fs, dir); err != nil {
		return err
	}
	d.durableDirs.Store(dir, struct{}{})
	return create()
}

// Get implements Store.
func (d *Dir) Get(_ context.Context, key string, maxBytes int64) ([]byte, error) {
	data, err := vfs.ReadFile(d.fs, d.Locate(key), maxBytes)
	return data, d.readError(key, err)
}

// ReadAt implements Store.
func (d *Dir) ReadAt(_ context.Context, key string, pos int64, parts ...[]byte) error {
	r, err := d.fs.Open(d.Locate(key))
	if err != nil {
		return d.readError(key, err)
	}
	defer func() { _ = r.Close() }()
	for _, part := range parts {
		if n, err := r.ReadAt(part, pos); n < len(part) {
			return d.readError(key, err)
		}
		pos += int64(len(part))
	}
	return nil
}

func (d *Dir) readError(key string, err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s: %w", d.Locate(key), ErrNotFound)
	case errors.Is(err, io.EOF):
		return fmt.Errorf("%s: %w", d.Locate(key), io.ErrUnexpectedEOF)
	default:
		return err
	}
}

// Delete implements Store.
func (d *Dir) Delete(_ context.Context, key string) error {
	path := d.Locate(key)
	if err := vfs.RemoveIfPresent(d.fs, path); err != nil {
		return err
	}
	if err := d.fs.SyncDir(filepath.Dir(path)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// List implements Store. It shows files that a crash left half written, so
// that a sweep for unreferenced keys removes them too.
func (d *Dir) List(_ context.Context, dir string) ([]string, error) {
	keys, err := d.fs.List(d.Locate(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for i, name := range keys {
		keys[i] = dir + name
	}
	return keys, err
}
