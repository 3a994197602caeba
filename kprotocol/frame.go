package kprotocol

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/kprotocol/internal/shape"
	"github.com/picokafka/picokafka/storage/buffer"
)

// A request is: size i32 | key i16 | version i16 | correlation id i32 |
// client id length i16 | client id | tagged fields, if flexible | body.
const (
	sizeBytes   = 4
	headerBytes = 10 // From the key to the client id's length.
)

// itemBytes is the memory allowed for one list item of a request: its decoded
// form, the handler's state for it and its part of the response.
const itemBytes = 256

var errClientID = errors.New("client id runs past the end of the request")

// header is the part of a request that is the same in every version.
type header struct {
	size          int // Of what follows the size.
	key           kmsg.Key
	version       int16
	correlationID int32
	clientIDBytes int
}

func (h header) String() string {
	return fmt.Sprintf("%s (key %d) v%d", h.key.Name(), h.key, h.version)
}

// restBytes is the size of what follows the header.
func (h header) restBytes() int { return h.size - headerBytes }

func (c *conn) readHeader() (header, error) {
	data, err := c.socket.peek(sizeBytes)
	if err != nil {
		return header{}, err
	}
	size := int(int32(binary.BigEndian.Uint32(data)))
	if size < headerBytes || size > c.server.maxRequestBytes {
		return header{}, fmt.Errorf("request size %d is not between %d and %d", size, headerBytes, c.server.maxRequestBytes)
	}
	if data, err = c.socket.peek(sizeBytes + headerBytes); err != nil {
		return header{}, err
	}
	h := header{
		size:          size,
		key:           kmsg.Key(binary.BigEndian.Uint16(data[4:])),
		version:       int16(binary.BigEndian.Uint16(data[6:])),
		correlationID: int32(binary.BigEndian.Uint32(data[8:])),
		clientIDBytes: max(0, int(int16(binary.BigEndian.Uint16(data[12:])))),
	}
	c.socket.skip(len(data))
	switch {
	case h.clientIDBytes > h.restBytes():
		return h, errClientID
	case h.key != kmsg.Produce && size > maxOtherRequestBytes:
		return h, fmt.Errorf("%v has %d bytes, and only Produce may have more than %d", h, size, maxOtherRequestBytes)
	}
	return h, nil
}

// frame is what follows a header, in borrowed memory: the connection's read
// buffer until the next read, or a pooled buffer until release.
type frame struct {
	data     []byte
	pooled   *buffer.Buffer
	reserved reservation
}

// release may be called more than once.
func (f *frame) release() {
	if f.pooled != nil {
		f.pooled.Release()
	}
	f.reserved.release()
	*f = frame{}
}

// readFrame fills the read buffer first, so that a small frame needs nothing
// shared and a header alone reserves nothing.
func (c *conn) readFrame(h header) (frame, error) {
	size := h.restBytes()
	data, err := c.socket.peek(min(size, readBufferBytes))
	if err != nil {
		return frame{}, err
	}
	if len(data) == size {
		c.socket.skip(size)
		return frame{data: data}, nil
	}
	memory := c.server.memory
	reserved, queued, err := c.reserveFrame(memory.frameBudget(h.key, size), buffer.SizeFor(size))
	if err != nil {
		return frame{}, err
	}
	pooled := memory.pool.Get(size)
	f := frame{data: pooled.B, pooled: pooled, reserved: reserved}
	if err := c.socket.readHolding(f.data, reserved, queued); err != nil {
		f.release()
		return frame{}, err
	}
	return f, nil
}

func (c *conn) reserveFrame(from *budget, bytes int) (reserved reservation, queued time.Duration, err error) {
	if reserved, ok := from.tryReserve(bytes); ok {
		return reserved, 0, nil
	}
	began := time.Now()
	ctx, cancel := context.WithTimeout(c.reading, frameBudgetWait)
	defer cancel()
	if reserved, err = from.reserve(ctx, bytes); err != nil {
		return reserved, 0, fmt.Errorf("waiting for memory to read a request: %w", err)
	}
	return reserved, time.Since(began), nil
}

// request is a decoded frame.
type request struct {
	correlationID int32
	body          kmsg.Request
	began         time.Time // For the observer.
	reserved      reservation
	// crowded is set if the request could wait long but for lack of memory.
	crowded bool
}

// decode checks a frame, reserves the memory that handling it takes, and
// decodes it. The byte fields of a Produce request point into the frame. Those
// of any other point into a copy, which its handler may keep.
func (c *conn) decode(h header, api *api, data []byte) (*request, error) {
	req := &request{correlationID: h.correlationID, body: h.key.Request()}
	req.body.SetVersion(h.version)
	if id := data[:h.clientIDBytes]; string(id) != c.handler.clientID {
		c.handler.clientID = string(id)
	}
	body, cost, err := shape.Check(req.body, data[h.clientIDBytes:])
	if err != nil {
		return nil, fmt.Errorf("malformed %v: %w", h, err)
	}
	copied := h.key != kmsg.Produce
	size := itemBytes*(cost.Items+1) + cost.TextBytes
	if copied {
		size += len(body)
	}
	if err := c.reserveDecoded(req, api, size); err != nil {
		return nil, err
	}
	if copied {
		body = bytes.Clone(body)
	}
	if err := req.body.ReadFrom(body); err != nil {
		req.reserved.release()
		return nil, fmt.Errorf("malformed %v: %w", h, err)
	}
	return req, nil
}

func (c *conn) reserveDecoded(req *request, api *api, size int) (err error) {
	var ok bool
	if req.reserved, ok = c.allowance.tryReserve(size); ok {
		return nil
	}
	if c.awaitsLogin() {
		return errLoginSize
	}
	if api.waits {
		if req.reserved, ok = c.server.memory.waiting.tryReserve(size); ok {
			return nil
		}
		req.crowded = true
	}
	if req.reserved, err = c.server.memory.decoded.reserve(c.reading, size); err != nil {
		return errStopping
	}
	return nil
}

// appendResponse appends a whole frame.
func appendResponse(dst []byte, correlationID int32, resp kmsg.Response) []byte {
	start := len(dst)
	// A client must be able to read ApiVersions before it knows our versions.
	tagged := resp.IsFlexible() && resp.Key() != kmsg.ApiVersions.Int16()
	dst = resp.AppendTo(appendResponseHeader(dst, correlationID, tagged))
	binary.BigEndian.PutUint32(dst[start:], uint32(len(dst)-start-sizeBytes))
	return dst
}

// appendResponseHeader leaves the size zero.
func appendResponseHeader(dst []byte, correlationID int32, tagged bool) []byte {
	dst = append(dst, 0, 0, 0, 0)
	dst = binary.BigEndian.AppendUint32(dst, uint32(correlationID))
	if tagged {
		dst = append(dst, 0)
	}
	return dst
}
