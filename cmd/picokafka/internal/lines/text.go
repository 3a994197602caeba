package lines

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Text reads a small input whole. A byte order mark picks UTF-8 or UTF-16, and is dropped.
func Text(in io.Reader, name string, maxBytes int) ([]byte, error) {
	raw, err := io.ReadAll(io.LimitReader(in, int64(maxBytes)+1))
	if err != nil {
		return nil, err
	}
	if len(raw) > maxBytes {
		return nil, fmt.Errorf("%s is over %d bytes", name, maxBytes)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	return text, err
}

// FileText is Text for a file.
func FileText(path string, maxBytes int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return Text(file, path, maxBytes)
}
