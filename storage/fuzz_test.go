package storage_test

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/batch"
	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/codec"
	"github.com/picokafka/picokafka/storage/codec/codectest"
	"github.com/picokafka/picokafka/storage/internal/dataobject"
	"github.com/picokafka/picokafka/storage/internal/producers"
	"github.com/picokafka/picokafka/storage/objstore"
	"github.com/picokafka/picokafka/storage/wal"
	"github.com/picokafka/picokafka/storage/wal/filewal"
)

var (
	sampleNote  = storage.Note{Writer: storage.Writer{ID: "w"}, Sequence: "001"}
	firstOrigin = catalog.Origin{Session: catalog.SessionID{Node: 1, Epoch: 1}}
)

// sampleBatches are offsets 0 to 6, with an aborted transaction and an open one.
func sampleBatches() []batch.Batch {
	aborted, open := batchAt(30, "aborted"), batchAt(50, "open")
	aborted.Enlist(8, 0)
	open.Enlist(9, 0)
	batches := []batch.Batch{batchAt(10, "a", "b"), from(7, 0, 0, batchAt(20, "c")), aborted, batch.BuildMarker(batch.Marker{ProducerID: 8}, 40, 3), open}
	next := int64(0)
	for _, b := range batches {
		b.Place(next, 0)
		next = b.NextOffset()
	}
	return batches
}

func (m *machine) must(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}

// afterFirstSession returns a machine whose first session made two streams, and stored these objects and frames.
func afterFirstSession(t *testing.T, objects map[string][]byte, payloads ...[]byte) *machine {
	m := newMachine(t)
	m.epoch = firstOrigin.Session.Epoch
	bucket, err := objstore.OpenDir(m.disk, "objects")
	m.must(err)
	m.must(bucket.Put(t.Context(), "cluster", codec.Seal(1, m.cluster[:])))
	for key, data := range objects {
		m.must(bucket.Put(t.Context(), key, data))
	}
	log, err := filewal.New(m.disk, "objects/wal", m.tuning, quiet).Create(t.Context(), wal.Identity{Cluster: m.cluster, Session: firstOrigin.Session})
	m.must(err)
	for serial, payload := range payloads {
		data := append(make([]byte, wal.HeaderSize), payload...)
		m.must(log.Write(t.Context(), wal.Frame{Serial: uint64(serial), Data: data, Sum: codec.Checksum(0, payload)}))
	}
	m.must(log.Close())
	m.change(func(c *catalog.Catalog) {
		m.must(c.Apply(firstOrigin, catalog.Register{}))
		c.CreateStream(1)
		c.CreateStream(1)
	})
	return m
}

// readBothWays reads committed records and then all, and returns the batches of a stream up to the first error. Each error must blame the data.
func (e engine) readBothWays(id catalog.StreamID) (batches []batch.Batch, err error) {
	ctx := e.t.Context()
	scan := func(committed bool) (read []batch.Batch, err error) {
		for offset := int64(0); ; {
			var records storage.Records
			_, err := e.Read(ctx, id, offset, storage.ReadLimit{MaxBytes: 200, AtLeastOne: true, Committed: committed}, &records)
			data := bytes.Join(records.Slices, nil)
			if records.Release(); err != nil || len(data) == 0 {
				return read, err
			}
			for b, err := range batch.All(data) {
				if err != nil || b.NextOffset() <= offset {
					e.t.Fatalf("the read at %d gave %x, %v", offset, b, err)
				}
				read, offset = append(read, b), b.NextOffset()
			}
		}
	}
	_ = codectest.Read(e.t, 0, func() error { _, err := scan(true); return err })
	err = codectest.Read(e.t, 0, func() error { batches, err = scan(false); return err })
	return batches, err
}

func walEntry(stream uint64, note storage.Note, b batch.Batch) []byte {
	header := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64([]byte{1}, stream), 1000)
	if note != (storage.Note{}) {
		var e codec.Encoder
		note.Encode(&e)
		header[0] = 2
		header = append(binary.BigEndian.AppendUint16(header, uint16(len(e.B))), e.B...)
	}
	return append(header, b...)
}

