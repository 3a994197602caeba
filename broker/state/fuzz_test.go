package state

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"testing"

	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/broker/topicconfig"
	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/codec"
	"github.com/picokafka/picokafka/storage/codec/codectest"
)

var firstOrigin = catalog.Origin{Session: catalog.SessionID{Node: 1, Epoch: 1}, Time: 10}

// everyCommand returns a history that has each kind of command, and is accepted whole.
func everyCommand() (history [][]byte) {
	one, two := firstOrigin.Session, catalog.SessionID{Node: 2, Epoch: 1}
	a, b, fork := [16]byte{1}, [16]byte{2}, [16]byte{3}
	config := topicconfig.Stored(map[string]string{"cleanup.policy": "compact,delete", "retention.ms": "5"})
	extent := catalog.Extent{Stream: 2, End: 2, Bytes: 9, Span: catalog.Span{Len: 9, Sum: 1}}
	object := catalog.NewObject{Serial: 1, Size: 99, Format: 1, Sections: []catalog.Section{{Extent: extent, Checkpoint: catalog.Span{Pos: 9, Len: 5}}}}
	extent.Object = 1
	txn, policy := TxnRef{ID: "t", Producer: Producer{ID: 7}, Number: 1}, newRegistry().Policy("")
	token := &access.Token{ID: "k", Scope: access.Scope{Streams: access.Matchers{{Text: "/a"}}, ExpiresAtMs: new(int64(99))}}
	referrer := Schema{Text: "r", Digest: Digest{2}, Refs: []SchemaRef{{Name: "n", Subject: "s", Version: 1, ID: 1}}}
	history = append(history, Encode(catalog.Origin{Session: two}, Storage{catalog.Register{WAL: "w"}}))
	for _, cmd := range []Command{
		Storage{catalog.Register{WAL: "w"}},
		Announce{Node: Node{ID: 1, Slots: 1, KafkaAddress: "h:1"}, GroupPartitions: 1},
		CreateTopic{Topic: Topic{ID: a, Name: "a", Path: "/a", Config: config}, Partitions: 1},
		CreateTopic{Topic: Topic{ID: b, Name: "b", Path: "/b"}, Partitions: 1, NameIfFree: true, Expiry: Expiry{ExpiresIdle, 50}},
		Storage{catalog.Flush{Session: one, To: 1, Object: object}},
		CreateTopic{Topic: Topic{ID: fork, Path: "/f", Fork: &Fork{Parent: a, Offset: 2}}, Partitions: 1, Seed: catalog.Seed{Parent: 2, Shared: 2}},
		Storage{catalog.Rewrite{Object: object, Replaces: []catalog.Replaced{{Extents: []catalog.Extent{extent}}}, Cleaned: []catalog.CleanedStream{{Stream: 2}}}},
		Storage{catalog.Trim{Starts: []catalog.Mark{{Stream: 2, Offset: 1}}}},
		SetConfig{ID: a, Old: config}, SetName{ID: a, Name: "c"}, GrowTopic{ID: b, Total: 2}, Renew{IDs: [][16]byte{b}}, Expire{ID: b},
		SetOpen{Session: two, Open: true}, SetSlots{Node: 1, Slots: 2}, Balanced{Imbalance: 3},
		Storage{catalog.Move{From: 1, Streams: []catalog.Destination{{Stream: 3, Node: 2}}}},
		Storage{catalog.Fence{Session: two}}, Storage{catalog.HandOver{Ends: []catalog.Mark{{Stream: 3}}}},
		Storage{catalog.Retire{Session: two}}, RemoveNode{Node: 2},
		InitTxn{ID: "t", From: NoProducer, To: txn.Producer, TimeoutMs: 5}, AddToTxn{Txn: txn, Partitions: []TxnPartition{{2, a}, {3, b}}},
		EndTxn{Txn: txn, Commit: true}, DeleteTopic{ID: a}, Storage{catalog.Forget{Objects: []catalog.ObjectID{2}}},
		MarkTxn{ID: "t", Number: 1, Streams: []catalog.StreamID{3}}, ForgetTxn{ID: "t", Updated: firstOrigin.Time},
		IssueToken{Token: token}, SweepTokens{}, RevokeToken{ID: "k"},
		EditSubject{"s", 0, policy, AddVersion{Schema: Schema{Text: "s", Digest: Digest{1}}, Key: &Schema{Text: "k"}}},
		EditSubject{"r", 0, policy, AddVersion{Schema: referrer}}, EditSubject{"s", 1, policy, SetSource{"file"}},
		EditSubject{"r", 2, policy, DeleteVersions{}}, EditSubject{"r", 4, policy, DeleteVersions{Permanent: true}},
		EditSubject{"s", 3, policy, SetPolicy{Policy{Mode: ReadOnly}}},
	} {
		history = append(history, Encode(firstOrigin, cmd))
	}
	return history
}

