package avro

import (
	"encoding/binary"
	"math"
	"unicode/utf8"

	"github.com/picokafka/picokafka/schemas/internal/fault"
)

const (
	// maxEmptyItems bounds the items of a record that take no bytes, such as
	// nulls, which a consumer must still allocate.
	maxEmptyItems = 65_536
	maxIntBytes   = 5
	// failed is the position that a walk returns once it has set walker.bad.
	failed = -1
)

// CheckDatum refuses anything but exactly one value of the schema.
func (s *Schema) CheckDatum(data []byte) *fault.Violation {
	w := walker{data: data}
	w.finish(w.value(s.root, 0, 0))
	return w.bad
}

// walker steps over encoded values. Its methods take the position of a value
// and return that of the next, or failed.
type walker struct {
	data       []byte
	emptyItems int64
	bad        *fault.Violation
}

func (w *walker) fail(bad *fault.Violation) int {
	w.bad = bad
	return failed
}

func (w *walker) finish(at int) {
	if at != failed && at != len(w.data) {
		w.fail(fault.New("%d bytes follow the end of the value", len(w.data)-at))
	}
}

func (w *walker) value(n *node, at, depth int) int {
	switch n.kind {
	case kindString:
		return w.string(at)
	case kindLong:
		_, at = w.long(at)
	case kindInt:
		_, at = w.int(at)
	case kindBytes:
		_, at = w.bytes(at)
	case kindBoolean:
		if at < len(w.data) && w.data[at] > 1 {
			return w.fail(fault.New("a boolean is 0 or 1, not %d", w.data[at]))
		}
		return w.skip(at, 1)
	case kindFloat:
		return w.skip(at, 4)
	case kindDouble:
		return w.skip(at, 8)
	case kindFixed:
		return w.skip(at, n.size)
	case kindEnum, kindUnion:
		return w.choice(n, at, depth)
	case kindRecord:
		return w.record(n, at, depth+1)
	case kindArray, kindMap:
		return w.collection(n, at, depth+1)
	}
	return at
}

func (w *walker) skip(at, size int) int {
	if size > len(w.data)-at {
		return w.fail(fault.New("cut short: %d bytes are needed and %d are left", size, len(w.data)-at))
	}
	return at + size
}

func (w *walker) long(at int) (value int64, next int) {
	if at < len(w.data) && w.data[at] < 0x80 {
		b := int64(w.data[at])
		return b>>1 ^ -(b & 1), at + 1
	}
	value, size := binary.Varint(w.data[at:])
	switch {
	case size == 0:
		return 0, w.fail(fault.New("cut short"))
	case size < 0:
		return 0, w.fail(fault.New("an integer of more than 64 bits"))
	}
	return value, at + size
}

func (w *walker) int(at int) (value int64, next int) {
	value, next = w.long(at)
	if value < math.MinInt32 || value > math.MaxInt32 || next-at > maxIntBytes {
		return 0, w.fail(fault.New("an int of more than 32 bits"))
	}
	return value, next
}

func (w *walker) bytes(at int) (content []byte, next int) {
	size, at := w.long(at)
	if at == failed {
		return nil, failed
	}
	if size < 0 || size > int64(len(w.data)-at) {
		return nil, w.fail(fault.New("a length of %d where %d bytes are left", size, len(w.data)-at))
	}
	return w.data[at : at+int(size)], at + int(size)
}

func (w *walker) string(at int) int {
	text, at := w.bytes(at)
	if !utf8.Valid(text) {
		return w.fail(fault.New("a string that is not UTF-8"))
	}
	return at
}

func (w *walker) choice(n *node, at, depth int) int {
	index, at := w.int(at)
	switch {
	case at == failed:
		return failed
	case index < 0 || index >= int64(n.size):
		return w.fail(fault.New("index %d is outside the %s, which has %d choices", index, n, n.size))
	case n.kind == kindUnion:
		return w.value(n.branches[index], at, depth)
	}
	return at
}

func (w *walker) record(n *node, at, depth int) int {
	if depth > fault.MaxDepth {
		return w.fail(fault.TooDeep())
	}
	for _, f := range n.stored {
		if at = w.value(f.typ, at, depth); at == failed {
			return w.fail(w.bad.InField(f.name))
		}
	}
	return at
}

// block reads the head of a block of items. size is negative unless the block states it.
func (w *walker) block(at int) (count, size int64, next int) {
	if count, at = w.long(at); count >= 0 {
		return count, -1, at
	}
	if size, at = w.long(at); size < 0 || count == math.MinInt64 {
		return 0, 0, w.fail(fault.New("a block with a negative size"))
	}
	return -count, size, at
}

func (w *walker) collection(n *node, at, depth int) int {
	if depth > fault.MaxDepth {
		return w.fail(fault.TooDeep())
	}
	for index := 0; ; {
		count, size, start := w.block(at)
		if start == failed || count == 0 {
			return start
		}
		if at = w.items(n, start, depth, index, count); at == failed {
			return failed
		}
		// A reader that skips the block by its size must land where one that reads it does.
		if size >= 0 && size != int64(at-start) {
			return w.fail(fault.New("a block of %d bytes claims to have %d", at-start, size))
		}
		index += int(count)
	}
}

func (w *walker) items(n *node, at, depth, first int, count int64) int {
	if at = w.admit(at, count, n.kind == kindArray && n.items.empty); at == failed {
		return failed
	}
	for i := range int(count) {
		key := at
		if n.kind == kindMap {
			if at = w.string(at); at == failed {
				return failed
			}
		} else if n.items.empty {
			break
		}
		if at = w.value(n.items, at, depth); at != failed {
			continue
		}
		if n.kind == kindArray {
			return w.fail(w.bad.InItem(first + i))
		}
		name, _ := w.bytes(key)
		return w.fail(w.bad.InField(string(name)))
	}
	return at
}

// admit refuses a count of items that the rest of the data cannot justify.
func (w *walker) admit(at int, count int64, empty bool) int {
	switch {
	case empty && count > maxEmptyItems-w.emptyItems:
		return w.fail(fault.New("more than %d items that take no bytes", maxEmptyItems))
	case empty:
		w.emptyItems += count
	case count > int64(len(w.data)-at):
		return w.fail(fault.New("%d items cannot fit in the %d bytes that are left", count, len(w.data)-at))
	}
	return at
}
