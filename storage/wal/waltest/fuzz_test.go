package waltest_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/codec"
	"github.com/picokafka/picokafka/storage/codec/codectest"
	"github.com/picokafka/picokafka/storage/objstore"
	"github.com/picokafka/picokafka/storage/vfs"
	"github.com/picokafka/picokafka/storage/wal"
	"github.com/picokafka/picokafka/storage/wal/objwal"
)

var fuzzed = wal.Identity{Cluster: [16]byte{1}, Session: catalog.SessionID{Node: 1, Epoch: 1}}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func frameOf(serial uint64, payload string) []byte {
	frame := wal.Frame{Serial: serial, Data: append(make([]byte, wal.HeaderSize), payload...), Sum: codec.Checksum(0, []byte(payload))}
	fuzzed.Framer().Seal(frame)
	return frame.Data
}

func headerSum(frame []byte) uint32 {
	return codec.Checksum(codec.Checksum(0, fuzzed.Encode()), frame[:20])
}

// resealed returns the frame with good checksums, whatever its header claims.
func resealed(frame []byte, payloadToo bool) []byte {
	if frame = bytes.Clone(frame); len(frame) >= wal.HeaderSize {
		if payloadToo {
			binary.BigEndian.PutUint32(frame[16:], codec.Checksum(0, frame[wal.HeaderSize:]))
		}
		binary.BigEndian.PutUint32(frame[20:], headerSum(frame))
	}
	return frame
}

// intact is a second reader of a frame, which may have anything after it.
func intact(data []byte, serial int) (payload string, ok bool) {
	var header struct {
		Version, Length       uint32
		Serial                uint64
		PayloadSum, HeaderSum uint32
	}
	n, err := binary.Decode(data, binary.BigEndian, &header)
	if err != nil || header.Version != 1 || header.Serial != uint64(serial) || header.HeaderSum != headerSum(data) || int(header.Length) > len(data)-n {
		return "", false
	}
	data = data[n:][:header.Length]
	return string(data), codec.Checksum(0, data) == header.PayloadSum
}

func emptyLog(t *testing.T, store wal.Store) {
	log, err := store.Create(t.Context(), fuzzed)
	must(t, err)
	must(t, log.Close())
}

// inSegment stores a log in a file, and pads each frame to its block.
func inSegment(t *testing.T, frames [][]byte) wal.Store {
	disk := vfs.NewMem()
	store := opener(disk, "wal")()
	emptyLog(t, store)
	for i, frame := range frames {
		frames[i] = append(frame, make([]byte, vfs.BlockSize-len(frame))...)
	}
	must(t, vfs.WriteTail(disk, fmt.Sprintf("wal/1-1/%020d.wal", 0), 0, frames...))
	return store
}

// inObjects stores a log in a bucket, with the mark of a trim unless that is empty.
func inObjects(t *testing.T, frames [][]byte, trimmed []byte) wal.Store {
	bucket, err := objstore.OpenDir(vfs.NewMem(), "bucket")
	must(t, err)
	store := objwal.New(bucket, objwal.Config{ReadAheadBytes: 64})
	emptyLog(t, store)
	for serial, frame := range frames {
		must(t, bucket.Put(t.Context(), fmt.Sprintf("wal/1/1-%020d", serial), frame))
	}
	if len(trimmed) > 0 {
		must(t, bucket.Put(t.Context(), "wal/1/1-trimmed", codec.Seal(1, append(fuzzed.Encode(), trimmed...))))
	}
	return store
}

func replay(t *testing.T, store wal.Store, from uint64) (payloads []string, err error) {
	claim, err := store.Claim(t.Context(), fuzzed)
	must(t, err)
	defer claim.Close()
	err = codectest.Read(t, 0, func() error {
		return claim.Replay(t.Context(), from, func(payload []byte) error {
			payloads = append(payloads, string(payload))
			return nil
		})
	})
	return payloads, err
}

// FuzzReplay stores three frames, with the checksums that sealing picks made good.
func FuzzReplay(f *testing.F) {
	for _, onFile := range []bool{true, false} {
		f.Add(onFile, uint8(0), uint8(0xff), frameOf(0, "a"), frameOf(1, ""), frameOf(2, "a payload that outgrows the window of a replay"), []byte{})
		f.Add(onFile, uint8(1), uint8(0xff), frameOf(0, "a"), frameOf(1, "b"), frameOf(2|1<<63, ""), []byte{1})
		f.Add(onFile, uint8(0), uint8(0), frameOf(0, "a"), frameOf(1, "torn")[:26], frameOf(0, "recycled"), []byte{})
	}
	f.Fuzz(func(t *testing.T, onFile bool, from, sealing uint8, first, second, third, trimmed []byte) {
		frames := [][]byte{first, second, third}
		for i, frame := range frames {
			if frames[i] = bytes.Clone(frame[:min(len(frame), vfs.BlockSize)]); sealing>>i&1 != 0 {
				frames[i] = resealed(frames[i], sealing>>(i+3)&1 != 0)
			}
		}
		var store wal.Store
		if from %= 4; onFile {
			store, trimmed = inSegment(t, frames), nil
		} else {
			store = inObjects(t, frames, trimmed[:min(len(trimmed), 64)])
		}
		var want []string
		whole, beyondDamage := true, false
		for serial, frame := range frames {
			switch payload, ok := intact(frame, serial); {
			case serial < int(from) && !onFile:
			case !ok:
				whole = false
			case !whole:
				beyondDamage = true
			case serial >= int(from):
				want = append(want, payload)
			}
		}
		switch got, err := replay(t, store, uint64(from)); {
		case len(got) > len(want) || !slices.Equal(got, want[:len(got)]) || err == nil && len(got) < len(want):
			t.Fatalf("replayed %q, %v; the intact frames are %q", got, err, want)
		case err == nil && beyondDamage && onFile:
			t.Fatal("an intact frame after a damaged one was dropped in silence")
		case err != nil && whole && len(trimmed) == 0:
			t.Fatalf("an intact log was refused: %v", err)
		}
	})
}

func TestLengthThatAFrameClaimsIsNotAllocated(t *testing.T) {
	frames := func() [][]byte {
		long := frameOf(0, "a")
		binary.BigEndian.PutUint32(long[4:], 64<<20)
		return [][]byte{resealed(long, true), frameOf(1, "b")}
	}
	for _, store := range []wal.Store{inSegment(t, frames()), inObjects(t, frames(), nil)} {
		if _, err := replay(t, store, 0); !errors.Is(err, codec.ErrCorrupt) {
			t.Errorf("%s: got %v", store.Location(), err)
		}
	}
}
