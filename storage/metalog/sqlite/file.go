package sqlite

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/picokafka/picokafka/storage/vfs"
)

// createFile makes sure that path exists and will survive a power loss. It
// returns the file's real path, so that all its names share one lock.
func createFile(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	if err := vfs.MkdirAll(vfs.OS{}, filepath.Dir(path)); err != nil {
		return "", err
	}
	// Never open an existing file: closing it would drop SQLite's own locks.
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil {
		err = file.Close()
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	if path, err = filepath.EvalSymlinks(path); err != nil {
		return "", err
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return "", errors.New("it is not a regular file")
	}
	return path, vfs.OS{}.SyncDir(filepath.Dir(path))
}

// lockFile holds path until the file is closed or the process ends. The file
// is never removed: two processes could then lock two files of one name.
func lockFile(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err = unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); err == nil {
		return file, nil
	}
	_ = file.Close() // The failure to lock is the one to report.
	if errors.Is(err, unix.EWOULDBLOCK) {
		return nil, errors.New("it is in use by another picokafka process")
	}
	return nil, fmt.Errorf("lock %s: %w", path, err)
}