// resealEntries makes each batch's checksum good, and returns by stream those that cover an offset.
func resealEntries(payload []byte) map[catalog.StreamID][]batch.Batch {
	byStream := map[catalog.StreamID][]batch.Batch{}
	for len(payload) > 19 {
		id, start := catalog.StreamID(binary.BigEndian.Uint64(payload[1:])), 17
		if payload[0] == 2 {
			start = min(19+int(binary.BigEndian.Uint16(payload[17:])), len(payload))
		}
		b, rest, err := batch.Next(payload[start:])
		if err != nil {
			break
		}
		binary.BigEndian.PutUint32(b[17:], codec.Checksum(0, b[21:]))
		if payload = rest; b.NextOffset() != b.BaseOffset() {
			byStream[id] = append(byStream[id], b)
		}
	}
	return byStream
}

// FuzzRecovery starts an engine on a session's mark and on the entries of one frame.
func FuzzRecovery(f *testing.F) {
	var all []byte
	for _, b := range sampleBatches() {
		all = append(all, walEntry(1, storage.Note{}, b)...)
	}
	closing := batchOf()
	closing.Place(1, 0)
	f.Add([]byte{0, 0}, all)
	f.Add([]byte{0, 0}, slices.Concat(walEntry(2, sampleNote, batchOf("a")), walEntry(3, storage.Note{}, batchOf("deleted")), walEntry(2, storage.Note{Close: true}, closing)))
	f.Add([]byte{1, 0}, walEntry(1, sampleNote, batchOf("a")))
	f.Fuzz(func(t *testing.T, mark, payload []byte) {
		payload = bytes.Clone(payload)
		want := resealEntries(payload)
		e, err := afterFirstSession(t, map[string][]byte{"sessions/1-1": codec.Seal(1, mark[:min(len(mark), 64)])}, payload).tryOpen()
		if err != nil {
			if !codectest.IsRefusal(err) && !strings.Contains(err.Error(), "the database is older than the data") {
				t.Fatalf("an error of no class: %v", err)
			}
			return
		}
		for id := catalog.StreamID(1); id <= 2; id++ {
			got, err := e.readBothWays(id)
			if err != nil || !slices.EqualFunc(got, want[id], slices.Equal) {
				t.Fatalf("stream %d reads as %x, %v; its WAL held %x", id, got, err, want[id])
			}
			if _, err := e.Producers(t.Context(), id); err != nil {
				t.Fatalf("the checkpoint that recovery wrote: %v", err)
			}
		}
	})
}

// sampleIndex returns what follows sampleBatches in an object that has a block for each.
func sampleIndex() (blockList, abortList, checkpoint []byte) {
	var table producers.Table
	var aborts dataobject.AbortList
	pos := 0
	for _, b := range sampleBatches() {
		blockList, _ = binary.Append(blockList, binary.BigEndian,
			dataobject.Block{Span: catalog.Span{Pos: uint32(pos), Len: uint32(len(b))}, End: b.NextOffset(), MaxTime: b.MaxTime()})
		if pos += len(b); producers.Tracks(b) {
			table.Record(b, 1<<50)
		}
		if a, ok := b.Aborts(); ok {
			aborts = aborts.Append(a)
		}
	}
	table.RecordNote(sampleNote, 0, 1<<50)
	return blockList, aborts, table.Checkpoint(0)
}

// withObject stores sampleBatches as stream 1, under an index whose checksums it makes good.
func withObject(t *testing.T, blockList, abortList, checkpoint, ending []byte) *machine {
	object := []byte(slices.Concat(sampleBatches()...))
	bodyBytes, list := len(object), dataobject.BlockList(bytes.Clone(blockList))
	for i := range list.Len() {
		if span := list.At(i).Span; int(span.Pos)+int(span.Len) <= bodyBytes {
			binary.BigEndian.PutUint32(list[28*i+8:], codec.Checksum(0, object[span.Pos:][:span.Len]))
		}
	}
	add := func(data []byte) catalog.Span {
		object = append(object, data...)
		return catalog.Span{Pos: uint32(len(object) - len(data)), Len: uint32(len(data)), Sum: codec.Checksum(0, data)}
	}
	section := catalog.Section{Checkpoint: add(checkpoint), Unstable: 6, LongestAbort: 1, Extent: catalog.Extent{
		End: 6, MaxTime: 50, Bytes: uint32(bodyBytes), Indexed: true, Span: add(list), Aborts: catalog.Aborts{From: 3, Span: add(abortList)},
	}}
	add(ending)
	m := afterFirstSession(t, map[string][]byte{dataobject.Key(catalog.ObjectName{Session: firstOrigin.Session, Serial: 1}): object})
	m.change(func(c *catalog.Catalog) {
		stored := catalog.NewObject{Serial: 1, Size: uint32(len(object)), Format: dataobject.Format, Sections: []catalog.Section{section}}
		c.Sow(firstOrigin, 1, catalog.Seed{Object: stored})
	})
	return m
}

