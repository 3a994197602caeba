package kprotocol

import (
	"errors"
	"net"
	"os"
	"sync"
	"time"

	"github.com/picokafka/picokafka/storage/stall"
)

// tlsRecordBytes is the most that one TLS record holds.
const tlsRecordBytes = 16 << 10

var tlsRecords = sync.Pool{New: func() any { return new([tlsRecordBytes]byte) }}

// writeRecords is write over TLS. Each Write is at least one record and one system
// call, so small slices are gathered. A Write that times out cannot be resumed, so
// each record has a deadline of its own.
func (s *socket) writeRecords(buffers *net.Buffers, watch *stall.Watch) error {
	gathered := tlsRecords.Get().(*[tlsRecordBytes]byte)
	defer tlsRecords.Put(gathered)
	for start := time.Now(); len(*buffers) > 0; {
		if s.lastWrite = time.Now(); s.lastWrite.Sub(start) >= transferTimeout {
			return errSlowSend
		}
		if err := s.SetWriteDeadline(s.lastWrite.Add(stallTimeout)); err != nil {
			return err
		}
		n, err := s.Write(nextRecord(buffers, gathered[:]))
		if watch.Moved(n); errors.Is(err, os.ErrDeadlineExceeded) {
			return errSlowSend
		} else if err != nil {
			return err
		}
	}
	s.lastWrite = time.Now()
	// A read writes too, when the client asks for new keys.
	return s.SetWriteDeadline(s.lastWrite.Add(idleTimeout))
}

// nextRecord consumes as much as room holds. It copies only what lies in several slices.
func nextRecord(buffers *net.Buffers, room []byte) []byte {
	switch first := (*buffers)[0]; {
	case len(first) > len(room):
		(*buffers)[0] = first[len(room):]
		return first[:len(room)]
	case len(*buffers) == 1:
		*buffers = nil
		return first
	}
	n, _ := buffers.Read(room) // It fails only by running out.
	return room[:n]
}
