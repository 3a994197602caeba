package httpview

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/httpview/internal/pico"
	"github.com/picokafka/picokafka/storage/batch"
)

// recordPageBytes ends a page of records before its limit does.
const recordPageBytes = 1 << 20

var (
	recordParams    = []string{"from", "key", "contains", "limit", "cursor"}
	oneRecordParams []string
)

func (a *admin) ownPartition(c call) (broker.Partition, error) {
	ref, err := a.partitionInPath(c)
	if err != nil {
		return broker.Partition{}, err
	}
	return a.router.own(ref.topic, ref.index)
}

func (a *admin) listRecords(c call) error {
	limit, cursor, err := c.numberedPage(defaultPageLimit)
	if err != nil {
		return err
	}
	req := readRequest{seq: cursor, maxRecords: int64(limit), maxBytes: recordPageBytes, keep: c.recordFilter()}
	if cursor < 0 {
		if req.seq, err = number("from", c.query.Get("from"), seqStart); err != nil {
			return err
		}
	}
	partition, err := a.ownPartition(c)
	if err != nil {
		return err
	}
	p, err := c.readPage(a.readMemory, partition, req)
	if err != nil {
		return err
	}
	defer p.memory.release()
	next := "null"
	if !p.upToDate() {
		next = fmt.Sprintf(`"%d"`, p.next)
	}
	return send(c, echo.MIMEApplicationJSON, func(w *bufio.Writer) {
		fmt.Fprint(w, `{"items":`)
		p.WriteJSON(w)
		fmt.Fprintf(w, `,"next":%s}`, next)
	})
}

func (c call) recordFilter() func(batch.Record) bool {
	key, part := []byte(c.query.Get("key")), []byte(c.query.Get("contains"))
	return func(r batch.Record) bool {
		return (len(key) == 0 || bytes.Equal(r.Key, key)) && bytes.Contains(r.Value, part)
	}
}

func (a *admin) record(c call) error {
	offset, err := number("the offset", c.param("offset"), 0)
	if err != nil {
		return err
	}
	partition, err := a.ownPartition(c)
	if err != nil {
		return err
	}
	ctx, cancel := c.withTimeout()
	defer cancel()
	missing := refuse(http.StatusNotFound, "not_found", "there is no committed record at offset %d", offset)
	p, err := readPage(ctx, a.readMemory, partition, readRequest{seq: offset, maxRecords: 1, maxBytes: defaultMaxChunkBytes})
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
	return send(c, echo.MIMEApplicationJSON, p.WriteJSONElements)
}

func (a *admin) produce(c call) error {
	body := a.bodies.picoBody(c, pico.JSONType, a.router.mayForward(c))
	stored, err := a.router.append(c, body, broker.Write{}, func() (partitionRef, error) { return a.partitionInPath(c) })
	if stored == nil {
		return err
	}
	return c.JSON(http.StatusOK, offsetRange{stored.BaseOffset, stored.NextOffset})
}
