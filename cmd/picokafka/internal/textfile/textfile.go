// Package textfile reads small files that hold secrets, as any editor may have saved them.
//
// Invariants:
//   - No error repeats the file's content or its path, in whose place a secret is easily given.
package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read returns the file as UTF-8 with no byte order mark. It may be in UTF-16 if it starts with one.
func Read(path string, maxBytes int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, withoutPath(err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, int64(maxBytes)+1))
	if err != nil {
		return nil, withoutPath(err)
	}
	if len(data) > maxBytes {
		return nil, fmt.Errorf("the file has more than %d bytes", maxBytes)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	// Files that were joined have a mark each.
	return bytes.ReplaceAll(text, []byte("\uFEFF"), nil), err
}

// ReadRegular is Read for a file that will be read again, which a pipe cannot be.
func ReadRegular(path string, maxBytes int) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	return Read(path, maxBytes)
}

func withoutPath(err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	return fmt.Errorf("cannot read the file: %w", err)
}
