package httpview

import (
	"bufio"
	"strconv"

	"github.com/labstack/echo/v4"

	"github.com/picokafka/picokafka/httpview/internal/ds"
	"github.com/picokafka/picokafka/httpview/internal/pico"
)

const (
	offsetStart = "-1"
	offsetNow   = "now"
)

var (
	dsBytesFormat = pageFormat{"ds", "", (*pico.Page).WriteRaw}
	dsJSONFormat  = pageFormat{"ds", echo.MIMEApplicationJSON, func(p *pico.Page, w *bufio.Writer) { ds.WriteAll(w, ds.JSONArray(p.Values())) }}
)

func (h *streams) dsRead(c call) error {
	req, err := h.newRead(c)
	if err != nil {
		return err
	}
	if req.seq, err = c.dsSeq(req.live); err != nil {
		return err
	}
	if req.partitionRef, err = h.onePartition(c); err != nil {
		return err
	}
	req.decoding.onlyJSON = req.decoding.asked
	events := dsEvents{asArray: req.decoding.asked || isJSON(req.topic.ContentType), asText: req.decoding.asked || ds.IsText(mediaType(req.topic.ContentType))}
	if req.format, req.events = dsBytesFormat, events; events.asArray {
		req.format = dsJSONFormat
	}
	return h.read(c, req)
}

func (c call) dsSeq(live string) (int64, error) {
	switch offset, resumed := c.query.Get("offset"), c.header(headerLastEventID); {
	case !c.query.Has("offset") && live != "":
		return 0, badRequest("a live read needs an offset: %s for the start, %s for the end, or one from %s", offsetStart, offsetNow, dsWords.next)
	case live == liveSSE && resumed != "": // An EventSource connects again with the URL that it began with.
		return parseOffset(headerLastEventID, resumed)
	case !c.query.Has("offset") || offset == offsetStart:
		return seqStart, nil
	case offset == offsetNow:
		return seqNow, nil
	default:
		return parseOffset("offset", offset)
	}
}

func parseOffset(name, text string) (int64, error) {
	seq, ok := ds.ParseOffset(text)
	if !ok {
		return 0, badRequest("%s must be one that %s gave, and is %.40q", name, dsWords.next, text)
	}
	return seq, nil
}

// dsEvents sends values joined or as a JSON array, and as text or in base64.
type dsEvents struct{ asArray, asText bool }

func (e dsEvents) prepare(c call) {
	if !e.asText {
		c.setHeader(headerSSEEncoding, "base64")
	}
}

func (e dsEvents) writeData(w *bufio.Writer, p *page) {
	pieces := p.Values()
	if e.asArray {
		pieces = ds.JSONArray(pieces)
	}
	_, _ = w.WriteString("event: data\n") // w keeps its error for Flush.
	if e.asText {
		ds.WriteTextFields(w, pieces)
	} else {
		ds.WriteBase64Field(w, pieces)
	}
	_, _ = w.Write(endDSEvent(w.AvailableBuffer(), p.next))
}

func (dsEvents) appendControl(b []byte, at place, cursor int64) []byte {
	b = ds.AppendOffset(append(b, "event: control\ndata:{\"streamNextOffset\":\""...), at.next)
	if at.closed {
		b = append(b, `","streamClosed":true`...)
	} else {
		b = append(strconv.AppendInt(append(b, `","streamCursor":"`...), cursor, 10), '"')
	}
	if at.upToDate {
		b = append(b, `,"upToDate":true`...)
	}
	return endDSEvent(append(b, "}\n"...), at.next)
}

// endDSEvent adds an id, which the protocol lacks, so that an EventSource can resume.
func endDSEvent(b []byte, next int64) []byte {
	return append(ds.AppendOffset(append(b, "id: "...), next), "\n\n"...)
}
