package storage

import (
	"bytes"

	"github.com/picokafka/picokafka/storage/buffer"
)

// Records is the result of reads: cached bytes, held in place until Release.
// Its zero value is ready to use.
type Records struct {
	// Slices each hold whole batches. They must not be changed.
	Slices [][]byte
	// Bytes is their total length.
	Bytes int
	// Aborted gets from each committed read the aborted transactions that overlap it.
	Aborted []Aborted

	held []*buffer.Buffer
	// served is added to counter by Release, since until then a reader may Discard it.
	served  Volume
	counter *volumeCounter
}

// Release gives the bytes back, and leaves r empty and ready for reuse.
func (r *Records) Release() {
	if r.counter != nil {
		r.counter.add(r.served)
	}
	r.Discard()
}

// Discard is Release for records that no client was given, which do not count as read.
func (r *Records) Discard() {
	r.truncate(recordsSize{})
	r.served, r.counter = Volume{}, nil
}

// recordsSize is how much a Records held at some time.
type recordsSize struct{ slices, bytes, aborted, held int }

func (r *Records) size() recordsSize {
	return recordsSize{len(r.Slices), r.Bytes, len(r.Aborted), len(r.held)}
}

// truncate gives back what has been added since.
func (r *Records) truncate(to recordsSize) {
	for _, buf := range r.held[to.held:] {
		buf.Release()
	}
	clear(r.held[to.held:])
	clear(r.Slices[to.slices:])
	r.Slices, r.Bytes, r.Aborted, r.held = r.Slices[:to.slices], to.bytes, r.Aborted[:to.aborted], r.held[:to.held]
}

// add appends data, which lies in buf. A small slice can keep a large buffer
// from being reused, so when slow readers hold too many, the rest get copies.
func (r *Records) add(data []byte, buf *buffer.Buffer, mustCopy bool) {
	if mustCopy {
		data = bytes.Clone(data)
	} else if n := len(r.held); n == 0 || r.held[n-1] != buf {
		buf.Retain()
		r.held = append(r.held, buf)
	}
	r.Slices = append(r.Slices, data)
	r.Bytes += len(data)
}
