package avro

import (
	"encoding/base64"
	"encoding/binary"
	"math"
	"strconv"

	"github.com/picokafka/picokafka/schemas/internal/fault"
	"github.com/picokafka/picokafka/schemas/internal/jsontree"
)

// ToJSON checks a datum and appends it to dst as plain JSON of at most limit bytes.
func (s *Schema) ToJSON(dst, data []byte, limit int) ([]byte, error) {
	if bad := s.CheckDatum(data); bad != nil {
		return nil, bad
	}
	d := decoder{in: walker{data: data}, out: dst, start: len(dst), limit: limit}
	bad := d.value(s.root)
	if d.full() {
		return nil, fault.ErrTooLarge
	}
	return d.out, bad.OrNil()
}

// decoder reads a datum that passed the walker. Every value writes something,
// so the limit on output also bounds its time.
type decoder struct {
	in           walker
	at           int
	out          []byte
	start, limit int
}

func (d *decoder) full() bool { return len(d.out)-d.start > d.limit }

func (d *decoder) long() (value int64) {
	value, d.at = d.in.long(d.at)
	return value
}

func (d *decoder) take(size int) []byte {
	d.at += size
	return d.in.data[d.at-size : d.at]
}

func (d *decoder) value(n *node) *fault.Violation {
	if d.full() {
		return fault.New("stopped")
	}
	switch n.kind {
	case kindNull:
		d.out = append(d.out, "null"...)
	case kindBoolean:
		d.out = strconv.AppendBool(d.out, d.take(1)[0] == 1)
	case kindInt, kindLong:
		d.out = strconv.AppendInt(d.out, d.long(), 10)
	case kindFloat:
		d.float(float64(math.Float32frombits(binary.LittleEndian.Uint32(d.take(4)))), 32)
	case kindDouble:
		d.float(math.Float64frombits(binary.LittleEndian.Uint64(d.take(8))), 64)
	case kindString:
		d.out = jsontree.AppendString(d.out, d.take(int(d.long())))
	case kindBytes:
		return d.bytes(n, d.take(int(d.long())))
	case kindFixed:
		return d.bytes(n, d.take(n.size))
	case kindEnum:
		d.out = jsontree.AppendString(d.out, n.symbols[d.long()])
	case kindUnion:
		return d.value(n.branches[d.long()])
	case kindRecord:
		return d.record(n)
	case kindArray:
		return d.collection(n, "[]")
	case kindMap:
		return d.collection(n, "{}")
	}
	return nil
}

func (d *decoder) float(value float64, bits int) {
	switch size := math.Abs(value); {
	case math.IsNaN(value):
		d.out = append(d.out, `"NaN"`...)
	case math.IsInf(value, 1):
		d.out = append(d.out, `"Infinity"`...)
	case math.IsInf(value, -1):
		d.out = append(d.out, `"-Infinity"`...)
	case size != 0 && (size < 1e-6 || size >= 1e21): // Where JavaScript turns to exponents.
		d.out = strconv.AppendFloat(d.out, value, 'e', -1, bits)
	default:
		d.out = strconv.AppendFloat(d.out, value, 'f', -1, bits)
	}
}

func (d *decoder) bytes(n *node, content []byte) (bad *fault.Violation) {
	if n.logical == decimal {
		d.out, bad = appendDecimal(d.out, n, content)
		return bad
	}
	d.out = append(base64.StdEncoding.AppendEncode(append(d.out, '"'), content), '"')
	return nil
}

func (d *decoder) record(n *node) *fault.Violation {
	d.out = append(d.out, '{')
	for i, f := range n.fields {
		if i > 0 {
			d.out = append(d.out, ',')
		}
		d.out = append(jsontree.AppendString(d.out, f.name), ':')
		if bad := d.value(f.typ); bad != nil && d.full() {
			return bad
		} else if bad != nil {
			return bad.InField(f.name)
		}
	}
	d.out = append(d.out, '}')
	return nil
}

func (d *decoder) collection(n *node, brackets string) *fault.Violation {
	d.out = append(d.out, brackets[0])
	var left int64
	for index := 0; ; index, left = index+1, left-1 {
		if left == 0 {
			left, _, d.at = d.in.block(d.at)
		}
		if left == 0 {
			d.out = append(d.out, brackets[1])
			return nil
		}
		if index > 0 {
			d.out = append(d.out, ',')
		}
		var key []byte
		if n.kind == kindMap {
			key = d.take(int(d.long()))
			d.out = append(jsontree.AppendString(d.out, key), ':')
		}
		if bad := d.value(n.items); bad != nil && n.kind == kindMap {
			return bad.InField(string(key))
		} else if bad != nil {
			return bad.InItem(index)
		}
	}
}
