package state

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/picokafka/picokafka/broker/topicconfig"
	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/codec"
)

func saved(t rapid.TB, v *View) []byte {
	var out bytes.Buffer
	if err := v.save(&out); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

// drawCommand returns a command that may or may not fit the state.
func drawCommand(t *rapid.T, v *View, session catalog.SessionID) Command {
	small := func(name string) int { return rapid.IntRange(1, 4).Draw(t, name) }
	id := [16]byte{byte(small("id"))}
	if _, buried := v.lineage.byID.Get(tombstone{id: id}); buried {
		return Expire{ID: id} // Real ids are random, and so never used again.
	}
	config := topicconfig.Stored(map[string]string{"retention.ms": fmt.Sprint(small("retention") - 2)})
	switch rapid.IntRange(0, 17).Draw(t, "kind") {
	case 17:
		if topic := v.TopicByID(id); topic != nil {
			return SetConfig{ID: id, Old: topic.Config, New: config}
		}
		return SetConfig{ID: id}
	case 12:
		return SetName{ID: id, Name: fmt.Sprint(small("name"))[:min(1, small("cleared")-1)]}
	case 13:
		return Renew{IDs: [][16]byte{id}}
	case 14:
		return Expire{ID: id}
	case 15, 16:
		return drawFork(t, v, id, fmt.Sprint("/", small("path")))
	case 7, 8, 9, 10, 11:
		return drawTxnCommand(t, v)
	case 0:
		return Announce{Node: Node{ID: 1, Slots: int32(small("slots")), KafkaAddress: "h:1"}, GroupPartitions: 2}
	case 1, 2:
		topic := Topic{ID: id, Name: fmt.Sprint(small("name")), Path: fmt.Sprint("/", small("path")), Config: config}
		expiry := Expiry{Kind: ExpiryKind(small("expiry") % 3), Ms: int64(10 * small("ms"))}
		return CreateTopic{Topic: topic, Partitions: int32(small("partitions")), NameIfFree: rapid.Bool().Draw(t, "derived"), Expiry: expiry}
	case 3:
		return DeleteTopic{ID: id}
	case 4:
		return GrowTopic{ID: id, Total: int32(small("total"))}
	default:
		wal, _ := v.Catalog.Session(session)
		flush := catalog.Flush{Session: session, From: wal.Position, To: wal.Position + 1}
		for stream := catalog.StreamID(small("first")); stream < 12; stream += catalog.StreamID(small("step")) {
			stored, _ := v.Catalog.Stream(stream)
			start := stored.End + int64(rapid.IntRange(0, 20).Draw(t, "gap")/20)
			flush.Object.Sections = append(flush.Object.Sections, catalog.Section{
				Extent:     catalog.Extent{Stream: stream, Start: start, End: start + 2, Bytes: 9, Span: catalog.Span{Len: 9, Sum: 1}},
				Checkpoint: catalog.Span{Len: uint32(small("checkpoint") / 3)},
				Unstable:   start, LongestAbort: start,
			})
		}
		return Storage{flush}
	}
}

// drawFork shares up to an offset that may or may not end one of the parent's extents.
func drawFork(t *rapid.T, v *View, id [16]byte, path string) Command {
	parent := v.TopicByID([16]byte{byte(rapid.IntRange(1, 4).Draw(t, "parent"))})
	if parent == nil {
		return Expire{ID: id}
	}
	shared := rapid.Int64Range(0, 4).Draw(t, "shared")
	first := catalog.Section{Extent: catalog.Extent{Start: shared, End: shared + 2, Bytes: 9, Span: catalog.Span{Len: 9, Sum: 1}}}
	return CreateTopic{
		Topic: Topic{ID: id, Path: path, Config: parent.Config, Fork: &Fork{Parent: parent.ID, Offset: shared}}, Partitions: 1,
		Seed: catalog.Seed{Parent: parent.Streams()[0], Shared: shared, Object: catalog.NewObject{Sections: []catalog.Section{first}}},
	}
}

func TestHistoriesKeepTheInvariants(t *testing.T) {
	t.Run("topics", func(t *testing.T) { checkHistories(t, drawCommand) })
	t.Run("schemas", func(t *testing.T) {
		checkHistories(t, func(t *rapid.T, v *View, _ catalog.SessionID) Command { return drawSubjectEdit(t, v.Registry()) })
	})
}

func checkHistories(t *testing.T, draw func(*rapid.T, *View, catalog.SessionID) Command) {
	rapid.Check(t, func(t *rapid.T) {
		m, restored := NewMachine(), NewMachine()
		live := catalog.SessionID{Node: 1}
		for step := range 60 {
			from := live
			var cmd Command
			switch dice := rapid.IntRange(0, 15).Draw(t, "dice"); {
			case step == 0 || dice == 15:
				live.Epoch++
				from, cmd = live, Storage{catalog.Register{WAL: "file://w"}}
			case dice == 14:
				from.Epoch--
				fallthrough
			default:
				cmd = draw(t, m.View(), live)
			}
			old := m.View()
			before, encoded := saved(t, old), Encode(catalog.Origin{Session: from, Time: int64(step)}, cmd)
			if err := restored.Restore(bytes.NewReader(before)); err != nil {
				t.Fatal(err)
			}
			err, _ := m.Apply(encoded), restored.Apply(encoded)
			m.Publish()
			restored.Publish()
			after := saved(t, m.View())
			switch {
			case errors.Is(err, codec.ErrCorrupt) || errors.Is(err, catalog.ErrFenced) != (from != live):
				t.Fatalf("%T from %v gave %v", cmd, from, err)
			case err != nil && !bytes.Equal(before, after):
				t.Fatalf("%T was rejected, but changed the state", cmd)
			case !bytes.Equal(saved(t, old), before):
				t.Fatalf("%T changed a published view", cmd)
			case !bytes.Equal(saved(t, restored.View()), after):
				t.Fatalf("%T acts differently on a restored snapshot", cmd)
			}
			checkReferences(t, m.View())
			checkTxns(t, m.View())
			checkRegistry(t, m.View().Registry())
		}
	})
}

// checkReferences recounts, from the topics down, what the catalog keeps count of.
func checkReferences(t *rapid.T, v *View) {
	tended := slices.Collect(v.TendedTopics())
	for topic := range v.TopicsByPath("", "") {
		if i := slices.Index(tended, topic); (i >= 0) != topic.Config.Cleanup().Removes() {
			t.Fatalf("%s is at %d among the tended topics, with %+v", topic.Path, i, topic.Config.Cleanup())
		} else if i >= 0 {
			tended = slices.Delete(tended, i, i+1)
		}
	}
	if len(tended) > 0 {
		t.Fatalf("%s is tended, and is gone or has changed", tended[0].Path)
	}
	streams := append([]catalog.StreamID{}, v.GroupStreams()...)
	for topic := range v.TopicsByPath("/", "") {
		if v.TopicByID(topic.ID) != topic || topic.Name != "" && v.TopicByName(topic.Name) != topic {
			t.Fatalf("the indexes disagree on %s", topic.Path)
		}
		streams = append(streams, topic.Streams()...)
	}
	for gone := range v.lineage.byID.Scan {
		if !v.lineage.hasForks(gone.id) || !v.IsGone(gone.path) || v.TopicByPath(gone.path) != nil {
			t.Fatalf("the tombstone of %s is out of place", gone.path)
		}
	}
	for topic := range v.Mortal() {
		if v.TopicByID(topic.ID) != topic {
			t.Fatalf("%s has an old deadline", topic.Path)
		}
	}
	if len(streams) != v.Catalog.StreamCount() {
		t.Fatalf("topics have %d streams, and the catalog %d", len(streams), v.Catalog.StreamCount())
	}
	live := map[catalog.ObjectID]uint64{}
	for _, id := range streams {
		stream, _ := v.Catalog.Stream(id)
		live[stream.Checkpoint.Object] += uint64(stream.Checkpoint.Span.Len)
		end := stream.Start
		for x := range v.Catalog.Extents(id, -1) {
			if x.Start > end {
				t.Fatalf("stream %d has a gap at %d", id, end)
			}
			end, live[x.Object] = x.End, live[x.Object]+uint64(x.Bytes)
		}
		if end != stream.End {
			t.Fatalf("stream %d ends at %d, and its extents at %d", id, stream.End, end)
		}
	}
	for id, object := range v.Catalog.Objects() {
		if object.LiveBytes != live[id] || v.Catalog.IsDead(id) != (live[id] == 0) {
			t.Fatalf("object %d counts %d live bytes, and has %d", id, object.LiveBytes, live[id])
		}
	}
}

func TestUnknownCommandIsAVersionError(t *testing.T) {
	var e codec.Encoder
	catalog.Origin{}.Encode(&e)
	e.Byte(200)
	if err := NewMachine().Apply(e.B); !errors.Is(err, codec.ErrVersion) {
		t.Fatalf("got %v", err)
	}
}

// Taken for a known kind, the first would be a deadline in 1970, and delete its topic.
func TestAnUnknownKindInACommandIsAVersionError(t *testing.T) {
	for _, cmd := range []Command{
		CreateTopic{Topic: Topic{Path: "/a"}, Partitions: 1, Expiry: Expiry{Kind: ExpiresAt + 1, Ms: 1000}},
		EditSubject{Name: "a", Edit: AddVersion{Schema: Schema{Format: lastSchemaFormat + 1}}},
	} {
		if err := NewMachine().Apply(Encode(catalog.Origin{}, cmd)); !errors.Is(err, codec.ErrVersion) {
			t.Errorf("%T: got %v", cmd, err)
		}
	}
}

func TestStreamsArePlacedBySlots(t *testing.T) {
	m := NewMachine()
	apply := func(node int32, cmd Command) {
		if err := m.Apply(Encode(catalog.Origin{Session: catalog.SessionID{Node: node, Epoch: 1}}, cmd)); err != nil {
			t.Fatal(err)
		}
	}
	for node, slots := range []int32{1, 4} {
		apply(int32(node), Storage{catalog.Register{}})
		apply(int32(node), Announce{Node: Node{ID: int32(node), Slots: slots}})
	}
	apply(0, CreateTopic{Topic: Topic{Path: "/a"}, Partitions: 100})
	if light, _ := m.working.Catalog.Node(0); light.Streams != 20 {
		t.Fatalf("a fifth of the slots got %d of 100 streams", light.Streams)
	}
}