func pageOf(items []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(items))), items...)
}

func restore(t *testing.T, m *Machine, snapshot []byte) error {
	return codectest.Read(t, len(snapshot), func() error { return m.Restore(bytes.NewReader(snapshot)) })
}

// wantRestorable returns the snapshot of m, which must read back as it is.
func wantRestorable(t *testing.T, m *Machine) []byte {
	snapshot, again := saved(t, m.working), NewMachine()
	if err := restore(t, again, snapshot); err != nil || !bytes.Equal(saved(t, again.working), snapshot) {
		t.Fatalf("the snapshot %x does not read back: %v", snapshot, err)
	}
	return snapshot
}

// FuzzMetadata restores a page of items and whatever follows it, and then applies a command.
func FuzzMetadata(f *testing.F) {
	m := NewMachine()
	for i, command := range everyCommand() {
		f.Add(saved(f, m.working)[4:], []byte{}, command)
		if err := m.Apply(command); err != nil {
			f.Fatalf("command %d: %v", i, err)
		}
	}
	f.Add([]byte{}, saved(f, m.working), []byte{})
	f.Fuzz(func(t *testing.T, items, morePages, command []byte) {
		m, snapshot := NewMachine(), slices.Concat(pageOf(items), morePages)
		if restore(t, m, snapshot) != nil {
			if restore(t, m, snapshot) == nil {
				t.Fatal("a snapshot was refused once, and then accepted")
			}
			return
		}
		before := wantRestorable(t, m)
		var cmd Command
		d := codec.NewDecoder(command)
		from := catalog.DecodeOrigin(d)
		if codectest.Read(t, len(command), func() error { cmd = m.decodeCommand(d); return d.Finish() }) != nil {
			return
		}
		encoded := Encode(from, cmd)
		d = codec.NewDecoder(encoded)
		if again := Encode(catalog.DecodeOrigin(d), m.decodeCommand(d)); d.Finish() != nil || !bytes.Equal(again, encoded) {
			t.Fatalf("%+v does not read back: %v", cmd, d.Finish())
		}
		if err := m.Apply(command); err == nil {
			wantRestorable(t, m)
		} else if !bytes.Equal(saved(t, m.working), before) {
			t.Fatalf("%+v changed the state, and was rejected: %v", cmd, err)
		}
	})
}

func TestImpossibleNumberOfPartitionsIsDamage(t *testing.T) {
	for _, cmd := range []Command{
		CreateTopic{Partitions: 0}, CreateTopic{Partitions: -1}, CreateTopic{Partitions: MaxPartitions + 1},
		GrowTopic{Total: MaxPartitions + 1}, Announce{GroupPartitions: -1}, Announce{GroupPartitions: MaxPartitions + 1},
	} {
		if err := NewMachine().Apply(Encode(firstOrigin, cmd)); !errors.Is(err, codec.ErrCorrupt) {
			t.Errorf("%+v: got %v", cmd, err)
		}
	}
}

func TestVersionThatCouldLoseItsSchemaIsDamage(t *testing.T) {
	var schema, withID, withoutID codec.Encoder
	schema.Raw([]byte{itemRegistry, registrySchema})
	(&Schema{ID: 1}).encode(&schema)
	for id, e := range []*codec.Encoder{&withoutID, &withID} {
		e.Raw([]byte{itemRegistry, registrySubject})
		Subject{Name: "s", Versions: []Version{{Number: 1, ID: int32(id)}}}.encode(e)
	}
	for _, items := range [][]byte{withoutID.B, slices.Concat(schema.B, withID.B, schema.B)} {
		if err := restore(t, NewMachine(), pageOf(items)); !errors.Is(err, codec.ErrCorrupt) {
			t.Errorf("%x: got %v", items, err)
		}
	}
}

func TestImpossibleLastSchemaIDIsDamage(t *testing.T) {
	for _, id := range []int64{-1, 1 << 31} {
		var e codec.Encoder
		e.Raw([]byte{itemRegistry, registryCounters})
		e.Uint(1)
		e.Int(id)
		if err := restore(t, NewMachine(), pageOf(e.B)); !errors.Is(err, codec.ErrCorrupt) {
			t.Errorf("%d: got %v", id, err)
		}
	}
}

func TestLengthThatAPageClaimsIsNotAllocated(t *testing.T) {
	for _, snapshot := range [][]byte{{4, 0, 0, 0}, {4, 0, 0, 0, itemImbalance, 0}, {0, 0}} {
		if err := restore(t, NewMachine(), snapshot); !errors.Is(err, codec.ErrCorrupt) {
			t.Errorf("%x: got %v", snapshot, err)
		}
	}
}
