package httpview

import (
	"bufio"
	"cmp"
	"fmt"
	"math"
	"net/url"
	"strconv"

	"github.com/labstack/echo/v4"

	"github.com/picokafka/picokafka/httpview/internal/pico"
)

// maxPageBytes caps the bytes parameter, unless the default page is larger.
const maxPageBytes = 4 << 20

var picoFormats = map[string]pageFormat{
	"json":   {"json", echo.MIMEApplicationJSON, (*pico.Page).WriteJSON},
	"binary": {"binary", pico.BinaryType, (*pico.Page).WriteBinary},
	"raw":    {"raw", "", (*pico.Page).WriteRaw},
}

func (h *streams) picoRead(c call) error {
	req, err := h.newRead(c)
	if err == nil && req.live != liveSSE {
		err = req.shapePicoPage(c.query)
	}
	if err != nil {
		return err
	}
	if req.seq, err = c.picoSeq(); err != nil {
		return err
	}
	if req.partitionRef, err = h.onePartition(c); err != nil {
		return err
	}
	req.events = picoEvents{}
	return h.read(c, req)
}

func (req *readRequest) shapePicoPage(query url.Values) error {
	format := cmp.Or(query.Get("format"), "json")
	if req.format = picoFormats[format]; req.format.write == nil {
		return badRequest("format must be json, binary or raw, and is %.40q", format)
	}
	count, err := number("count", query.Get("count"), 0)
	if err != nil {
		return err
	}
	bytes, err := number("bytes", query.Get("bytes"), int64(req.maxBytes))
	req.maxRecords = cmp.Or(count, math.MaxInt64)
	req.maxBytes = int(min(cmp.Or(bytes, math.MaxInt64), int64(max(req.maxBytes, maxPageBytes))))
	return err
}

func (c call) picoSeq() (int64, error) {
	name, text := "seq", c.query.Get("seq")
	if text == "" {
		name, text = headerLastEventID, c.header(headerLastEventID)
		varyBy(c, headerLastEventID)
	}
	if text == "" {
		return 0, nil
	}
	if text == "now" {
		return seqNow, nil
	}
	seq, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, badRequest(`%s must be a number or "now", and is %.40q`, name, text)
	}
	return max(seq, 0), nil
}

// picoEvents sends records as JSON, which escapes every line break, so none can end its event.
type picoEvents struct{}

func (picoEvents) prepare(call) {}

func (picoEvents) writeData(w *bufio.Writer, p *page) {
	fmt.Fprintf(w, "event: data\nid: %d\ndata:", p.next)
	p.WriteJSON(w)
	fmt.Fprint(w, "\n\n")
}

func (picoEvents) appendControl(b []byte, at place, _ int64) []byte {
	b = strconv.AppendInt(append(b, "event: control\nid: "...), at.next, 10)
	b = strconv.AppendInt(append(b, "\ndata:{\"next_seq\":"...), at.next, 10)
	b = strconv.AppendBool(append(b, `,"up_to_date":`...), at.upToDate)
	if at.closed {
		b = append(b, `,"closed":true`...)
	}
	return append(b, "}\n\n"...)
}
