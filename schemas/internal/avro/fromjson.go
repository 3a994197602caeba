package avro

import (
	"encoding/base64"
	"encoding/binary"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/picokafka/picokafka/schemas/internal/fault"
	"github.com/picokafka/picokafka/schemas/internal/jsontree"
)

// Unions are resolved by trial and defaults nest, so work is bounded apart from output.
const (
	baseSteps    = 100_000
	stepsPerByte = 64
)

// FromJSON appends plain JSON to dst as a datum of at most limit bytes.
func (s *Schema) FromJSON(dst, text []byte, limit int) ([]byte, error) {
	tree, bad := jsontree.Parse(text, fault.MaxDepth)
	if bad != nil {
		return nil, bad
	}
	e := newEncoder(dst, len(text), limit)
	if err := e.encode(s.root, tree); err != nil {
		return nil, err
	}
	// The walker has limits of its own, and what is stored must pass them.
	return e.out, s.CheckDatum(e.out[len(dst):]).OrNil()
}

type encoder struct {
	out          []byte
	start, limit int
	stepsLeft    int
	// inDefault selects the schema's notation for bytes, one character for each, over base64.
	inDefault bool
	// stopped is why the encoder gave up. No other branch of a union can mend it.
	stopped error
}

func newEncoder(dst []byte, textBytes, limit int) *encoder {
	return &encoder{out: dst, start: len(dst), limit: limit, stepsLeft: baseSteps + stepsPerByte*textBytes}
}

func (e *encoder) encode(n *node, v *jsontree.Value) error {
	bad := e.value(n, v, 0)
	if !e.spend(0) {
		return e.stopped
	}
	return bad.OrNil()
}

func (e *encoder) spend(steps int) bool {
	switch e.stepsLeft -= steps; {
	case e.stopped != nil:
	case len(e.out)-e.start > e.limit:
		e.stopped = fault.ErrTooLarge
	case e.stepsLeft < 0:
		e.stopped = fault.New("matching it to the schema's unions and defaults takes too many steps")
	}
	return e.stopped == nil
}

// fit says how well a kind of JSON suits a type. A union tries its best fits first.
type fit uint8

const (
	noFit fit = iota
	// converted is a string that stands for something else, or a number that may lose digits.
	converted
	approximate
	exact
)

func (n *node) fit(kind jsontree.Kind) fit {
	switch {
	case kind == jsontree.Number && n.logical == decimal:
		return exact
	case kind == jsontree.Number && n.kind == kindDouble:
		return approximate
	case kind == jsontree.Number && n.kind == kindFloat, kind == jsontree.String && n.kind >= kindInt && n.kind <= kindBytes,
		kind == jsontree.String && n.kind == kindFixed:
		return converted
	case kind == jsonKinds[n.kind]:
		return exact
	}
	return noFit
}

var jsonKinds = [...]jsontree.Kind{
	kindNull: jsontree.Null, kindBoolean: jsontree.Boolean,
	kindInt: jsontree.Number, kindLong: jsontree.Number, kindFloat: jsontree.Number, kindDouble: jsontree.Number,
	kindBytes: jsontree.String, kindString: jsontree.String, kindEnum: jsontree.String, kindFixed: jsontree.String,
	kindRecord: jsontree.Object, kindMap: jsontree.Object, kindArray: jsontree.Array,
}

func (e *encoder) value(n *node, v *jsontree.Value, depth int) *fault.Violation {
	switch {
	case !e.spend(1 + len(v.Text)/stepsPerByte):
		return fault.New("stopped")
	case n.kind == kindUnion:
		return e.union(n, v, depth)
	case n.fit(v.Kind) == noFit:
		return fault.New("expected %s, not %s", n, v.Kind)
	case v.Kind >= jsontree.Array && depth >= fault.MaxDepth:
		return fault.TooDeep()
	}
	switch n.kind {
	case kindBoolean:
		e.out = append(e.out, 0)
		if v.Text == "true" {
			e.out[len(e.out)-1] = 1
		}
	case kindInt, kindLong:
		return e.integer(n, v.Text)
	case kindFloat, kindDouble:
		return e.float(n, v.Text)
	case kindString:
		e.string(v.Text)
	case kindBytes, kindFixed:
		return e.bytes(n, v)
	case kindEnum:
		index, ok := n.index[v.Text]
		if !ok {
			return fault.New("%s is not a symbol of %s", fault.Quote(v.Text), n)
		}
		e.long(int64(index))
	case kindRecord:
		return e.record(n, v, depth+1)
	case kindArray, kindMap:
		return e.collection(n, v, depth+1)
	}
	return nil
}

func (e *encoder) long(value int64) { e.out = binary.AppendVarint(e.out, value) }

func (e *encoder) string(text string) {
	e.long(int64(len(text)))
	e.out = append(e.out, text...)
}

