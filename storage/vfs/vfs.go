// Package vfs is the narrow file system that the WAL and the file bucket use,
// so that tests can put faults and power loss beneath them.
//
// What callers may assume of a disk:
//   - A file's bytes are durable once Sync returns, and a name once SyncDir of
//     its directory returns. Anything else may survive a crash in any part.
//   - A write damages no block that it does not touch.
package vfs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"syscall"
)

// BlockSize is the unit of writing. Whole blocks allow direct I/O, and a torn
// write cannot reach bytes that an earlier write made durable.
const BlockSize = 4096

var (
	// ErrLocked means that another process holds the lock.
	ErrLocked = errors.New("locked by another process")
	// ErrSync is wrapped by a failed Sync or SyncDir. The system may have dropped
	// the unwritten bytes, so a second sync that succeeds would prove nothing.
	ErrSync = errors.New("sync failed")
)

// FS is a file system. A missing name is fs.ErrNotExist and a taken one fs.ErrExist.
type FS interface {
	// Create opens a file for writing, and keeps its bytes if it exists.
	Create(name string) (Writer, error)
	Open(name string) (Reader, error)
	// Remove deletes a file or an empty directory.
	Remove(name string) error
	Rename(from, to string) error
	Link(from, to string) error
	Mkdir(dir string) error
	// List returns the sorted names in a directory.
	List(dir string) ([]string, error)
	SyncDir(dir string) error
	// Lock locks an existing file or directory until Close or the process's end.
	Lock(name string) (io.Closer, error)
}

// Writer is a file open for writing, by one goroutine at a time.
type Writer interface {
	// WriteBlocks writes parts end to end at pos, a multiple of BlockSize, and
	// pads the last block with zeros.
	WriteBlocks(pos int64, parts ...[]byte) error
	Truncate(size int64) error
	Sync() error
	io.Closer
}

// Reader is a file open for reading, by one goroutine at a time.
type Reader interface {
	io.ReaderAt
	Size() (int64, error)
	io.Closer
}

// RoundUp returns the first multiple of BlockSize at or above n.
func RoundUp[N int | int64](n N) N { return (n + BlockSize - 1) &^ (BlockSize - 1) }

// MkdirAll makes dir and its missing parents, durably. A directory gets no child
// before its own name is synced, so only the deepest that exists can be in doubt.
func MkdirAll(fsys FS, dir string) error {
	dir = filepath.Clean(dir)
	parent := filepath.Dir(dir)
	if parent != filepath.Dir(parent) && isMissing(fsys, dir) {
		if err := MkdirAll(fsys, parent); err != nil {
			return err
		}
	}
	err := fsys.Mkdir(dir)
	if errors.Is(err, fs.ErrExist) {
		return SyncInherited(fsys, parent)
	}
	if err != nil {
		return err
	}
	if err = fsys.SyncDir(parent); err != nil {
		_ = fsys.Remove(dir) // A retry must not mistake it for durable.
	}
	return err
}

func isMissing(fsys FS, name string) bool {
	r, err := fsys.Open(name)
	if err == nil {
		_ = r.Close()
	}
	return errors.Is(err, fs.ErrNotExist)
}

// SyncInherited syncs the names that a killed process may have left in dir. It passes
// over a directory that can hold none of ours, such as the read-only root of a container.
func SyncInherited(fsys FS, dir string) error {
	err := fsys.SyncDir(dir)
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) || errors.Is(err, syscall.EINVAL) {
		return nil
	}
	return err
}

// WriteTail makes parts the end of the named file from pos on, and syncs the
// file but not its name.
func WriteTail(fsys FS, name string, pos int64, parts ...[]byte) (err error) {
	w, err := fsys.Create(name)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, w.Close()) }()
	if err := w.WriteBlocks(pos, parts...); err != nil {
		return err
	}
	for _, part := range parts {
		pos += int64(len(part))
	}
	if err := w.Truncate(pos); err != nil {
		return err
	}
	return w.Sync()
}

// ReadFile returns the whole of a file of at most maxBytes.
func ReadFile(fsys FS, name string, maxBytes int64) (data []byte, err error) {
	r, err := fsys.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, r.Close()) }()
	size, err := r.Size()
	if err != nil {
		return nil, err
	}
	if size > maxBytes {
		return nil, fmt.Errorf("%s holds %d bytes, more than the %d expected", name, size, maxBytes)
	}
	data = make([]byte, size)
	_, err = io.ReadFull(io.NewSectionReader(r, 0, size), data)
	return data, err
}

// RemoveIfPresent deletes name, and takes its absence for success.
func RemoveIfPresent(fsys FS, name string) error {
	if err := fsys.Remove(name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
