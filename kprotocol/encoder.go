package kprotocol

import (
	"encoding/binary"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/broker"
)

// null is the length of a list or a string that is absent.
const null = -1

// encoder writes the fields of the responses that are too large to be built as
// kmsg's values first. Tests hold what it writes to kmsg's bytes.
type encoder struct {
	version  int16
	flexible bool
	framing  []byte
}

// begin starts the frame that answers req, and leaves its size zero.
func (e *encoder) begin(correlationID int32, req kmsg.Request) {
	e.version, e.flexible = req.GetVersion(), req.IsFlexible()
	e.framing = appendResponseHeader(e.framing[:0], correlationID, e.flexible)
}

func (e *encoder) bool(b bool) {
	if e.framing = append(e.framing, 0); b {
		e.framing[len(e.framing)-1] = 1
	}
}

func (e *encoder) uuid(id [16]byte) { e.framing = append(e.framing, id[:]...) }

func (e *encoder) int16(n int16) {
	e.framing = binary.BigEndian.AppendUint16(e.framing, uint16(n))
}

func (e *encoder) int32(n int32) {
	e.framing = binary.BigEndian.AppendUint32(e.framing, uint32(n))
}

func (e *encoder) int64(n int64) {
	e.framing = binary.BigEndian.AppendUint64(e.framing, uint64(n))
}

// length starts a list or a byte field.
func (e *encoder) length(n int) {
	if e.flexible {
		e.framing = binary.AppendUvarint(e.framing, uint64(n+1))
	} else {
		e.int32(int32(n))
	}
}

func (e *encoder) string(s string) {
	if e.flexible {
		e.length(len(s))
	} else {
		e.int16(int16(len(s)))
	}
	e.framing = append(e.framing, s...)
}

func (e *encoder) nullString() {
	if e.flexible {
		e.length(null)
	} else {
		e.int16(null)
	}
}

func (e *encoder) int32s(list []int32) {
	e.length(len(list))
	for _, n := range list {
		e.int32(n)
	}
}

// nodes writes a list of brokers, whose racks are null.
func (e *encoder) nodes(nodes []broker.Node, withRack bool) {
	e.length(len(nodes))
	for _, node := range nodes {
		e.int32(node.ID)
		e.string(node.Host)
		e.int32(node.Port)
		if withRack {
			e.nullString()
		}
		e.tags()
	}
}

// tags ends a struct that has no tagged field.
func (e *encoder) tags() {
	if e.flexible {
		e.framing = append(e.framing, 0)
	}
}

// tagged ends a struct with one tagged field, whose value write adds.
func (e *encoder) tagged(tag byte, write func()) {
	e.framing = append(e.framing, 1, tag)
	start := len(e.framing)
	write()
	var size [binary.MaxVarintLen32]byte
	e.framing = slices.Insert(e.framing, start, binary.AppendUvarint(size[:0], uint64(len(e.framing)-start))...)
}
