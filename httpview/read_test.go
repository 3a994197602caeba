package httpview

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"math"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/picokafka/picokafka/httpview/internal/pico"
	"github.com/picokafka/picokafka/storage"
)

func TestReadParameters(t *testing.T) {
	n := start(t, setup{config: Config{MaxChunkBytes: 6}})
	n.fill("/a", "aa")
	n.do("POST /a", `{"records":[{"body":"bb"},{"key":"k","headers":{"h":"v"},"body":"cc"},{"body":"dd"}]}`, asJSON).want(200)
	n.do("POST /a", "eeeeeeee").want(200)
	for _, tc := range []struct {
		query, body string
		next        int
	}{
		{"", "aabb", 2},
		{"seq=&count=&bytes=", "aabb", 2},
		{"seq=-5", "aabb", 2},
		{"seq=2", "cc", 3},
		{"seq=4", "eeeeeeee", 5},
		{"seq=5", "", 5},
		{"seq=now", "", 5},
		{"bytes=0", "aabbccddeeeeeeee", 5},
		{"bytes=1", "aa", 1},
		{"bytes=8", "aabb", 2},
		{"bytes=9", "aabbcc", 3},
		{"bytes=9999999999999", "aabbccddeeeeeeee", 5},
		{"bytes=0&count=0", "aabbccddeeeeeeee", 5},
		{"bytes=0&count=1", "aa", 1},
		{"bytes=0&count=2&seq=1", "bbcc", 3},
		{"bytes=0&count=5", "aabbccddeeeeeeee", 5},
	} {
		upToDate := map[bool]string{true: "true"}[tc.next == 5]
		n.do("GET /a?format=raw&"+tc.query, "").want(200, fmt.Sprint("Pico-Next-Seq: ", tc.next), "Pico-Up-To-Date: "+upToDate).wantBody(tc.body)
	}
	n.do("GET /a?format=raw", "", "Last-Event-ID: 3").want(200, "Vary: Origin, Last-Event-ID").wantBody("dd")
	n.do("GET /a?format=raw&seq=2", "", "Last-Event-ID: 3").want(200, "Vary: Origin").wantBody("cc")
	n.do("GET /a?seq=5", "").want(200).wantBody("[]")
	n.do("GET /a?seq=5&format=binary", "").want(200).wantBody("\x01\x00\x00\x00\x00")

	n.do("GET /a?seq=6", "").want(400, "Pico-Next-Seq: 5").wantBody(`{"error":"bad_request","message":"seq 6 is past the stream's end, 5","next_seq":5}`)
	for _, query := range []string{"seq=x", "seq=1.5", "count=-1", "count=01", "bytes=1k", "bytes=%2B1", "format=xml", "seq=1&seq=2"} {
		name, _, _ := strings.Cut(query, "=")
		n.do("GET /a?"+query, "").wantBadRequest(name)
	}
	n.do("GET /a?seq=%zz", "").wantBadRequest("query")
}

func TestAPageIsBoundedEvenWithNoCap(t *testing.T) {
	n := start(t, setup{})
	piece, huge := strings.Repeat("x", 1<<20), strings.Repeat("y", maxPageBytes+pageFramingBytes+1)
	n.fill("/big", piece, piece, piece, piece, piece, huge, "z")
	n.do("GET /big?format=raw&bytes=0", "").want(200, "Pico-Next-Seq: 4", "Pico-Up-To-Date:").wantBody(strings.Repeat(piece, 4))
	n.do("GET /big?format=raw&bytes=0&seq=4", "").want(200, "Pico-Next-Seq: 5").wantBody(piece)
	n.do("GET /big?format=raw&seq=5", "").want(200, "Pico-Next-Seq: 6").wantBody(huge)

	n.fill("/empty")
	n.do("POST /empty", `{"records":[`+strings.Repeat("{},", pico.MaxRecords-1)+`{}]}`, asJSON).want(200)
	n.do("GET /empty?format=raw", "").want(200, "Pico-Up-To-Date:")
}

func TestCaching(t *testing.T) {
	const cacheable = "Cache-Control: public, max-age=60, stale-while-revalidate=300"
	n := start(t, setup{})
	n.fill("/a", "one")
	etag := n.do("GET /a", "").want(200, cacheable).header.Get("ETag")
	if !strings.HasSuffix(etag, `:00000000000000000000:00000000000000000001"`) {
		t.Fatalf("the ETag is %s", etag)
	}
	known := "If-None-Match: " + etag
	n.do("GET /a", "", known).want(304, "ETag: "+etag, "Pico-Next-Seq: 1", "Pico-Up-To-Date: true", cacheable).wantBody("")
	n.do("GET /a", "", `If-None-Match: "other", W/`+etag).want(304)
	n.do("GET /a?format=raw", "", known).want(200)
	n.do("GET /a?seq=now", "").want(200, "Cache-Control: no-store")
	n.do("GET /a", "", "Authorization: Bearer t").want(200, strings.Replace(cacheable, "public", "private", 1))

	n.do("POST /a", "two").want(200)
	n.do("GET /a", "", known).want(200)
	n.do("GET /a?count=1", "", known).want(200, "Pico-Up-To-Date:") // The same records, but no longer the last.
	n.do("DELETE /a", "").want(204)
	n.fill("/a", "uno")
	n.do("GET /a", "", known).want(200)
}

