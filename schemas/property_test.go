package schemas_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/linkedin/goavro/v2"

	"github.com/picokafka/picokafka/schemas"
)

// Each seed makes one schema, and a failure names its seed.
const seeds = 300

// avroType is a random schema, with a maker of its values as ToJSON writes them and as goavro holds them.
type avroType struct {
	schema, branchName string
	value              func() (text string, native any)
}

type generator struct {
	*rand.Rand
	names int
}

func newGenerator(seed uint64) *generator { return &generator{Rand: rand.New(rand.NewPCG(seed, 0))} }

func marshal(value any) string {
	text, _ := json.Marshal(value) // Only numbers, strings and bytes come here.
	return string(text)
}

func (g *generator) int64() int64 { return int64(g.Uint64()) >> g.IntN(64) }

func (g *generator) string() string {
	var text strings.Builder
	for range g.IntN(5) {
		text.WriteRune([]rune("a0 \"\\\n\x00é日😀")[g.IntN(10)])
	}
	return text.String()
}

func (g *generator) bytes(size int) []byte {
	content := make([]byte, size)
	for i := range content {
		content[i] = byte(g.Uint32())
	}
	return content
}

func scalar[T any](name string, value func() T) avroType {
	return avroType{`"` + name + `"`, name, func() (string, any) {
		v := value()
		return marshal(v), v
	}}
}

// avroKinds are in families that plain JSON can tell apart. A union takes at most one of each.
var avroKinds = [][]string{{"null"}, {"boolean"}, {"int", "long", "float", "double"}, {"string", "bytes", "enum", "fixed"}, {"array"}, {"map", "record"}}

func (g *generator) avro(depth int) avroType {
	families := avroKinds
	if depth == 0 {
		families = families[:4]
	}
	pick := func(family int) avroType { return g.avroOf(families[family][g.IntN(len(families[family]))], depth-1) }
	if g.IntN(4) > 0 {
		return pick(g.IntN(len(families)))
	}
	var branches []avroType
	var texts []string
	for _, family := range g.Perm(len(families))[:1+g.IntN(3)] {
		branches = append(branches, pick(family))
		texts = append(texts, branches[len(branches)-1].schema)
	}
	return avroType{schema: "[" + strings.Join(texts, ",") + "]", value: func() (string, any) {
		branch := branches[g.IntN(len(branches))]
		text, native := branch.value()
		return text, goavro.Union(branch.branchName, native)
	}}
}

func (g *generator) avroOf(kind string, depth int) avroType {
	g.names++
	name := fmt.Sprint("N", g.names)
	declare := func(t avroType, rest string) avroType {
		return avroType{fmt.Sprintf(`{"type":%q,"name":%q,%s}`, kind, name, rest), name, t.value}
	}
	switch kind {
	case "null":
		return scalar(kind, func() any { return nil })
	case "boolean":
		return scalar(kind, func() bool { return g.IntN(2) == 1 })
	case "int":
		return scalar(kind, func() int32 { return int32(g.int64()) })
	case "long":
		return scalar(kind, g.int64)
	case "float":
		return scalar(kind, func() float32 { return float32(g.NormFloat64()) })
	case "double":
		return scalar(kind, func() float64 { return g.NormFloat64() * 1e9 })
	case "string":
		return scalar(kind, g.string)
	case "bytes":
		return scalar(kind, func() []byte { return g.bytes(g.IntN(4)) })
	case "enum":
		return declare(scalar(kind, func() string { return string(rune('A' + g.IntN(3))) }), `"symbols":["A","B","C"]`)
	case "fixed":
		return declare(scalar(kind, func() []byte { return g.bytes(3) }), `"size":3`)
	case "array":
		items := g.avro(depth)
		return avroType{`{"type":"array","items":` + items.schema + `}`, kind, func() (string, any) {
			texts, natives := make([]string, g.IntN(4)), []any{}
			for i := range texts {
				text, native := items.value()
				texts[i], natives = text, append(natives, native)
			}
			return "[" + strings.Join(texts, ",") + "]", natives
		}}
	case "map":
		values := g.avro(depth)
		return avroType{`{"type":"map","values":` + values.schema + `}`, kind, func() (string, any) {
			return object(slices.Repeat([]avroType{values}, g.IntN(4)))
		}}
	}
	fields, texts := make([]avroType, 1+g.IntN(4)), []string{}
	for i := range fields {
		fields[i] = g.avro(depth)
		texts = append(texts, fmt.Sprintf(`{"name":"f%d","type":%s}`, i, fields[i].schema))
	}
	return declare(avroType{value: func() (string, any) { return object(fields) }}, `"fields":[`+strings.Join(texts, ",")+`]`)
}

