package lines

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/transform"
)

// decoder turns input into UTF-8. Nil leaves it as it is.
//
// Damage must come out as bytes that are not UTF-8, so that its line is refused.
// The library's decoders write U+FFFD instead, which would pass for text.
type decoder func(io.Reader) io.Reader

// damage is no part of any UTF-8 text.
const damage = 0xFF

func decoderNamed(name string) (decoder, error) {
	if name == "" || name == Binary {
		return nil, nil
	}
	encoding, err := htmlindex.Get(name)
	if err != nil {
		return nil, fmt.Errorf("--encoding %q is not known: give binary, or a name such as windows-1252, utf-16le or shift_jis", name)
	}
	switch canonical, _ := htmlindex.Name(encoding); canonical {
	case "utf-8":
		return nil, nil
	case "utf-16le":
		return wide{order: binary.LittleEndian, unitBytes: 2}.decode, nil
	case "utf-16be":
		return wide{order: binary.BigEndian, unitBytes: 2}.decode, nil
	}
	return func(r io.Reader) io.Reader {
		return transform.NewReader(r, transform.Chain(encoding.NewDecoder(), exposeDamage{}))
	}, nil
}

// sniff lets a byte order mark overrule fallback, and refuses what is packed. It leaves the mark in place.
func sniff(source *bufio.Reader, fallback decoder) (decoder, error) {
	if _, err := source.Peek(1); err != nil {
		return nil, err
	}
	for _, packed := range []struct{ magic, name string }{
		{"\x1f\x8b", "gzip"}, {"\x28\xb5\x2f\xfd", "zstd"}, {"\xfd7zXZ", "xz"}, {"PK\x03\x04", "zip, as a spreadsheet is"},
	} {
		if startsWith(source, packed.magic) {
			return nil, fmt.Errorf("the input is not text, but packed with %s: unpack or export it first", packed.name)
		}
	}
	switch {
	case startsWith(source, "\xef\xbb\xbf"):
		return nil, nil
	case startsWith(source, "\xff\xfe\x00\x00"):
		return wide{order: binary.LittleEndian, unitBytes: 4}.decode, nil
	case startsWith(source, "\x00\x00\xfe\xff"):
		return wide{order: binary.BigEndian, unitBytes: 4}.decode, nil
	case startsWith(source, "\xff\xfe"):
		return wide{order: binary.LittleEndian, unitBytes: 2}.decode, nil
	case startsWith(source, "\xfe\xff"):
		return wide{order: binary.BigEndian, unitBytes: 2}.decode, nil
	}
	return fallback, nil
}

// startsWith waits for a byte only while those before it match, so a short first line is not held up.
func startsWith(source *bufio.Reader, prefix string) bool {
	for i := range len(prefix) {
		if head, err := source.Peek(i + 1); err != nil || head[i] != prefix[i] {
			return false
		}
	}
	return true
}

// wide is UTF-16 or UTF-32.
type wide struct {
	transform.NopResetter
	order     binary.ByteOrder
	unitBytes int
}

func (w wide) decode(r io.Reader) io.Reader { return transform.NewReader(r, w) }

// Transform implements transform.Transformer.
func (w wide) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	for read < len(src) {
		r, size := w.next(src[read:])
		switch {
		case size > len(src)-read && !atEOF:
			return written, read, transform.ErrShortSrc
		case len(dst)-written < utf8.UTFMax:
			return written, read, transform.ErrShortDst
		case utf8.ValidRune(r):
			written += utf8.EncodeRune(dst[written:], r)
		default:
			dst[written] = damage
			written++
		}
		read = min(read+size, len(src))
	}
	return written, read, nil
}

// next returns no valid rune for damage, and for a size beyond src.
func (w wide) next(src []byte) (r rune, size int) {
	const invalid = -1
	switch {
	case len(src) < w.unitBytes:
		return invalid, w.unitBytes
	case w.unitBytes == 4:
		return rune(w.order.Uint32(src)), 4
	}
	r = rune(w.order.Uint16(src))
	if !utf16.IsSurrogate(r) {
		return r, 2
	}
	if len(src) < 4 {
		return invalid, 4
	}
	if r = utf16.DecodeRune(r, rune(w.order.Uint16(src[2:]))); r != utf8.RuneError {
		return r, 4
	}
	return invalid, 2
}

// exposeDamage follows the decoder of an encoding from before Unicode, whose text has no U+FFFD of its own.
type exposeDamage struct{ transform.NopResetter }

// Transform implements transform.Transformer.
func (exposeDamage) Transform(dst, src []byte, _ bool) (written, read int, err error) {
	for read < len(src) {
		r, size := utf8.DecodeRune(src[read:]) // A decoder writes whole runes.
		if len(dst)-read < size {
			return read, read, transform.ErrShortDst
		}
		copy(dst[read:], src[read:read+size])
		if r == utf8.RuneError {
			dst[read] = damage
		}
		read += size
	}
	return read, read, nil
}
