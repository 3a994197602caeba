package catalog

import (
	"fmt"
	"slices"

	"github.com/picokafka/picokafka/storage/codec"
)

// A command's first byte. A stored layout never changes: a new one takes a new number.
const (
	kindRegister byte = iota + 1
	kindRetire
	kindFlush
	kindForget
	kindTrim
	kindRewrite
	kindFence
	kindMove
	kindHandOver
	kindAbandon
)

// DecodeCommand reads what Command.Encode wrote. On failure d holds the error.
func DecodeCommand(d *codec.Decoder) Command {
	switch kind := d.Byte(); kind {
	case kindRegister:
		return Register{WAL: d.Text()}
	case kindRetire:
		return Retire{Session: decodeSessionID(d), Position: d.Uint()}
	case kindFlush:
		return Flush{Session: decodeSessionID(d), From: d.Uint(), To: d.Uint(), Object: decodeNewObject(d)}
	case kindForget:
		return Forget{Objects: decodeList(d, func(d *codec.Decoder) ObjectID { return ObjectID(d.Uint()) })}
	case kindTrim:
		return Trim{Starts: decodeList(d, decodeMark)}
	case kindRewrite:
		return decodeRewrite(d)
	case kindFence:
		return Fence{Session: decodeSessionID(d)}
	case kindAbandon:
		return Abandon{Session: decodeSessionID(d)}
	case kindMove:
		return Move{From: int32(d.Int()), Streams: decodeList(d, decodeDestination)}
	case kindHandOver:
		return HandOver{Ends: decodeList(d, decodeMark)}
	default:
		d.Fail(fmt.Errorf("catalog command %d: %w", kind, codec.ErrVersion))
		return nil
	}
}

// Encode implements Command.
func (r Register) Encode(e *codec.Encoder) {
	e.Byte(kindRegister)
	e.Text(r.WAL)
}

// Encode implements Command.
func (r Retire) Encode(e *codec.Encoder) {
	e.Byte(kindRetire)
	r.Session.Encode(e)
	e.Uint(r.Position)
}

// Encode implements Command.
func (f Flush) Encode(e *codec.Encoder) {
	e.Byte(kindFlush)
	f.Session.Encode(e)
	e.Uint(f.From)
	e.Uint(f.To)
	f.Object.encode(e)
}

// Encode implements Command.
func (f Forget) Encode(e *codec.Encoder) {
	e.Byte(kindForget)
	encodeList(e, f.Objects, func(id ObjectID, e *codec.Encoder) { e.Uint(uint64(id)) })
}

// Encode implements Command.
func (t Trim) Encode(e *codec.Encoder) {
	e.Byte(kindTrim)
	encodeList(e, t.Starts, Mark.encode)
}

// Encode implements Command.
func (f Fence) Encode(e *codec.Encoder) {
	e.Byte(kindFence)
	f.Session.Encode(e)
}

// Encode implements Command.
func (a Abandon) Encode(e *codec.Encoder) {
	e.Byte(kindAbandon)
	a.Session.Encode(e)
}

// Encode implements Command.
func (m Move) Encode(e *codec.Encoder) {
	e.Byte(kindMove)
	e.Int(int64(m.From))
	encodeList(e, m.Streams, Destination.encode)
}

// Encode implements Command.
func (h HandOver) Encode(e *codec.Encoder) {
	e.Byte(kindHandOver)
	encodeList(e, h.Ends, Mark.encode)
}

func (m Mark) encode(e *codec.Encoder) {
	e.Uint(uint64(m.Stream))
	e.Int(m.Offset)
}

func decodeMark(d *codec.Decoder) Mark { return Mark{StreamID(d.Uint()), d.Int()} }

func (to Destination) encode(e *codec.Encoder) {
	e.Uint(uint64(to.Stream))
	e.Int(int64(to.Node))
}

func decodeDestination(d *codec.Decoder) Destination {
	return Destination{StreamID(d.Uint()), int32(d.Int())}
}

// Encode implements Command.
func (r Rewrite) Encode(e *codec.Encoder) {
	e.Byte(kindRewrite)
	r.Object.encode(e)
	for _, replaced := range r.Replaces {
		encodeList(e, replaced.Extents, Extent.encode)
		e.Uint(uint64(replaced.RestBytes))
		e.Int(replaced.RestMaxTime)
		replaced.Checkpoint.encode(e)
	}
	encodeList(e, r.Cleaned, func(done CleanedStream, e *codec.Encoder) {
		e.Uint(uint64(done.Stream))
		done.Cleaned.encode(e)
	})
}

