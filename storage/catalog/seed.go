package catalog

import (
	"fmt"

	"github.com/picokafka/picokafka/storage/codec"
)

// Seed is what a stream is born with. Its zero value is nothing.
type Seed struct {
	// Parent, unless zero, shares its extents below Shared, where one of them ends.
	Parent StreamID
	Shared int64
	// Object has no section, or one that continues from Shared.
	Object NewObject
	Closed bool
}

// CheckSeed returns the reason that Sow cannot be called, if there is one.
func (c *Catalog) CheckSeed(seed Seed) error {
	if seed.Parent == 0 {
		return nil
	}
	parent, exists := c.streams.Get(seed.Parent)
	_, boundary := c.extents.Get(Extent{Stream: seed.Parent, End: seed.Shared})
	if !exists || !boundary && seed.Shared > parent.Start {
		return fmt.Errorf("no extent of stream %d ends at offset %d any more: %w", seed.Parent, seed.Shared, ErrStale)
	}
	return nil
}

// Sow fills a stream that has just been created from a seed that passed CheckSeed.
func (c *Catalog) Sow(from Origin, id StreamID, seed Seed) {
	stream, _ := c.streams.Get(id)
	if parent, ok := c.streams.Get(seed.Parent); ok {
		stream.Start, stream.End = min(parent.Start, seed.Shared), seed.Shared
		stream.Stamp, stream.LongestAbort = parent.Stamp, parent.LongestAbort
		// Shared batches carry the parent's epochs, and a Kafka client must see none above the stream's.
		stream.epochBase += c.Epoch(parent)
		var shared []Extent
		for x := range c.Extents(seed.Parent, stream.Start) {
			if x.Stream = id; x.End > seed.Shared {
				break
			}
			shared = append(shared, x)
		}
		for _, x := range shared {
			c.addExtent(&stream, x)
		}
	}
	stream.Closed = seed.Closed
	c.streams.Set(id, stream)
	if added := seed.Object; len(added.Sections) > 0 {
		section := added.Sections[0]
		section.Extent.Stream = id
		added.Sections = []Section{section}
		c.extend(from, added)
	}
}

// Encode appends the seed for DecodeSeed.
func (s Seed) Encode(e *codec.Encoder) {
	e.Uint(uint64(s.Parent))
	e.Int(s.Shared)
	s.Object.encode(e)
	e.Bool(s.Closed)
}

// DecodeSeed reads what Seed.Encode wrote.
func DecodeSeed(d *codec.Decoder) Seed {
	return Seed{Parent: StreamID(d.Uint()), Shared: d.Int(), Object: decodeNewObject(d), Closed: d.Bool()}
}
