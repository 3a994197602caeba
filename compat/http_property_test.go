package compat

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

var firstSeed = flag.Uint64("mixture-seed", 1, "the first seed of the test that mixes protocols")

const (
	jsonType  = "application/json"
	bytesType = "application/octet-stream"

	forksOfEach = 8
)

// mixture is a stream that all three protocols write at random, and a model of what it holds.
type mixture struct {
	*testing.T
	node               *node
	random             *rand.Rand
	topic, contentType string
	compacted          bool // Records then need keys, which are drawn from a few.
	committed          []*kgo.Record
}

func TestEachProtocolReadsWhatTheOthersWrite(t *testing.T) {
	t.Parallel()
	n := startNode(t, busyUpkeep("--max-chunk-size=400")...)
	for i, contentType := range []string{jsonType, bytesType, "text/plain"} {
		seed := *firstSeed + uint64(i)
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := &mixture{T: t, node: n, random: rand.New(rand.NewPCG(seed, 0)), topic: fmt.Sprint("mixed-", seed), contentType: contentType}
			m.call(http.MethodPut, "/_pico", "", "", "Content-Type: "+contentType).expect(t, http.StatusCreated)
			m.writeAndCompact()
			m.writeRounds(m.writeDS)
			eventually(t, "the last transaction has ended, so that the stream can be closed", func() bool {
				return m.call(http.MethodPost, "/_pico", "", "", "Pico-Closed: true").status == http.StatusOK
			})
			last := m.committed[len(m.committed)-1].Offset
			for _, from := range []int64{0, m.random.Int64N(last), m.random.Int64N(last), last} {
				m.expectFrom(from)
			}
			for i := range forksOfEach {
				m.fork(i).expectFrom(0)
			}
		})
	}
}

func (m *mixture) call(method, prefix, query, body string, headers ...string) reply {
	return call(m.T, method, m.node.url(prefix+"/"+m.topic+query), body, headers...)
}

// fork branches off anywhere: in a gap, a compressed batch or a transaction. Every other fork gets records of its own.
func (m *mixture) fork(number int) *mixture {
	first, last := m.committed[0].Offset, m.committed[len(m.committed)-1].Offset
	at := first + 1 + m.random.Int64N(last-first)
	f := *m
	f.topic, f.committed = fmt.Sprint(m.topic, "-fork-", number), m.between(0, at)
	m.Log(f.topic, "branches off at", at)
	f.call(http.MethodPut, "/_ds", "", "", "Stream-Forked-From: /"+m.topic, "Stream-Fork-Offset: "+dsOffset(at)).expect(m.T, http.StatusCreated)
	if number%2 == 1 {
		f.writeDS()
	}
	f.call(http.MethodPost, "/_ds", "", "", "Stream-Closed: true").expect(m.T, http.StatusNoContent)
	return &f
}

// writeAndCompact leaves gaps. Durable Streams has no keys, so it cannot write meanwhile.
func (m *mixture) writeAndCompact() {
	admin := newAdmin(m.T, m.node.KafkaAddr)
	alterTopic(m.T, admin, m.topic, compactAtOnce...)
	m.compacted = true
	m.writeRounds()
	m.writePicoJSON()
	m.committed = newest(m.committed)
	pollEvery(m.T, 100*time.Millisecond, "the topic is compacted", func() bool { return len(m.readKafka(0)) <= len(m.committed) })
	alterTopic(m.T, admin, m.topic, "cleanup.policy=delete")
	m.compacted = false
}

// writeRounds uses every way to write at least twice, in a random order.
func (m *mixture) writeRounds(writers ...func()) {
	writers = append(writers, m.writePicoJSON, m.writePicoBinary,
		func() { m.writeTransaction(kgo.TryCommit) }, func() { m.writeTransaction(kgo.TryAbort) })
	for _, codec := range codecs {
		writers = append(writers, func() {
			m.committed = append(m.committed, produce(m.T, m.node.KafkaAddr, m.newRecords(), kgo.ProducerBatchCompression(codec.franz))...)
		})
	}
	for _, i := range m.random.Perm(2 * len(writers)) {
		writers[i%len(writers)]()
	}
}