func object(members []avroType) (string, any) {
	texts, natives := []string{}, map[string]any{}
	for i, member := range members {
		key := fmt.Sprint("f", i)
		text, native := member.value()
		texts, natives[key] = append(texts, marshal(key)+":"+text), native
	}
	return "{" + strings.Join(texts, ",") + "}", natives
}

func (g *generator) damage(data []byte) []byte {
	data = slices.Clone(data)
	at := g.IntN(len(data) + 1)
	switch g.IntN(4) {
	case 0:
		return data[:at]
	case 1:
		return slices.Insert(data, at, byte(g.IntN(8)))
	case 2:
		return slices.Delete(data, at, min(at+1, len(data)))
	}
	return slices.Replace(data, at, min(at+1, len(data)), g.bytes(1)...)
}

func forEachAvroSchema(t *testing.T, check func(t *testing.T, g *generator, typ avroType, s *schemas.Schema, codec *goavro.Codec)) {
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			g := newGenerator(seed)
			typ := g.avroOf("record", 3)
			codec, err := goavro.NewCodec(typ.schema)
			expect(t, err, "")
			check(t, g, typ, compile(t, schemas.Avro, typ.schema), codec)
		})
	}
}

func TestJSONSurvivesAvroAndGoavroReadsTheSameValue(t *testing.T) {
	forEachAvroSchema(t, func(t *testing.T, _ *generator, typ avroType, s *schemas.Schema, codec *goavro.Codec) {
		for range 10 {
			text, want := typ.value()
			got, rest, err := codec.NativeFromBinary(expectRoundTrip(t, s, text, "")[schemas.FrameBytes:])
			if err != nil || len(rest) > 0 || !reflect.DeepEqual(got, want) {
				t.Fatalf("%s as %s: goavro read %#v, %v; want %#v", text, typ.schema, got, err, want)
			}
		}
	})
}

func TestTheWalkerAgreesWithGoavro(t *testing.T) {
	// goavro allocates for whatever count it reads.
	defer func(count int64) { goavro.MaxBlockCount = count }(goavro.MaxBlockCount)
	goavro.MaxBlockCount = 65_536
	// Where the specification forbids what goavro lets through.
	stricter := []string{"not UTF-8", "more than 32 bits", "more than 64 bits", "claims to have", "negative size"}
	var valid, invalid int
	forEachAvroSchema(t, func(t *testing.T, g *generator, typ avroType, s *schemas.Schema, codec *goavro.Codec) {
		for range 50 {
			_, native := typ.value()
			data, err := codec.BinaryFromNative(nil, native)
			expect(t, err, "")
			expect(t, s.Check(data), "")
			// goavro writes maps in random order, which would keep a seed from repeating.
			text, _ := typ.value()
			data = g.damage(expectRoundTrip(t, s, text, "")[schemas.FrameBytes:])
			_, rest, theirs := codec.NativeFromBinary(data)
			switch ours := s.Check(data); {
			case ours == nil && theirs == nil && len(rest) == 0:
				valid++
			case ours != nil && (theirs != nil || len(rest) > 0):
				invalid++
			case ours != nil && slices.ContainsFunc(stricter, func(reason string) bool { return strings.Contains(ours.Error(), reason) }):
			case ours == nil && theirs != nil && strings.Contains(theirs.Error(), "duplicate key"): // The specification allows those.
			default:
				t.Fatalf("%q as %s: the walker says %v, and goavro %v with %d bytes left", data, typ.schema, ours, theirs, len(rest))
			}
		}
	})
	if valid == 0 || invalid == 0 {
		t.Fatalf("of the damaged datums, %d were valid and %d not", valid, invalid)
	}
}

func (g *generator) order(depth int) string {
	text := fmt.Sprintf(`{"order_id":"%d","items":[{"name":%s},{"name":""}],"sizes":[%d,0]`, g.int64(), marshal(g.string()), g.Uint32())
	if depth > 0 {
		text += `,"next":` + g.order(depth-1)
	}
	return text + fmt.Sprintf(`,"colors":{%s:"BLUE"},"blob":%q}`, marshal(g.string()), base64.StdEncoding.EncodeToString(g.bytes(g.IntN(4))))
}

func TestJSONSurvivesProtobufAndTheWalkerAgreesWithItsRuntime(t *testing.T) {
	s := compile(t, schemas.Protobuf, protoOrder)
	decode := protobufDecoder(t, s)
	for seed := range uint64(seeds) {
		g := newGenerator(seed)
		data := expectRoundTrip(t, s, g.order(g.IntN(3)), "")[schemas.FrameBytes+1:]
		for range 20 {
			expectProtobufAgreement(t, s, decode, g.damage(data))
		}
	}
}
