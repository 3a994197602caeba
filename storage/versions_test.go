package storage_test

import (
	"testing"

	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/codec"
	"github.com/picokafka/picokafka/storage/internal/dataobject"
)

func TestANewerObjectOrCheckpointStopsTheEngine(t *testing.T) {
	for want, versions := range map[string]struct{ object, checkpoint byte }{": version 2": {2, 1}, "checkpoint version 2": {1, 2}} {
		t.Run(want, func(t *testing.T) {
			m := newMachine(t)
			var cfg storage.Config
			m.adjust = func(c *storage.Config) { cfg = *c }
			e, id := m.open(), m.createStream()

			const serial = 99
			layout := dataobject.Pack([]dataobject.Piece{{Stream: id, Checkpoint: []byte{versions.checkpoint, 0, 0, 0}}})
			object := layout.Describe(serial, serial)
			object.Format = versions.object
			key := dataobject.Key(catalog.ObjectName{Session: cfg.Identity.Session, Serial: serial})
			if err := cfg.Bucket.Put(t.Context(), key, layout.Parts()...); err != nil {
				t.Fatal(err)
			}
			if err := cfg.Metadata.Propose(t.Context(), catalog.Rewrite{Object: object, Replaces: make([]catalog.Replaced, 1)}); err != nil {
				t.Fatal(err)
			}
			if _, err := e.Producers(t.Context(), id); err == nil {
				t.Fatal("the checkpoint was read")
			}
			wantError(t, e.Err(), codec.ErrVersion, want)
		})
	}
}
