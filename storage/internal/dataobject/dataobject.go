// Package dataobject lays out the objects that hold flushed records:
//
//	blocks | block lists, abort lists and checkpoints | directory | footer
//
// A block is whole batches of one stream, as clients sent them. An extent of
// several blocks has a block list, and one whose markers abort records has an
// abort list. The directory repeats what the catalog is told, so that an object
// can be understood without it.
//
//	block list entry: pos u32 | length u32 | crc32c u32 | end offset i64 | max time i64
//	abort list entry: producer id i64 | first offset i64 | marker's offset i64
//	footer:           directory length u32 | "PKDO"
//
// Invariants:
//   - Every checksum is kept by what points to the bytes, so a read of the wrong
//     place or the wrong object fails as surely as a flipped bit.
//   - Nothing assumes that blocks are in order or side by side. An adopted WAL
//     segment has them in arrival order, between frame headers.
package dataobject

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"sort"

	"github.com/picokafka/picokafka/storage/batch"
	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/codec"
)

const (
	// Format is the version of this layout.
	Format = 1
	// BlockBytes is the size past which a block takes no further batch.
	BlockBytes = 1 << 20

	entryBytes = 28
	magic      = "PKDO"
)

// Key is where an object is in the bucket.
func Key(name catalog.ObjectName) string {
	return fmt.Sprintf("%s%020d", Dir(name.Session), name.Serial)
}

// Dir is the prefix of a session's objects.
func Dir(session catalog.SessionID) string { return "data/" + session.String() + "/" }

// Piece is consecutive batches of one stream, its checkpoint, or both.
type Piece struct {
	Stream     catalog.StreamID
	Start      int64 // The first offset that the piece answers for.
	Age        catalog.Age
	Batches    []batch.Batch
	Positions  []int64 // Where each batch already is. Only Index reads it.
	Checkpoint []byte
	Stamp      int64
	Unstable   int64 // As of Checkpoint, for catalog.Stream.
	Closes     bool  // The stream ends with the piece.
}

// Layout is an object that is ready to be written.
type Layout struct {
	Body     [][]byte // The blocks, unless they are in place already.
	Trailer  []byte   // All that follows them.
	Size     uint32
	Sections []catalog.Section
}

// Parts is the whole of a packed object.
func (l Layout) Parts() [][]byte { return append(slices.Clip(l.Body), l.Trailer) }

// Describe returns what the catalog is told of the object.
func (l Layout) Describe(serial, run uint64) catalog.NewObject {
	return catalog.NewObject{Serial: serial, Run: run, Size: l.Size, Format: Format, Sections: l.Sections}
}

// Pack lays pieces out one after another.
func Pack(pieces []Piece) Layout {
	var body [][]byte
	size := int64(0)
	for _, piece := range pieces {
		for _, b := range piece.Batches {
			body = append(body, b)
			size += int64(len(b))
		}
	}
	next := int64(0)
	layout := describe(pieces, size, func(piece *Piece, i int) int64 {
		pos := next
		next += int64(len(piece.Batches[i]))
		return pos
	})
	layout.Body = body
	return layout
}

// Index makes an object of a file of the given size that holds the pieces' batches.
func Index(pieces []Piece, size int64) Layout {
	return describe(pieces, size, func(piece *Piece, i int) int64 { return piece.Positions[i] })
}

