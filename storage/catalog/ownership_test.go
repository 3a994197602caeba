package catalog

import (
	"errors"
	"testing"

	"github.com/picokafka/picokafka/storage/codec"
)

var one, two = SessionID{Node: 1, Epoch: 2}, SessionID{Node: 2, Epoch: 1}

// applyStored applies what the log would hand back of cmd.
func applyStored(c *Catalog, from SessionID, cmd Command) error {
	var e codec.Encoder
	cmd.Encode(&e)
	return c.Apply(Origin{Session: from}, DecodeCommand(codec.NewDecoder(e.B)))
}

func reloaded(c *Catalog) *Catalog {
	var e codec.Encoder
	c.Save(func() *codec.Encoder { return &e })
	loaded := New()
	for d := codec.NewDecoder(e.B); d.More(); {
		loaded.Load(d)
	}
	return loaded
}

func TestAnUnknownSessionStateIsAVersionError(t *testing.T) {
	e := codec.Encoder{B: []byte{itemSession}}
	Session{State: Retired + 1}.encode(&e)
	d := codec.NewDecoder(e.B)
	if New().Load(d); !errors.Is(d.Finish(), codec.ErrVersion) {
		t.Fatalf("got %v", d.Finish())
	}
}

func TestMoves(t *testing.T) {
	type step struct {
		from SessionID
		cmd  Command
		want error
	}
	move := step{from: two, cmd: Move{From: 1, Streams: []Destination{{Stream: 1, Node: 2}}}}
	handOver := step{from: one, cmd: HandOver{Ends: []Mark{{Stream: 1}}}}
	fenceOne, fenceTwo := step{from: two, cmd: Fence{one}}, step{from: one, cmd: Fence{two}}
	for name, tc := range map[string]struct {
		steps   []step
		owner   int32
		pending bool
	}{
		"a move waits for its source":           {[]step{move}, 1, true},
		"which completes it":                    {[]step{move, handOver}, 2, false},
		"once":                                  {[]step{move, handOver, move, handOver}, 2, false},
		"but not unasked":                       {[]step{handOver}, 1, false},
		"nor with records in its WAL":           {[]step{move, {from: one, cmd: HandOver{Ends: []Mark{{1, 5}}}}}, 1, true},
		"and no other node can":                 {[]step{move, {from: two, cmd: handOver.cmd}}, 1, true},
		"a fenced source cannot":                {[]step{move, fenceOne, {one, handOver.cmd, ErrFenced}}, 1, true},
		"a fenced node's WAL is replayed first": {[]step{fenceOne, move}, 1, true},
		"a stopped node's streams go at once":   {[]step{fenceOne, {from: two, cmd: Retire{Session: one}}, move}, 2, false},
		"a dead destination is refused":         {[]step{fenceTwo, {one, move.cmd, ErrNotOpen}}, 1, false},
		"or dropped if it dies later":           {[]step{move, fenceTwo, handOver}, 1, false},
	} {
		t.Run(name, func(t *testing.T) {
			c := New()
			err := errors.Join(applyStored(c, SessionID{Node: 1, Epoch: 1}, Register{}), applyStored(c, two, Register{}))
			id := c.CreateStream(1)
			err = errors.Join(err, applyStored(c, one, Register{}), applyStored(c, one, Retire{Session: SessionID{Node: 1, Epoch: 1}}))
			if err != nil {
				t.Fatal(err)
			}
			c.SetOpen(one, true)
			c.SetOpen(two, true)
			for _, s := range tc.steps {
				if err := applyStored(c, s.from, s.cmd); !errors.Is(err, s.want) {
					t.Fatalf("%T: got %v, want %v", s.cmd, err, s.want)
				}
				c = reloaded(c)
			}
			stream, _ := c.Stream(id)
			node, _ := c.Node(tc.owner)
			// The restart made the epoch 1, and the move to node 2 makes it 2.
			if _, pending := c.MovingTo(id); stream.Owner != tc.owner || pending != tc.pending || c.Epoch(stream) != tc.owner || node.Streams != 1 {
				t.Errorf("on node %d at epoch %d, pending %t", stream.Owner, c.Epoch(stream), pending)
			}
		})
	}
}
