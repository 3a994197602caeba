package producers

import (
	"fmt"
	"maps"
	"slices"

	"github.com/picokafka/picokafka/storage/codec"
)

const checkpointVersion = 1

func (t *Table) remembered(now int64) []int64 {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(t.byID)), func(id int64) bool { return t.find(id, now) == nil })
}

// Checkpoint encodes the producers and writers that have not expired by now.
func (t *Table) Checkpoint(now int64) []byte {
	ids := t.remembered(now)
	e := codec.Encoder{}
	e.Byte(checkpointVersion)
	e.Count(len(ids))
	for _, id := range ids {
		p := t.byID[id]
		e.Int(id)
		e.Int(int64(p.epoch))
		e.Bool(p.marked)
		e.Int(p.lastSeen)
		e.Int(p.lastOffset)
		e.Int(p.lastTime)
		e.Int(p.openedAt)
		e.Count(len(p.recent))
		for _, w := range p.recent {
			e.Int(w.BaseOffset)
			e.Int(w.MaxTime)
			e.Int(int64(w.firstSequence))
			e.Int(int64(w.lastSequence))
		}
	}
	t.encodeWriters(&e, now)
	return e.B
}

// CheckVersion returns codec.ErrVersion for a checkpoint of a later release.
func CheckVersion(checkpoint []byte) error {
	if len(checkpoint) > 0 && checkpoint[0] != checkpointVersion {
		return fmt.Errorf("checkpoint version %d: %w", checkpoint[0], codec.ErrVersion)
	}
	return nil
}

// Restore decodes a checkpoint. No bytes are an empty table.
func Restore(checkpoint []byte) (Table, error) {
	if len(checkpoint) == 0 {
		return Table{}, nil
	}
	if err := CheckVersion(checkpoint); err != nil {
		return Table{}, err
	}
	d := codec.NewDecoder(checkpoint[1:])
	t := Table{byID: map[int64]*producer{}}
	for range d.Count() {
		id := d.Int()
		p := &producer{
			epoch: int16(d.Int()), marked: d.Bool(), lastSeen: d.Int(), lastOffset: d.Int(), lastTime: d.Int(), openedAt: d.Int(),
			recent: make([]Written, d.Count()),
		}
		if len(p.recent) > window {
			d.Fail(fmt.Errorf("%w: producer %d has %d batches", codec.ErrCorrupt, id, len(p.recent)))
			break
		}
		for i := range p.recent {
			p.recent[i] = Written{d.Int(), d.Int(), int32(d.Int()), int32(d.Int())}
		}
		if t.byID[id] = p; p.openedAt != none {
			t.open = append(t.open, p.openedAt)
		}
	}
	slices.Sort(t.open)
	t.decodeWriters(d)
	return t, d.Finish()
}
