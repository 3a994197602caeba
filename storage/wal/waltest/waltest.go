// Package waltest is the contract of wal.Store as one suite, which every back
// end runs. It uses a log as the engine does, and asks for nothing more.
package waltest

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/codec"
	"github.com/picokafka/picokafka/storage/wal"
)

// Backend is a kind of store under test.
type Backend struct {
	// NewPlace makes an empty place for logs, with room for 4 MiB of untrimmed
	// frames in each. Each call of open returns another process's view of it.
	NewPlace func(t *testing.T) (open func() wal.Store)
	// FencesLiveWriter is whether a log can be claimed while its writer has it
	// open. Such a store lies across a network, so it must also take a frame
	// again that has landed. In any other, that claim must fail.
	FencesLiveWriter bool
}

// Run checks the back end against the contract.
func Run(t *testing.T, backend Backend) {
	run := func(name string, test func(place)) {
		t.Run(name, func(t *testing.T) { test(place{t, backend.NewPlace(t)}) })
	}
	run("round trip", roundTrip)
	run("empty log", emptyLog)
	run("replay from a position", replayFromPosition)
	run("replay twice", replayTwice)
	run("replay stops at the caller's error", replayStopsAtError)
	run("trim", trim)
	run("trimmed frames are missed", trimmedFramesAreMissed)
	run("gap ends the replay", gapEndsReplay)
	run("missing log", missingLog)
	run("foreign cluster", foreignCluster)
	run("log is never reused", logIsNeverReused)
	run("sessions are apart", sessionsAreApart)
	run("list", list)
	run("remove", remove)
	if !backend.FencesLiveWriter {
		run("live writer cannot be claimed", liveWriterCannotBeClaimed)
		return
	}
	run("repeated write", repeatedWrite)
	run("claim alone does not fence", claimAloneDoesNotFence)
	run("replay fences", replayFences)
	run("fence outlives the log", fenceOutlivesLog)
	run("late frame cannot fill a gap", lateFrameCannotFillGap)
	run("writer races its successors", writerRacesSuccessors)
}

// groupFrames is how many frames the suite puts in a group.
const groupFrames = 4

var (
	cluster      = [16]byte{1: 1}
	otherCluster = [16]byte{2: 2}
	first        = identity(1, 1)
)

func identity(node int32, epoch int64) wal.Identity {
	return wal.Identity{Cluster: cluster, Session: catalog.SessionID{Node: node, Epoch: epoch}}
}

// payload is what the suite writes as a log's frame. Sizes lie on both sides of a disk
// block, and a probe has none.
func payload(id wal.Identity, serial uint64) []byte {
	var seed [32]byte
	binary.BigEndian.PutUint32(seed[:], uint32(id.Session.Node))
	binary.BigEndian.PutUint64(seed[4:], uint64(id.Session.Epoch))
	binary.BigEndian.PutUint64(seed[12:], serial)
	sizes := []int{100, 1, 4096 - wal.HeaderSize, 4097, 0, 70_000, 300}
	data := make([]byte, sizes[serial%uint64(len(sizes))])
	_, _ = rand.NewChaCha8(seed).Read(data) // It cannot fail.
	return data
}

// place is one test's store, with steps that fail the test if they fail.
type place struct {
	*testing.T
	open func() wal.Store
}

func (p place) must(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

func (p place) wantError(what string, err, want error) {
	p.Helper()
	if !errors.Is(err, want) {
		p.Fatalf("%s: got %v, want %v", what, err, want)
	}
}

// writer is an open log.
type writer struct {
	place
	id     wal.Identity
	log    wal.Log
	closed bool
}

func (p place) create(id wal.Identity) *writer {
	p.Helper()
	log, err := p.open().Create(p.Context(), id)
	p.must(err)
	w := &writer{place: p, id: id, log: log}
	p.Cleanup(w.close)
	return w
}

// fill leaves a closed log of count frames.
func (p place) fill(id wal.Identity, count uint64) {
	p.Helper()
	w := p.create(id)
	w.writeRange(0, count)
	w.close()
}

// Frame returns payload as the engine would hand it to a log.
func Frame(serial uint64, payload []byte) wal.Frame {
	return wal.Frame{Serial: serial, Data: append(make([]byte, wal.HeaderSize), payload...), Sum: codec.Checksum(0, payload)}
}

// write spoils the frame's memory afterwards, as the engine's pool would.
func (w *writer) write(serial uint64) error {
	frame := Frame(serial, payload(w.id, serial))
	frame.Group = serial - serial%groupFrames
	defer clear(frame.Data)
	return w.log.Write(w.Context(), frame)
}

func (w *writer) writeRange(from, next uint64) {
	w.Helper()
	for serial := from; serial < next; serial++ {
		w.must(w.write(serial))
	}
}

func (w *writer) close() {
	w.Helper()
	if !w.closed {
		w.closed = true
		w.must(w.log.Close())
	}
}

var errWrongPayload = errors.New("a replayed payload is not the one written at its serial")

// replay claims and replays a log, checks each payload, and returns the serial after the last.
func (p place) replay(id wal.Identity, from uint64) (next uint64, err error) {
	claim, err := p.open().Claim(p.Context(), id)
	if err != nil {
		return 0, err
	}
	next = from
	err = claim.Replay(p.Context(), from, func(got []byte) error {
		if !bytes.Equal(got, payload(id, next)) {
			return errWrongPayload
		}
		next++
		return nil
	})
	return next, errors.Join(err, claim.Close())
}

func (p place) wantReplay(id wal.Identity, from, want uint64) {
	p.Helper()
	if next, err := p.replay(id, from); err != nil || next != want {
		p.Fatalf("replay of %s from %d ended at %d with %v, want it to end at %d", id.Session, from, next, err, want)
	}
}
