package simulation

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

type jsonRecord struct {
	Seq     int64             `json:"seq"`
	Headers map[string]string `json:"headers"`
	Body    string            `json:"body"`
}

// webReply has the status 0 if none came.
type webReply struct {
	status int
	header http.Header
	body   []byte
}

// number returns noOffset for a header that is absent.
func (r webReply) number(header string) int64 {
	n, err := strconv.ParseInt(r.header.Get(header), 10, 64)
	if err != nil {
		return noOffset
	}
	return n
}

// request asks p's supposed owner once. A status that says neither "elsewhere" nor "later" must be expected.
func (c *client) request(p partition, what, method, query string, header http.Header, body []byte, expected ...int) (reply webReply) {
	if c.owners[p] == 0 || c.strays() {
		c.owners[p] = c.anyNode()
	}
	to := port{node: c.owners[p], http: true}
	request, _ := http.NewRequest(method, fmt.Sprintf("http://node/_pico/%s?partition=%d%s", p.topic, p.index, query), bytes.NewReader(body))
	request.Header = header
	if conn := c.connect(to); conn != nil && request.Write(conn) == nil {
		if response, err := http.ReadResponse(bufio.NewReader(conn), request); err == nil {
			if body, err := io.ReadAll(response.Body); err == nil {
				reply = webReply{response.StatusCode, response.Header, body}
			}
			_ = response.Body.Close()
		}
	}
	c.say("%s: node-%d: %d, next %d", what, to.node, reply.status, reply.number("Pico-Next-Seq"))
	switch reply.status {
	case 0:
		c.hangUp(to)
		fallthrough
	case http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		doubt(c, c.owners, p)
	case http.StatusTemporaryRedirect:
		c.owners[p] = int32(1 + slices.IndexFunc(c.world.nodes, func(n *node) bool {
			return strings.HasPrefix(reply.header.Get("Location"), httpScheme+n.name+"/")
		}))
	default:
		if reply.status != http.StatusOK && !slices.Contains(expected, reply.status) {
			c.violate("%s was refused by node-%d with %d %s: %s", c.name, to.node, reply.status, reply.body, what)
		}
	}
	return reply
}

func (c *client) post(batch []*record, header http.Header, expected ...int) webReply {
	var records []jsonRecord
	for _, r := range batch {
		records = append(records, jsonRecord{Headers: map[string]string{idHeader: r.id}, Body: string(r.value)})
	}
	body, _ := json.Marshal(map[string][]jsonRecord{"records": records})
	header.Set("Content-Type", "application/vnd.picomq.batch+json")
	reply := c.request(web, fmt.Sprintf("append %d from %s", len(batch), batch[0].id), http.MethodPost, "", header, body, expected...)
	if reply.status == http.StatusOK {
		c.acknowledge(batch, reply.number("Pico-Start-Seq"))
	}
	for _, r := range batch {
		r.doubted = r.doubted || reply.status == 0 || reply.status == http.StatusGatewayTimeout
	}
	return reply
}

// appendAsProducer repeats each append until it is acknowledged, and must have it stored once.
func appendAsProducer(ctx context.Context, c *client) {
	for seq := 0; c.rest(ctx); seq++ {
		batch := c.newRecords(web, nil, nil)
		header := http.Header{"Pico-Producer-Id": {c.name}, "Pico-Producer-Epoch": {"0"}, "Pico-Producer-Seq": {strconv.Itoa(seq)}}
		if !c.persist("append", func() bool { return c.post(batch, header).status == http.StatusOK }) {
			return
		}
	}
}

// appendIfNext races others for the end of the stream.
func appendIfNext(ctx context.Context, c *client) {
	for c.rest(ctx) {
		next, batch := c.reach(web, 0), c.newRecords(web, nil, nil)
		for i, r := range batch {
			r.mustBeAt = next + int64(i)
		}
		switch reply := c.post(batch, http.Header{"Pico-Match-Seq": {fmt.Sprint(next)}}, http.StatusPreconditionFailed); reply.status {
		case http.StatusOK:
			c.count(matchWon)
		case http.StatusPreconditionFailed:
			end := reply.number("Pico-Next-Seq")
			if end <= next {
				c.violate("stale refusal: %v had reached %d, and a node says that it ends at %d", web, next, end)
			}
			c.reach(web, end)
			keep(c.history, &c.bounds, bounds{partition: web, end: end, time: time.Now(), ended: c.now()})
		}
	}
}

func readOverHTTP(ctx context.Context, c *client) {
	for c.rest(ctx) {
		p := pick(c.dice, web, kept[0], kept[1])
		r := read{partition: p, from: c.someOffset(p), committedOnly: true}
		reply := c.request(p, fmt.Sprint("read ", p, " from ", r.from), http.MethodGet, fmt.Sprint("&count=20&seq=", r.from), http.Header{}, nil)
		if reply.status != http.StatusOK {
			continue
		}
		var records []jsonRecord
		if err := json.Unmarshal(reply.body, &records); err != nil {
			c.violate("a read of %v is not JSON: %v", p, err)
		}
		for _, got := range records {
			c.sight(&r, got.Seq, got.Headers[idHeader], "", []byte(got.Body))
		}
		r.next, r.ended = reply.number("Pico-Next-Seq"), c.now()
		keep(c.history, &c.reads, r)
	}
}
