// Package shape walks a Kafka request without decoding it.
//
// A decoder sizes its slices and maps by the counts that a request claims, and
// a two-byte item on the wire can be a hundred bytes in memory. Walking first
// shows that the claimed items are there and tells what decoding them costs.
//
// Invariants:
//   - Check allocates nothing, and takes time linear in the request's size.
//   - kmsg decodes a request that passed into at most Cost.Items list items and
//     tagged fields, and copies at most Cost.TextBytes bytes.
package shape

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// MaxItems limits the list items of one request, at all depths together.
	MaxItems = 1 << 18
	// MaxStringBytes limits a string, as Kafka does.
	MaxStringBytes = math.MaxInt16
)

var (
	errNoLayout   = errors.New("no layout for this API")
	errTruncated  = errors.New("request ends inside a field")
	errLength     = errors.New("invalid length")
	errManyItems  = fmt.Errorf("request has more than %d items", MaxItems)
	errLongString = fmt.Errorf("string is longer than %d bytes", MaxStringBytes)
)

// Cost is what decoding a request takes.
type Cost struct {
	Items     int
	TextBytes int
}

// Check walks what follows the client id in a request of req's kind and
// version, and returns the body without the header's tagged fields. Bytes past
// the last field are tolerated, as in Kafka: librdkafka sends some.
func Check(req kmsg.Request, data []byte) (body []byte, cost Cost, err error) {
	layout, ok := layouts[kmsg.Key(req.Key())]
	if !ok {
		return nil, Cost{}, errNoLayout
	}
	w := walker{rest: data, version: req.GetVersion(), flexible: req.IsFlexible()}
	w.tags()
	body = w.rest
	w.fields(layout)
	w.tags()
	if w.err != nil {
		return nil, Cost{}, w.err
	}
	return body, w.cost, nil
}

// walker stops at its first fault: from then on every read yields zero.
type walker struct {
	rest     []byte
	version  int16
	flexible bool
	cost     Cost
	err      error
}

func (w *walker) fields(fields []field) {
	for i := range fields {
		f := &fields[i]
		if w.version < f.first || w.version > f.last {
			continue
		}
		switch f.kind {
		case kindFixed:
			w.take(f.size)
		case kindString:
			w.text()
		case kindBytes:
			w.take(w.length(4))
		case kindValues, kindStructs:
			w.list(f)
		case kindOptional:
			w.optional(f)
		}
	}
}

func (w *walker) text() {
	n := w.length(2)
	if n > MaxStringBytes {
		w.fail(errLongString)
	}
	w.cost.TextBytes += len(w.take(n))
}

func (w *walker) list(f *field) {
	n := w.length(4)
	w.count(n)
	for ; n > 0 && w.err == nil; n-- {
		w.fields(f.item)
		if f.kind == kindStructs {
			w.tags()
		}
	}
}

func (w *walker) optional(f *field) {
	if mark := w.take(1); len(mark) == 1 && int8(mark[0]) != -1 {
		w.fields(f.item)
		w.tags()
	}
}

// tags counts each byte of a tagged field as an item, since a field that kmsg
// knows may hold further tags, which are not walked.
func (w *walker) tags() {
	if !w.flexible {
		return
	}
	for n := w.uvarint(); n > 0 && w.err == nil; n-- {
		before := len(w.rest)
		w.uvarint()
		w.take(w.uvarint())
		w.count(before - len(w.rest))
	}
}

func (w *walker) count(items int) {
	if items > MaxItems-w.cost.Items {
		w.fail(errManyItems)
		return
	}
	w.cost.Items += items
}

// length reads a length that takes width bytes unless it is compact. Null is 0.
func (w *walker) length(width int) int {
	var n int
	if w.flexible {
		n = w.uvarint() - 1
	} else if b := w.take(width); len(b) == 2 {
		n = int(int16(binary.BigEndian.Uint16(b)))
	} else if len(b) == 4 {
		n = int(int32(binary.BigEndian.Uint32(b)))
	}
	if n < -1 {
		w.fail(errLength)
	}
	return max(n, 0)
}

func (w *walker) uvarint() int {
	v, n := binary.Uvarint(w.rest)
	switch {
	case n == 0:
		w.fail(errTruncated)
	case n < 0 || n > binary.MaxVarintLen32 || v > math.MaxInt32:
		w.fail(errLength)
	default:
		w.rest = w.rest[n:]
		return int(v)
	}
	return 0
}

func (w *walker) take(n int) []byte {
	if n > len(w.rest) {
		w.fail(errTruncated)
		return nil
	}
	taken := w.rest[:n]
	w.rest = w.rest[n:]
	return taken
}

func (w *walker) fail(err error) {
	if w.err == nil {
		w.err = err
	}
	w.rest = nil
}