func decodeRewrite(d *codec.Decoder) Rewrite {
	r := Rewrite{Object: decodeNewObject(d)}
	for range r.Object.Sections {
		r.Replaces = append(r.Replaces, Replaced{
			Extents: decodeList(d, decodeExtent), RestBytes: uint32(d.Uint()), RestMaxTime: d.Int(), Checkpoint: decodeCheckpoint(d),
		})
	}
	r.Cleaned = decodeList(d, func(d *codec.Decoder) CleanedStream { return CleanedStream{StreamID(d.Uint()), decodeCleaned(d)} })
	return r
}

func encodeList[T any](e *codec.Encoder, list []T, encode func(T, *codec.Encoder)) {
	e.Count(len(list))
	for _, item := range list {
		encode(item, e)
	}
}

func decodeList[T any](d *codec.Decoder, decode func(*codec.Decoder) T) []T {
	list := make([]T, d.Count())
	for i := range list {
		list[i] = decode(d)
	}
	return list
}

// Encode appends the origin for DecodeOrigin.
func (o Origin) Encode(e *codec.Encoder) {
	o.Session.Encode(e)
	e.Int(o.Time)
}

// DecodeOrigin reads what Origin.Encode wrote.
func DecodeOrigin(d *codec.Decoder) Origin { return Origin{Session: decodeSessionID(d), Time: d.Int()} }

// Encode appends the node and the epoch.
func (s SessionID) Encode(e *codec.Encoder) {
	e.Int(int64(s.Node))
	e.Int(s.Epoch)
}

func decodeSessionID(d *codec.Decoder) SessionID {
	return SessionID{Node: int32(d.Int()), Epoch: d.Int()}
}

func (o NewObject) encode(e *codec.Encoder) {
	e.Uint(o.Serial)
	e.Uint(o.Run)
	e.Uint(uint64(o.Size))
	e.Byte(o.Format)
	EncodeSections(e, o.Sections)
}

func decodeNewObject(d *codec.Decoder) NewObject {
	return NewObject{Serial: d.Uint(), Run: d.Uint(), Size: uint32(d.Uint()), Format: d.Byte(), Sections: DecodeSections(d)}
}

// EncodeSections appends the list for DecodeSections.
func EncodeSections(e *codec.Encoder, sections []Section) {
	const usualBytes = 48
	e.B = slices.Grow(e.B, usualBytes*len(sections))
	encodeList(e, sections, func(s Section, e *codec.Encoder) {
		s.Extent.encode(e)
		s.Checkpoint.encode(e)
		e.Int(s.Stamp)
		e.Int(s.Unstable)
		e.Int(s.LongestAbort)
		e.Bool(s.Closes)
	})
}

// DecodeSections reads what EncodeSections wrote.
func DecodeSections(d *codec.Decoder) []Section {
	return decodeList(d, func(d *codec.Decoder) Section {
		return Section{Extent: decodeExtent(d), Checkpoint: decodeSpan(d), Stamp: d.Int(), Unstable: d.Int(), LongestAbort: d.Int(), Closes: d.Bool()}
	})
}

func (x Extent) encode(e *codec.Encoder) {
	e.Uint(uint64(x.Stream))
	e.Int(x.Start)
	e.Int(x.End)
	e.Int(x.MaxTime)
	e.Int(x.Age.Oldest)
	e.Int(x.Age.Newest)
	e.Uint(uint64(x.Object))
	x.Span.encode(e)
	e.Uint(uint64(x.Bytes))
	e.Bool(x.Indexed)
	e.Int(x.Aborts.From)
	x.Aborts.Span.encode(e)
}

func decodeExtent(d *codec.Decoder) Extent {
	return Extent{
		Stream: StreamID(d.Uint()), Start: d.Int(), End: d.Int(), MaxTime: d.Int(), Age: Age{d.Int(), d.Int()},
		Object: ObjectID(d.Uint()), Span: decodeSpan(d), Bytes: uint32(d.Uint()), Indexed: d.Bool(),
		Aborts: Aborts{From: d.Int(), Span: decodeSpan(d)},
	}
}

func (c Checkpoint) encode(e *codec.Encoder) {
	e.Uint(uint64(c.Object))
	c.Span.encode(e)
}

func decodeCheckpoint(d *codec.Decoder) Checkpoint {
	return Checkpoint{Object: ObjectID(d.Uint()), Span: decodeSpan(d)}
}

func (c Cleaned) encode(e *codec.Encoder) {
	e.Int(c.Offset)
	e.Int(c.Horizon)
}

func decodeCleaned(d *codec.Decoder) Cleaned { return Cleaned{Offset: d.Int(), Horizon: d.Int()} }

func (s Span) encode(e *codec.Encoder) {
	e.Uint(uint64(s.Len))
	if s.Len > 0 {
		e.Uint(uint64(s.Pos))
		e.Fixed32(s.Sum)
	}
}

func decodeSpan(d *codec.Decoder) Span {
	length := uint32(d.Uint())
	if length == 0 {
		return Span{}
	}
	return Span{Len: length, Pos: uint32(d.Uint()), Sum: d.Fixed32()}
}