// produce appends a batch as a Kafka client would.
func (n *node) produce(topic string, codec kgo.CompressionCodec, records ...kmsg.Record) {
	n.t.Helper()
	k := kmsg.RecordBatch{Magic: 2, FirstTimestamp: 1000, ProducerID: -1, LastOffsetDelta: int32(len(records) - 1), NumRecords: int32(len(records))}
	for i, r := range records {
		r.OffsetDelta = int32(i)
		r.Length = int32(len(r.AppendTo(nil)) - 1)
		k.Records = r.AppendTo(k.Records)
	}
	if compressor := must(kgo.DefaultCompressor(codec)); compressor != nil {
		compressed, used := compressor.Compress(new(bytes.Buffer), k.Records)
		k.Records, k.Attributes = compressed, int16(used)
	}
	raw := k.AppendTo(nil)
	binary.BigEndian.PutUint32(raw[8:], uint32(len(raw)-12))
	binary.BigEndian.PutUint32(raw[17:], crc32.Checksum(raw[21:], crc32.MakeTable(crc32.Castagnoli)))
	ctx := n.t.Context()
	partition := must(n.broker.Partition(must(n.broker.TopicOrCreate(ctx, topic)), 0))
	if err := must(partition.Append(ctx, partition.Check(ctx, raw))).Wait(ctx); err != nil {
		n.t.Fatal(err)
	}
}

var everyCodec = []kgo.CompressionCodec{
	kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression(),
}

func TestKafkaRecordsOverHTTP(t *testing.T) {
	n := start(t, setup{})
	for i, codec := range everyCodec {
		n.produce("orders", codec, kmsg.Record{Value: []byte("skipped")}, kmsg.Record{
			TimestampDelta64: -7, Key: []byte{0xff},
			Headers: []kmsg.Header{{Key: "a", Value: []byte("1")}, {Key: "null"}, {Key: "a", Value: []byte{0xfe}}, {Key: "caf\xe9", Value: []byte("2")}},
		})
		seq := 2*i + 1
		n.do(fmt.Sprint("GET /orders?seq=", seq), "").want(200).wantBody(fmt.Sprintf(
			`[{"seq":%d,"timestamp":993,"key_b64":"/w==","headers":{"caf?":"2","null":""},"headers_b64":{"a":"/g=="},"body":null}]`, seq))
	}
}

func TestPagingReturnsEachRecordOnce(t *testing.T) {
	n := start(t, setup{})
	var sizes []int
	for i := range 15 {
		records := make([]kmsg.Record, 1+i%7)
		for j := range records {
			records[j].Value = bytes.Repeat([]byte{'a' + byte(len(sizes)%26)}, len(sizes)*37%200)
			sizes = append(sizes, len(records[j].Value))
		}
		n.produce("a", everyCodec[i%len(everyCodec)], records...)
	}
	rapid.Check(t, func(t *rapid.T) {
		seq := rapid.IntRange(0, len(sizes)).Draw(t, "seq")
		count, limit := rapid.IntRange(0, 20).Draw(t, "count"), rapid.IntRange(1, 3000).Draw(t, "bytes")
		next := seq
		for room := limit; next < len(sizes) && next-seq < cmp.Or(count, math.MaxInt) && (next == seq || sizes[next] <= room); next++ {
			room -= sizes[next]
		}

		r := n.do(fmt.Sprintf("GET /a?seq=%d&count=%d&bytes=%d", seq, count, limit), "")
		var got []struct {
			Seq  int
			Body string
		}
		if err := json.Unmarshal([]byte(r.body), &got); err != nil || len(got) != next-seq || r.header.Get("Pico-Next-Seq") != fmt.Sprint(next) {
			t.Fatalf("got %d records up to %s, %v; want up to %d", len(got), r.header.Get("Pico-Next-Seq"), err, next)
		}
		for i, record := range got {
			if at := seq + i; record.Seq != at || record.Body != strings.Repeat(string(rune('a'+at%26)), sizes[at]) {
				t.Fatalf("record %d is %+v", at, record)
			}
		}
	})
}

func TestAPageStepsOverGapsAndMarkers(t *testing.T) {
	stored := func(k kmsg.RecordBatch, offsetDeltas ...byte) []byte {
		for _, delta := range offsetDeltas {
			k.Records = append(k.Records, 12, 0, 0, 2*delta, 1, 1, 0)
		}
		k.Magic, k.NumRecords, k.Length = 2, int32(len(offsetDeltas)), int32(49+len(k.Records))
		return k.AppendTo(nil)
	}
	p := &page{Page: pico.NewPage(make([]byte, 1000)), req: readRequest{maxRecords: 10, maxBytes: 10}, next: 2}
	err := p.addBatches(t.Context(), &storage.Records{Slices: [][]byte{
		stored(kmsg.RecordBatch{LastOffsetDelta: 9}, 1, 4),
		stored(kmsg.RecordBatch{FirstOffset: 10, Attributes: 0x30}, 0),
		stored(kmsg.RecordBatch{FirstOffset: 15, LastOffsetDelta: 4}),
	}})
	if err != nil || p.Count() != 1 || p.next != 20 {
		t.Fatalf("got %d records up to %d, %v; want 1 up to 20", p.Count(), p.next, err)
	}
}
