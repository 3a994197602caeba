package httpview

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/httpview/internal/pico"
)

// peekBytes is how much of a body of undeclared length is read to find its end.
// One that goes on reserves memory for the largest body, so without the peek a
// few small streamed appends would use up the budget.
const peekBytes = 64 << 10

// intake is the limit and the memory for one kind of request body.
type intake struct {
	broker   *broker.Broker // Set if the bodies are records, which it may transcode.
	maxBytes int
	flag     string // What sets maxBytes, if anything does.
	// peerMemory is for what other nodes forward. With one budget, two nodes could
	// each fill theirs with requests that wait for the other's.
	memory, peerMemory, peekMemory *budget
}

// requestBody is read when it is first needed, which for a redirect is never.
// It must be released.
type requestBody struct {
	*intake
	c call
	// heapBytes is what handling a body of some size allocates.
	heapBytes func(size int) int

	data     []byte
	reserved reservation
}

// receive reserves all that the request can need, then reads its body. A nil
// requestBody is an empty one.
func (b *requestBody) receive() (data []byte, err error) {
	if b == nil {
		return nil, nil
	}
	if b.reserved.Buffer == nil {
		b.data, err = b.read()
	}
	return b.data, err
}

func (b *requestBody) release() {
	if b.reserved.Buffer != nil {
		b.reserved.release()
		b.data, b.reserved = nil, reservation{}
	}
}

func (b *requestBody) read() (data []byte, err error) {
	ctx, size := b.c.Request().Context(), b.c.Request().ContentLength
	if size > int64(b.maxBytes) {
		return nil, b.tooLarge()
	}
	up := upload{c: b.c}
	var peeked []byte
	if size < 0 {
		peek, err := b.peekMemory.reserve(ctx, min(peekBytes, b.maxBytes), 0)
		if err != nil {
			return nil, err
		}
		defer peek.release()
		if peeked, err = up.fill(peek.B, peek); err != nil {
			return nil, err
		}
		if size = int64(b.maxBytes); up.ended {
			size = int64(len(peeked))
		}
	}

	memory := b.memory
	if b.c.isFromPeer() {
		memory = b.peerMemory
	}
	if b.reserved, err = memory.reserve(ctx, int(size), b.heapBytes(int(size))); err != nil {
		return nil, err
	}
	rest, err := up.fill(b.reserved.B[copy(b.reserved.B, peeked):], b.reserved)
	if err == nil {
		err = b.expectEnd(&up)
	}
	return b.reserved.B[:len(peeked)+len(rest)], err
}

func (b *requestBody) expectEnd(up *upload) error {
	if up.ended {
		return nil
	}
	more, err := up.fill(make([]byte, 1), b.reserved)
	if len(more) > 0 {
		return b.tooLarge()
	}
	return err
}

func (b *requestBody) tooLarge() error {
	if b.c.Request().ProtoMajor == 1 {
		b.c.setHeader("Connection", "close") // Or net/http would wait for more of the body before it answers.
	}
	p := refuse(http.StatusRequestEntityTooLarge, "too_large", "the body is over the limit of %d bytes", b.maxBytes)
	if b.flag != "" {
		p.Message += " (" + b.flag + ")"
	}
	return p
}

// jsonGrowth is how many times its size a JSON body may take once decoded.
const jsonGrowth = 8

func (in *intake) jsonBody(c call) *requestBody {
	return &requestBody{intake: in, c: c, heapBytes: func(size int) int { return jsonGrowth * size }}
}

// decodeJSON refuses fields that T lacks, since they would ask for something that is not done.
func decodeJSON[T any](body *requestBody) (value T, err error) {
	data, err := body.receive()
	if err != nil {
		return value, err
	}
	decoder := json.NewDecoder(bytes.NewReader(pico.TrimBOM(data)))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&value)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return value, badRequest("%.100s cannot be the %.100s that is given", cmp.Or(mismatch.Field, "the body"), mismatch.Value)
	}
	if err != nil {
		return value, badRequest("the body must be a JSON object with known fields: %.200s", err.Error())
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return value, badRequest("the body goes on after its JSON object")
	}
	return value, nil
}

// upload reads a request's body.
type upload struct {
	c     call
	ended bool
}

// fill reads until memory is full or the body ends, and returns what it read.
func (u *upload) fill(memory []byte, held reservation) ([]byte, error) {
	if u.c.header("Expect") != "" {
		held.queued = 0 // Its sender has waited too.
	}
	watch := held.watch(u.c, held.queued, setReadDeadline)
	defer watch.Stop()
	p := pace{start: time.Now()}
	for !u.ended && p.movedBytes < len(memory) {
		setReadDeadline(u.c, p.deadline())
		n, err := u.c.Request().Body.Read(memory[p.movedBytes:])
		p.movedBytes += n
		watch.Moved(n)
		switch {
		case errors.Is(err, io.EOF):
			u.ended = true
			setReadDeadline(u.c, time.Time{}) // Left to expire, it would cancel the request.
		case errors.Is(err, os.ErrDeadlineExceeded):
			return nil, refuse(http.StatusRequestTimeout, "request_timeout", "the body stalled or came too slowly")
		case err != nil:
			return nil, badRequest("the body broke off: %v", err)
		}
	}
	return memory[:p.movedBytes], nil
}
