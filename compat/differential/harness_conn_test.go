//go:build realtools

package differential

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// patience is how long any one wait may take.
	patience = 90 * time.Second
	clientID = "differential"
)

// errHungUp is an answer like any other, and is compared.
var errHungUp = errors.New("the broker closed the connection")

// conn is a bare connection with one request in flight. It never retries or negotiates.
type conn struct {
	net.Conn
	correlationID int32
}

func (c *conn) write(req kmsg.Request) error {
	if err := c.SetDeadline(time.Now().Add(patience)); err != nil {
		return err
	}
	c.correlationID++
	_, err := c.Write(kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID)).AppendRequest(nil, req, c.correlationID))
	return hangUpOr(err)
}

// read returns the reply to the last request written.
func (c *conn) read(req kmsg.Request) (kmsg.Response, error) {
	var header struct{ Size, CorrelationID int32 }
	if err := binary.Read(c, binary.BigEndian, &header); err != nil {
		return nil, hangUpOr(err)
	}
	if header.CorrelationID != c.correlationID {
		return nil, fmt.Errorf("correlation id %d answers %d", header.CorrelationID, c.correlationID)
	}
	body := make([]byte, header.Size-4)
	if _, err := io.ReadFull(c, body); err != nil {
		return nil, err
	}
	resp := req.ResponseKind()
	switch {
	case kmsg.Key(req.Key()) == kmsg.ApiVersions:
		if req.GetVersion() > req.MaxVersion() {
			resp.SetVersion(0) // The layout of UNSUPPORTED_VERSION.
		}
	case resp.IsFlexible():
		if body[0] != 0 {
			return nil, errors.New("the reply's header has tagged fields")
		}
		body = body[1:]
	}
	return resp, resp.ReadFrom(body)
}

func hangUpOr(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) {
		return errHungUp
	}
	return err
}