// passesCheck reports whether Check gets to its end, and finds no damage.
func (m *machine) passesCheck() bool {
	bucket, err := objstore.OpenDir(m.disk, "objects")
	m.must(err)
	site, sound := storage.Site{Cluster: m.cluster, Metadata: session{m: m}, Bucket: bucket}, true
	err = codectest.Read(m.t, 0, func() error {
		return site.Check(m.t.Context(), func(f storage.Finding) { sound = sound && f.Kind == storage.Unchecked }, func(storage.CheckProgress) {})
	})
	return sound && err == nil
}

// FuzzDataObject checks and reads good batches through a block list, an abort list, a checkpoint, and a directory with its footer.
func FuzzDataObject(f *testing.F) {
	goodList, goodAborts, goodCheckpoint := sampleIndex()
	goodEnding := dataobject.Pack(nil).Trailer
	f.Add(goodList, goodAborts, goodCheckpoint, goodEnding)
	f.Fuzz(func(t *testing.T, blockList, abortList, checkpoint, ending []byte) {
		m, stored := withObject(t, blockList, abortList, checkpoint, ending), sampleBatches()
		passed, e, isGoodList := m.passesCheck(), m.open(), bytes.Equal(blockList, goodList)
		if !passed && isGoodList && bytes.Equal(checkpoint, goodCheckpoint) && bytes.Equal(ending, goodEnding) {
			t.Fatal("a good object failed its check")
		}
		got, err := e.readBothWays(1)
		if passed && err != nil || isGoodList && len(got) != len(stored) {
			t.Fatalf("read %d batches, %v; it passed its check: %t", len(got), err, passed)
		}
		for _, b := range got {
			if !slices.ContainsFunc(stored, func(s batch.Batch) bool { return bytes.Equal(s, b) }) {
				t.Fatalf("read %x, which was never stored", b)
			}
		}
		_ = codectest.Read(t, 0, func() error { _, err := e.OffsetForTime(t.Context(), 1, 35); return err })
		// This is last, since a checkpoint of an unknown version stops the engine.
		_ = codectest.Read(t, len(checkpoint), func() error { _, err := e.Producers(t.Context(), 1); return err })

		var table producers.Table
		if codectest.Read(t, len(checkpoint), func() error { table, err = producers.Restore(checkpoint); return err }) != nil {
			return
		}
		table.Record(stored[3], 0)
		saved := table.Checkpoint(0)
		if again, err := producers.Restore(saved); err != nil || !bytes.Equal(again.Checkpoint(0), saved) {
			t.Fatalf("the checkpoint %x does not read back: %v", saved, err)
		}
	})
}

func TestBlockListThatDoesNotFitItsObjectIsDamage(t *testing.T) {
	for name, edit := range map[string]func(first []byte){
		"starts past the end": func(first []byte) { first[1] = 1 },
		"ends past the end":   func(first []byte) { first[6] = 9 },
		"offsets fall":        func(first []byte) { first[19] = 5 },
	} {
		t.Run(name, func(t *testing.T) {
			blockList, abortList, checkpoint := sampleIndex()
			edit(blockList)
			m := withObject(t, blockList, abortList, checkpoint, dataobject.Pack(nil).Trailer)
			if m.passesCheck() {
				t.Error("it passed its check")
			}
			_, err := m.open().readBothWays(1)
			wantError(t, err, codec.ErrCorrupt, "block list")
		})
	}
}