// describe builds the trailer. It asks place once for each batch, in order.
func describe(pieces []Piece, bodySize int64, place func(piece *Piece, i int) int64) Layout {
	var trailer codec.Encoder
	add := func(data []byte) catalog.Span {
		span := catalog.Span{Pos: uint32(bodySize) + uint32(len(trailer.B)), Len: uint32(len(data)), Sum: codec.Checksum(0, data)}
		trailer.Raw(data)
		return span
	}
	sections := make([]catalog.Section, len(pieces))
	var blocks []Block
	var list []byte
	for i := range pieces {
		piece := &pieces[i]
		blocks = appendBlocks(blocks[:0], piece, place)
		x := catalog.Extent{Stream: piece.Stream, Start: piece.Start, Age: piece.Age, MaxTime: math.MinInt64}
		list = list[:0]
		for _, block := range blocks {
			x.End, x.MaxTime, x.Bytes = block.End, max(x.MaxTime, block.MaxTime), x.Bytes+block.Span.Len
			x.Span, list = block.Span, block.appendTo(list)
		}
		if len(blocks) > 1 {
			x.Span, x.Indexed = add(list), true
		}
		aborts, from, longest := listAborts(piece.Batches)
		if len(aborts) > 0 {
			x.Aborts = catalog.Aborts{From: from, Span: add(aborts)}
		}
		sections[i] = catalog.Section{Extent: x, Stamp: piece.Stamp, Unstable: piece.Unstable, LongestAbort: longest, Closes: piece.Closes}
		if len(piece.Checkpoint) > 0 {
			sections[i].Checkpoint = add(piece.Checkpoint)
		}
	}
	var directory codec.Encoder
	catalog.EncodeSections(&directory, sections)
	trailer.Fixed32(add(codec.Seal(Format, directory.B)).Len)
	trailer.Raw([]byte(magic))
	return Layout{Trailer: trailer.B, Size: uint32(bodySize) + uint32(len(trailer.B)), Sections: sections}
}

func appendBlocks(blocks []Block, piece *Piece, place func(piece *Piece, i int) int64) []Block {
	for i, b := range piece.Batches {
		pos := uint32(place(piece, i))
		if n := len(blocks); n == 0 || !blocks[n-1].takes(pos, len(b)) {
			blocks = append(blocks, Block{Span: catalog.Span{Pos: pos}, MaxTime: math.MinInt64})
		}
		block := &blocks[len(blocks)-1]
		block.Span.Len += uint32(len(b))
		block.Span.Sum = b.ExtendChecksum(block.Span.Sum)
		block.End, block.MaxTime = b.NextOffset(), max(block.MaxTime, b.MaxTime())
	}
	return blocks
}

// Block says where some batches are and what they cover.
type Block struct {
	Span    catalog.Span
	End     int64
	MaxTime int64
}

func (b Block) takes(pos uint32, size int) bool {
	return pos == b.Span.Pos+b.Span.Len && int(b.Span.Len)+size <= BlockBytes
}

func (b Block) appendTo(list []byte) []byte {
	list = binary.BigEndian.AppendUint32(list, b.Span.Pos)
	list = binary.BigEndian.AppendUint32(list, b.Span.Len)
	list = binary.BigEndian.AppendUint32(list, b.Span.Sum)
	list = binary.BigEndian.AppendUint64(list, uint64(b.End))
	return binary.BigEndian.AppendUint64(list, uint64(b.MaxTime))
}

// BlockList is an extent's blocks, in offset order, as stored.
type BlockList []byte

// Len is the number of blocks.
func (l BlockList) Len() int { return len(l) / entryBytes }

// At returns block i.
func (l BlockList) At(i int) Block {
	entry := l[i*entryBytes:]
	return Block{
		Span:    catalog.Span{Pos: binary.BigEndian.Uint32(entry), Len: binary.BigEndian.Uint32(entry[4:]), Sum: binary.BigEndian.Uint32(entry[8:])},
		End:     int64(binary.BigEndian.Uint64(entry[12:])),
		MaxTime: int64(binary.BigEndian.Uint64(entry[20:])),
	}
}

// ListOf returns the list that an extent with no stored one stands for.
func ListOf(x catalog.Extent) BlockList { return Block{x.Span, x.End, x.MaxTime}.appendTo(nil) }

// Check refuses a stored list unless its blocks lie in the object, and their offsets rise to the extent's end.
func (l BlockList) Check(x catalog.Extent, object catalog.Object) error {
	end, fits := int64(0), true
	for i := 0; i < l.Len() && fits; i++ {
		block := l.At(i)
		end, fits = block.End, block.End > end && block.Span.Len > 0 && int64(block.Span.Pos)+int64(block.Span.Len) <= int64(object.Size)
	}
	if !fits || end != x.End {
		return fmt.Errorf("%w: %s: the block list of stream %d does not fit its extent", codec.ErrCorrupt, Key(object.Name), x.Stream)
	}
	return nil
}

// Find returns the index of the first block that reaches past offset.
func (l BlockList) Find(offset int64) int {
	return sort.Search(l.Len(), func(i int) bool { return l.At(i).End > offset })
}