// union writes the first branch that takes v. If none does, the refusal that
// got furthest in says the most.
func (e *encoder) union(n *node, v *jsontree.Value, depth int) (best *fault.Violation) {
	start := len(e.out)
	e.spend(len(n.branches) / 8)
	for want := exact; want > noFit; want-- {
		for i, branch := range n.branches {
			// A default belongs to the first branch that takes it, however well.
			if fit := branch.fit(v.Kind); fit == noFit || (fit != want && !e.inDefault) {
				continue
			}
			e.long(int64(i))
			bad := e.value(branch, v, depth)
			if bad == nil || e.stopped != nil {
				return bad
			}
			if e.out = e.out[:start]; best == nil || len(bad.Path) > len(best.Path) {
				best = bad
			}
		}
		if e.inDefault {
			break
		}
	}
	if best == nil {
		return fault.New("expected %s, not %s", n.choices(), v.Kind)
	}
	return best
}

func (n *node) choices() string {
	const maxListed = 8
	var names []string
	for _, branch := range n.branches[:min(len(n.branches), maxListed)] {
		names = append(names, branch.String())
	}
	if len(n.branches) > maxListed {
		names = append(names, "others")
	}
	return strings.Join(names, " or ")
}

func (e *encoder) integer(n *node, text string) *fault.Violation {
	value, bad := parseInteger(n, text)
	if bad == nil && n.kind == kindInt && value != int64(int32(value)) {
		return fault.New("%d does not fit an int", value)
	}
	e.long(value)
	return bad
}

func parseInteger(n *node, text string) (int64, *fault.Violation) {
	if value, err := strconv.ParseInt(text, 10, 64); err == nil {
		return value, nil
	}
	if jsontree.IsNumber(text) {
		if exactly, _ := new(big.Rat).SetString(text); exactly.IsInt() && exactly.Num().IsInt64() {
			return exactly.Num().Int64(), nil
		}
	} else if clock, ok := clocks[n.logical]; ok {
		return clock.parse(text)
	}
	return 0, fault.New("expected a whole number of at most 64 bits, not %s", fault.Quote(text))
}

func (e *encoder) float(n *node, text string) *fault.Violation {
	bits := 64
	if n.kind == kindFloat {
		bits = 32
	}
	value, err := strconv.ParseFloat(text, bits)
	switch {
	case err != nil || (!jsontree.IsNumber(text) && text != "NaN" && text != "Infinity" && text != "-Infinity"):
		return fault.New("%s is not a %s", fault.Quote(text), n)
	case n.kind == kindFloat:
		e.out = binary.LittleEndian.AppendUint32(e.out, math.Float32bits(float32(value)))
	default:
		e.out = binary.LittleEndian.AppendUint64(e.out, math.Float64bits(value))
	}
	return nil
}

func (e *encoder) bytes(n *node, v *jsontree.Value) (bad *fault.Violation) {
	var content []byte
	switch {
	case e.inDefault && v.Kind == jsontree.String:
		content, bad = latin1Bytes(v.Text)
	case n.logical == decimal:
		content, bad = decimalBytes(n, v.Text)
	default:
		var err error
		if content, err = base64.StdEncoding.DecodeString(v.Text); err != nil {
			bad = fault.New("expected base64: %v", err)
		}
	}
	switch {
	case bad != nil:
		return bad
	case n.kind == kindBytes:
		e.long(int64(len(content)))
	case len(content) != n.size:
		return fault.New("%s takes %d bytes, not %d", n, n.size, len(content))
	}
	e.out = append(e.out, content...)
	return nil
}

func latin1Bytes(text string) (content []byte, bad *fault.Violation) {
	for _, r := range text {
		if r > math.MaxUint8 {
			return nil, fault.New("%q is not a byte", r)
		}
		content = append(content, byte(r))
	}
	return content, nil
}

func (e *encoder) record(n *node, v *jsontree.Value, depth int) *fault.Violation {
	var few [32]*jsontree.Value
	given := slices.Grow(few[:0], len(n.fields))[:len(n.fields)]
	e.spend(len(v.Items) + len(n.fields)/8)
	for i := range v.Items {
		// A schema's own default may carry extras, as Avro's libraries allow.
		if index, ok := n.index[v.Items[i].Key]; ok {
			given[index] = &v.Items[i]
		} else if !e.inDefault {
			return fault.New("not a field of %s", n).InField(v.Items[i].Key)
		}
	}
	for i, f := range n.fields {
		if bad := e.field(f, given[i], depth); bad != nil {
			return bad.InField(f.name)
		}
	}
	return nil
}

func (e *encoder) field(f *field, given *jsontree.Value, depth int) *fault.Violation {
	if given != nil {
		return e.value(f.typ, given, depth)
	}
	if f.fallback == nil {
		return fault.New("missing, and it has no default")
	}
	outer := e.inDefault
	e.inDefault = true
	bad := e.value(f.typ, f.fallback, depth)
	e.inDefault = outer
	return bad
}

func (e *encoder) collection(n *node, v *jsontree.Value, depth int) *fault.Violation {
	if len(v.Items) > 0 {
		e.long(int64(len(v.Items)))
	}
	for i := range v.Items {
		item := &v.Items[i]
		if n.kind == kindMap {
			e.spend(len(item.Key) / stepsPerByte)
			e.string(item.Key)
		}
		if bad := e.value(n.items, item, depth); bad != nil && n.kind == kindMap {
			return bad.InField(item.Key)
		} else if bad != nil {
			return bad.InItem(i)
		}
	}
	e.long(0)
	return nil
}
