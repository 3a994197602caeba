package httpview

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/httpview/internal/pico"
	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/batch"
)

// recordPageBytes ends a page of records before its limit does.
const recordPageBytes = 1 << 20

var (
	recordParams    = []string{"from", "last", "key", "contains", "decode", "limit", "cursor"}
	oneRecordParams = []string{"decode"}
)

func (a *admin) ownPartition(c call) (broker.Partition, error) {
	ref, err := a.partitionInPath(c)
	if err != nil {
		return broker.Partition{}, err
	}
	return a.router.own(ref.topic, ref.index)
}

// recordsStart is where a page begins. With last, a reader that has fallen behind skips ahead.
func (c call) recordsStart(cursor int64, bounds storage.Bounds) (seq int64, err error) {
	if seq = cursor; seq < 0 {
		if seq, err = number("from", c.query.Get("from"), seqStart); err != nil {
			return 0, err
		}
	}
	last, err := number("last", c.query.Get("last"), -1)
	if last >= 0 {
		seq = max(seq, bounds.Start, bounds.Stable-last)
	}
	return seq, err
}

// recordDecoding leaves records as they are stored unless it is asked, even those of a JSON stream.
func (a *admin) recordDecoding(c call) (decoding, error) {
	d, err := c.decoding(a.broker.Registry())
	if !d.asked {
		return decoding{}, err
	}
	return d, err
}

// aimRead gives req the decoding and the partition that the call names, which this node must own.
func (a *admin) aimRead(c call, req *readRequest) (_ broker.Partition, err error) {
	if req.decoding, err = a.recordDecoding(c); err != nil {
		return broker.Partition{}, err
	}
	if req.partitionRef, err = a.partitionInPath(c); err != nil {
		return broker.Partition{}, err
	}
	return a.router.own(req.topic, req.index)
}

func (a *admin) listRecords(c call) error {
	limit, cursor, err := c.numberedPage(defaultPageLimit)
	if err != nil {
		return err
	}
	req := readRequest{maxRecords: int64(limit), maxBytes: recordPageBytes}
	partition, err := a.aimRead(c, &req)
	if err != nil {
		return err
	}
	bounds, err := partition.Bounds()
	if err != nil {
		return err
	}
	if req.seq, err = c.recordsStart(cursor, bounds); err != nil {
		return err
	}
	ctx, cancel := c.withTimeout()
	defer cancel()
	filter := recordFilter{key: []byte(c.query.Get("key")), part: []byte(c.query.Get("contains")), decoder: req.decoding.of(req.topic)}
	if len(filter.key)+len(filter.part) > 0 {
		req.keep = func(r batch.Record) bool { return filter.keeps(ctx, r) }
	}
	p, err := c.readPage(a.readMemory, partition, req)
	if err != nil {
		return err
	}
	defer p.memory.release()
	if filter.decoder.err != nil {
		return filter.decoder.err
	}
	next := "null"
	if !p.upToDate() {
		next = fmt.Sprintf(`"%d"`, p.next)
	}
	return send(c, p.memory, echo.MIMEApplicationJSON, func(w *bufio.Writer) {
		fmt.Fprint(w, `{"items":`)
		p.WriteJSON(w)
		fmt.Fprintf(w, `,"next":%s,"fromOffset":%d,"nextOffset":%d,"startOffset":%d,"stableOffset":%d}`, next, p.start, p.next, bounds.Start, p.end)
	})
}

// recordFilter judges a record as the reader will see it.
type recordFilter struct {
	key, part []byte
	decoder   pageDecoder
}

func (f *recordFilter) keeps(ctx context.Context, r batch.Record) bool {
	// No page limits what is decoded and then dropped, so the deadline must.
	f.decoder.err = cmp.Or(f.decoder.err, ctx.Err())
	r = f.decoder.decode(ctx, r)
	return (len(f.key) == 0 || bytes.Equal(r.Key, f.key)) && bytes.Contains(r.Value, f.part)
}

func (a *admin) record(c call) error {
	offset, err := number("the offset", c.param("offset"), 0)
	if err != nil {
		return err
	}
	req := readRequest{seq: offset, maxRecords: 1, maxBytes: defaultMaxChunkBytes}
	partition, err := a.aimRead(c, &req)
	if err != nil {
		return err
	}
	ctx, cancel := c.withTimeout()
	defer cancel()
	missing := refuse(http.StatusNotFound, "not_found", "there is no committed record at offset %d", offset)
	p, err := readPage(ctx, a.readMemory, partition, req)
	if _, outside := errors.AsType[*outOfRangeError](err); outside {
		return missing
	}
	if err != nil {
		return err
	}
	defer p.memory.release()
	if p.Count() == 0 || p.next != offset+1 {
		return missing
	}
	return send(c, p.memory, echo.MIMEApplicationJSON, p.WriteJSONElements)
}

func (a *admin) produce(c call) error {
	records := *a.bodies
	records.broker = a.broker // It encodes JSON for a topic that has a schema.
	// application/json would be taken to describe each value.
	c.Request().Header.Set(echo.HeaderContentType, pico.JSONType)
	body := records.picoBody(c, pico.JSONType, a.router.mayForward(c))
	stored, err := a.router.append(c, body, broker.Write{}, func() (partitionRef, error) { return a.partitionInPath(c) })
	if stored == nil {
		return err
	}
	return c.JSON(http.StatusOK, offsetRange{stored.BaseOffset, stored.NextOffset})
}