// newValue is compressible, and has what could confuse the framing of events or arrays.
func (m *mixture) newValue() []byte {
	text := strconv.Itoa(m.random.Int())
	for range m.random.IntN(4) {
		text += []string{"\n", "\n\nevent: control\n", " ", "é🙂", `"],\`, strings.Repeat("again ", 40)}[m.random.IntN(6)]
	}
	switch m.contentType {
	case jsonType:
		quoted, _ := json.Marshal(text)
		return fmt.Appendf(nil, []string{"%s", "[%s, 1]", "{\"a\":\n %s}"}[m.random.IntN(3)], quoted)
	case bytesType:
		return append([]byte(text), byte(m.random.Uint32()), '\r')
	}
	return []byte(text)
}

func (m *mixture) newRecords() (records []*kgo.Record) {
	for range 1 + m.random.IntN(8) {
		r := &kgo.Record{Topic: m.topic, Value: m.newValue()}
		if m.compacted {
			r.Key = fmt.Append(nil, "old-", m.random.IntN(25))
		} else if m.random.IntN(2) == 0 {
			r.Key = fmt.Append(nil, "new-", m.random.Int())
		}
		if r.Key != nil && m.random.IntN(8) == 0 {
			r.Value = nil
		}
		for i := range m.random.IntN(3) {
			r.Headers = append(r.Headers, kgo.RecordHeader{Key: fmt.Sprint("h", i), Value: fmt.Append(nil, m.random.Int())})
		}
		records = append(records, r)
	}
	return records
}

// stored notes records whose append ended at next.
func (m *mixture) stored(records []*kgo.Record, next int64) {
	for i, r := range records {
		r.Offset = next - int64(len(records)-i)
	}
	m.committed = append(m.committed, records...)
}

func (m *mixture) writeTransaction(end kgo.TransactionEndTry) {
	codec := codecs[m.random.IntN(len(codecs))].franz
	client := newClient(m.T, m.node.KafkaAddr, impatient(kgo.TransactionalID(m.topic), kgo.ProducerBatchCompression(codec))...)
	defer client.Close()
	records := m.newRecords()
	check(m.T, client.BeginTransaction())
	check(m.T, client.ProduceSync(deadline(m.T), records...).FirstErr())
	if end == kgo.TryCommit {
		m.committed = append(m.committed, records...)
	}
	m.writePicoBinary() // It lies inside the transaction's range, and stays either way.
	check(m.T, client.EndTransaction(deadline(m.T), end))
}

func (m *mixture) writePicoJSON() {
	records := m.newRecords()
	var sent []string
	for _, r := range records {
		headers := map[string]string{}
		for _, h := range r.Headers {
			headers[h.Key] = string(h.Value)
		}
		fields := map[string]any{"key_b64": r.Key, "headers": headers, "body_b64": r.Value}
		if r.Value == nil {
			fields["body"] = nil
		}
		text, err := json.Marshal(fields)
		check(m.T, err)
		sent = append(sent, string(text))
	}
	got := m.call(http.MethodPost, "/_pico", "", `{"records":[`+strings.Join(sent, ",")+"]}", jsonBatch)
	m.stored(records, got.expect(m.T, http.StatusOK).number(m.T, "Pico-Next-Seq"))
}

func (m *mixture) writePicoBinary() {
	records := m.newRecords()
	body := binary.BigEndian.AppendUint32([]byte{1}, uint32(len(records)))
	field := func(value []byte) {
		length := int32(len(value))
		if value == nil {
			length = -1
		}
		body = append(binary.BigEndian.AppendUint32(body, uint32(length)), value...)
	}
	for _, r := range records {
		field(r.Key)
		body = binary.BigEndian.AppendUint32(body, uint32(len(r.Headers)))
		for _, h := range r.Headers {
			field([]byte(h.Key))
			field(h.Value)
		}
		field(r.Value)
	}
	got := m.call(http.MethodPost, "/_pico", "", string(body), "Content-Type: application/vnd.picomq.batch")
	m.stored(records, got.expect(m.T, http.StatusOK).number(m.T, "Pico-Next-Seq"))
}

func (m *mixture) writeDS() {
	records := []*kgo.Record{{Value: m.newValue()}}
	for m.contentType == jsonType && m.random.IntN(3) > 0 {
		records = append(records, &kgo.Record{Value: m.newValue()})
	}
	got := m.call(http.MethodPost, "/_ds", "", m.asDSBody(records), "Content-Type: "+m.contentType)
	m.stored(records, got.expect(m.T, http.StatusNoContent).number(m.T, "Stream-Next-Offset"))
}

func (m *mixture) asDSBody(records []*kgo.Record) string {
	values := describeEach(records, func(r *kgo.Record) string {
		if r.Value == nil && m.contentType == jsonType {
			return "null"
		}
		return string(r.Value)
	})
	if m.contentType == jsonType {
		return "[" + strings.Join(values, ",") + "]"
	}
	return strings.Join(values, "")
}

// between is the model's records in [from, next).
func (m *mixture) between(from, next int64) []*kgo.Record {
	return slices.DeleteFunc(slices.Clone(m.committed), func(r *kgo.Record) bool { return r.Offset < from || r.Offset >= next })
}

func (m *mixture) readKafka(from int64) (records []*kgo.Record) {
	client := newClient(m.T, m.node.KafkaAddr, kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{m.topic: {0: kgo.NewOffset().At(from)}}))
	defer client.Close()
	for last := m.committed[len(m.committed)-1].Offset; len(records) == 0 || records[len(records)-1].Offset < last; {
		records = append(records, poll(m.T, client, 1)...)
	}
	return records
}

// expectFrom reads the closed stream in every way. Each page must hold just the records of its range.
func (m *mixture) expectFrom(from int64) {
	untimed := func(r *kgo.Record) string { return fmt.Sprint(r.Offset, " ", content(r)) }
	end := m.call(http.MethodHead, "/_pico", "", "").number(m.T, "Pico-Next-Seq")
	want := m.between(from, end)
	viaKafka := m.readKafka(from)
	expectSameLines(m.T, describeEach(viaKafka, untimed), describeEach(want, untimed))
	m.committed = append(m.between(0, from), viaKafka...) // Now with the times that the node gave them.

	for _, read := range []func(from int64) []wirePage{m.picoPages, m.picoEvents} {
		m.expectPages(from, end, read(from), func(p wirePage, want []*kgo.Record) {
			var decoded []httpRecord
			check(m.T, json.Unmarshal([]byte(p.body), &decoded))
			var got []*kgo.Record
			for _, h := range decoded {
				got = append(got, h.asKafka(0))
			}
			expectSameRecords(m.T, got, want)
		})
	}
	for _, read := range []func(from int64) []wirePage{m.dsPages, m.dsEvents} {
		m.expectPages(from, end, read(from), func(p wirePage, want []*kgo.Record) {
			expectEqual(m.T, fmt.Sprint("the page before ", p.next), p.body, m.asDSBody(want))
		})
	}
}

type wirePage struct {
	body string
	next int64
}

func (m *mixture) expectPages(from, end int64, pages []wirePage, expect func(wirePage, []*kgo.Record)) {
	for _, p := range pages {
		expect(p, m.between(from, p.next))
		from = p.next
	}
	expectEqual(m.T, "records after the last page", len(m.between(from, end)), 0)
}

func (m *mixture) picoPages(from int64) []wirePage {
	return m.pages(from, "Pico-Next-Seq", "Pico-Closed", func(seq int64) reply {
		return m.call(http.MethodGet, "/_pico", fmt.Sprintf("?seq=%d&count=%d", seq, m.random.IntN(6)), "")
	})
}

func (m *mixture) dsPages(from int64) []wirePage {
	return m.pages(from, "Stream-Next-Offset", "Stream-Closed", func(seq int64) reply {
		return m.call(http.MethodGet, "/_ds", "?offset="+dsOffset(seq), "")
	})
}

func (m *mixture) pages(from int64, next, closed string, get func(seq int64) reply) (pages []wirePage) {
	for {
		got := get(from).expect(m.T, http.StatusOK)
		pages = append(pages, wirePage{got.body, got.number(m.T, next)})
		if got.header.Get(closed) == "true" {
			return pages
		}
		if got.number(m.T, next) <= from {
			m.Fatalf("the page at %d is not the last, and gets no further", from)
		}
		from = got.number(m.T, next)
	}
}

func (m *mixture) picoEvents(from int64) []wirePage {
	return m.dataEvents(m.call(http.MethodGet, "/_pico", fmt.Sprint("?live=sse&seq=", from), ""))
}

func (m *mixture) dsEvents(from int64) []wirePage {
	got := m.call(http.MethodGet, "/_ds", "?live=sse&offset="+dsOffset(from), "")
	pages := m.dataEvents(got)
	if got.header.Get("Stream-SSE-Data-Encoding") == "base64" {
		for i, p := range pages {
			decoded, err := base64.StdEncoding.DecodeString(p.body)
			check(m.T, err)
			pages[i].body = string(decoded)
		}
	}
	return pages
}

func (m *mixture) dataEvents(got reply) (pages []wirePage) {
	for event := range strings.SplitSeq(got.expect(m.T, http.StatusOK).body, "\n\n") {
		fields := map[string][]string{}
		for line := range strings.SplitSeq(event, "\n") {
			name, value, _ := strings.Cut(line, ":")
			fields[name] = append(fields[name], strings.TrimPrefix(value, " "))
		}
		if slices.Equal(fields["event"], []string{"data"}) {
			next, err := strconv.ParseInt(strings.Join(fields["id"], " "), 10, 64)
			check(m.T, err)
			pages = append(pages, wirePage{strings.Join(fields["data"], "\n"), next})
		}
	}
	return pages
}
