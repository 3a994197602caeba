package state

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/codec"
)

// A snapshot is pages, so that neither side holds all of it: length u32 | items.
// An item starts with its kind, and a new layout takes a new kind.
const (
	itemCatalog byte = iota + 1
	itemNode
	itemGroupStreams
	itemTopic
	itemImbalance
	itemTxn
	itemTombstone
	itemRenames
	itemRegistry
	itemToken
)

const pageBytes = 256 << 10

// pageWriter keeps its first error, and writes nothing after it.
type pageWriter struct {
	w    io.Writer
	page codec.Encoder
	err  error
}

func (p *pageWriter) item(kind byte) *codec.Encoder {
	if len(p.page.B) >= pageBytes {
		p.flush()
	}
	p.page.Byte(kind)
	return &p.page
}

func (p *pageWriter) flush() {
	for _, data := range [][]byte{binary.BigEndian.AppendUint32(nil, uint32(len(p.page.B))), p.page.B} {
		if p.err == nil {
			_, p.err = p.w.Write(data)
		}
	}
	p.page.B = p.page.B[:0]
}

// Snapshot implements metalog.Machine.
func (m *Machine) Snapshot() func(io.Writer) error { return m.View().save }

func (v *View) save(w io.Writer) error {
	pages := &pageWriter{w: w}
	v.Catalog.Save(func() *codec.Encoder { return pages.item(itemCatalog) })
	for _, node := range v.Nodes() {
		node.encode(pages.item(itemNode))
	}
	pages.item(itemImbalance).Uint(v.imbalance)
	if v.renames > 0 {
		pages.item(itemRenames).Uint(v.renames)
	}
	if v.groupStreams != nil {
		encodeStreams(pages.item(itemGroupStreams), v.groupStreams)
	}
	for t := range v.byPath.Scan {
		e := pages.item(itemTopic)
		t.encodeSettings(e)
		t.life.encode(e)
		e.Bool(t.derived)
		encodeStreams(e, t.streams)
	}
	for t := range v.lineage.byID.Scan {
		t.encode(pages.item(itemTombstone))
	}
	for _, t := range v.Txns() {
		t.encode(pages.item(itemTxn))
	}
	v.registry.save(pages)
	for t := range v.tokens.byID.Scan {
		t.Encode(pages.item(itemToken))
	}
	pages.flush()
	return pages.err
}

// Restore implements metalog.Machine.
func (m *Machine) Restore(r io.Reader) error {
	m.working = newView()
	var page bytes.Buffer // It grows with what arrives, and not by the length that is claimed.
	for {
		var length uint32
		err := binary.Read(r, binary.BigEndian, &length)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if page.Reset(); err == nil {
			_, err = io.CopyN(&page, r, int64(length))
		}
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return fmt.Errorf("%w: a page of the snapshot is cut short", codec.ErrCorrupt)
		} else if err != nil {
			return err
		}
		d := codec.NewDecoder(page.Bytes())
		for d.More() {
			m.loadItem(d)
		}
		if err := d.Finish(); err != nil {
			return err
		}
	}
}

func (m *Machine) loadItem(d *codec.Decoder) {
	switch v, kind := m.working, d.Byte(); kind {
	case itemCatalog:
		v.Catalog.Load(d)
	case itemNode:
		node := decodeNode(d)
		v.nodes[node.ID] = node
	case itemImbalance:
		v.imbalance = d.Uint()
	case itemRenames:
		v.renames = d.Uint()
	case itemGroupStreams:
		v.groupStreams = decodeStreams(d)
	case itemTopic:
		t := m.decodeSettings(d)
		if t.life, t.derived, t.streams = decodeLife(d), d.Bool(), decodeStreams(d); len(t.streams) == 0 {
			d.Fail(fmt.Errorf("%w: topic %q has no streams", codec.ErrCorrupt, t.Path))
			return
		}
		v.put(&t)
	case itemTombstone:
		v.lineage.keep(decodeTombstone(d))
	case itemRegistry:
		v.registry.load(d)
	case itemToken:
		v.tokens.put(access.DecodeToken(d))
	case itemTxn:
		v.txns.put(decodeTxn(d))
	default:
		d.Fail(fmt.Errorf("snapshot item %d: %w", kind, codec.ErrVersion))
	}
}

func encodeStreams(e *codec.Encoder, streams []catalog.StreamID) {
	e.Count(len(streams))
	for _, id := range streams {
		e.Uint(uint64(id))
	}
}

func decodeStreams(d *codec.Decoder) []catalog.StreamID {
	streams := make([]catalog.StreamID, d.Count())
	for i := range streams {
		streams[i] = catalog.StreamID(d.Uint())
	}
	return streams
}
