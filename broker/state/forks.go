package state

import (
	"bytes"
	"cmp"

	"github.com/tidwall/btree"

	"github.com/picokafka/picokafka/storage/codec"
)

// Fork is where a topic branched off another.
type Fork struct {
	Parent            [16]byte
	Offset, SubOffset int64
}

// kinship says that a topic or a tombstone is a fork.
type kinship struct{ parent, child [16]byte }

// tombstone keeps the path of a deleted topic for as long as it has forks. Their
// bytes do not depend on it: each holds its own extents.
type tombstone struct {
	id   [16]byte
	path string
	fork *Fork
}

// lineage is the forks among topics, and the tombstones that they keep.
type lineage struct {
	kin   *btree.BTreeG[kinship]
	byID  *btree.BTreeG[tombstone]
	paths *btree.Map[string, [16]byte]
}

func newLineage() lineage {
	unlocked := btree.Options{NoLocks: true}
	return lineage{
		kin: btree.NewBTreeGOptions(func(a, b kinship) bool {
			return cmp.Or(bytes.Compare(a.parent[:], b.parent[:]), bytes.Compare(a.child[:], b.child[:])) < 0
		}, unlocked),
		byID:  btree.NewBTreeGOptions(func(a, b tombstone) bool { return bytes.Compare(a.id[:], b.id[:]) < 0 }, unlocked),
		paths: new(btree.Map[string, [16]byte]),
	}
}

func (l lineage) clone() lineage { return lineage{l.kin.Copy(), l.byID.Copy(), l.paths.Copy()} }

// IsGone reports whether path is that of a deleted topic that still has forks.
func (v *View) IsGone(path string) bool {
	_, gone := v.lineage.paths.Get(path)
	return gone
}

func (l lineage) link(id [16]byte, fork *Fork) {
	if fork != nil {
		l.kin.Set(kinship{fork.Parent, id})
	}
}

func (l lineage) hasForks(id [16]byte) (found bool) {
	l.kin.Ascend(kinship{parent: id}, func(k kinship) bool {
		found = k.parent == id
		return false
	})
	return found
}

func (l lineage) keep(t tombstone) {
	l.byID.Set(t)
	l.paths.Set(t.path, t.id)
	l.link(t.id, t.fork)
}

// bury keeps a deleted topic's tombstone if it has forks, and otherwise drops those that only it kept.
func (l lineage) bury(t tombstone) {
	if l.hasForks(t.id) {
		l.keep(t)
		return
	}
	for buried := true; buried && !l.hasForks(t.id); {
		l.byID.Delete(t)
		l.paths.Delete(t.path)
		if t.fork == nil {
			return
		}
		l.kin.Delete(kinship{t.fork.Parent, t.id})
		t, buried = l.byID.Get(tombstone{id: t.fork.Parent})
	}
}

func (t tombstone) encode(e *codec.Encoder) {
	e.Raw(t.id[:])
	e.Text(t.path)
	t.fork.encode(e)
}

func decodeTombstone(d *codec.Decoder) tombstone {
	return tombstone{id: decodeID(d), path: d.Text(), fork: decodeFork(d)}
}

func (f *Fork) encode(e *codec.Encoder) {
	if e.Bool(f != nil); f != nil {
		e.Raw(f.Parent[:])
		e.Int(f.Offset)
		e.Int(f.SubOffset)
	}
}

func decodeFork(d *codec.Decoder) *Fork {
	if !d.Bool() {
		return nil
	}
	return &Fork{Parent: decodeID(d), Offset: d.Int(), SubOffset: d.Int()}
}
