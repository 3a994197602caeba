//go:build realtools

package compat

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// These tests are not parallel where they take thousands of this process's open files.

// narrow gives a connection the small buffers of a real network. On loopback the kernel would take megabytes for each.
var narrow = net.Dialer{Control: func(_, _ string, raw syscall.RawConn) (err error) {
	controlErr := raw.Control(func(fd uintptr) {
		err = errors.Join(
			syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_MAXSEG, 1400),
			syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF, 4<<10),
			syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_SNDBUF, 64<<10),
		)
	})
	return errors.Join(controlErr, err)
}}

// crowd opens connections that each send the same bytes, and then nothing.
func crowd(t *testing.T, addr string, size int, sends string) []*wire {
	t.Helper()
	wires, data := make([]*wire, size), []byte(sends)
	for i := range wires {
		conn, err := narrow.DialContext(t.Context(), "tcp", addr)
		check(t, err)
		t.Cleanup(func() { conn.Close() })
		wires[i] = &wire{TCPConn: conn.(*net.TCPConn)}
		check(t, errors.Join(wires[i].SetLinger(0), conn.SetDeadline(time.Now().Add(patience)))) // No port lingers after the test.
		_, _ = conn.Write(data)                                                                  // The node may have turned it away.
	}
	return wires
}

func needOpenFiles(t *testing.T) {
	t.Helper()
	var limit syscall.Rlimit
	check(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	if limit.Cur < 16384 {
		t.Fatalf("ulimit -n is %d, and this test needs 16384", limit.Cur)
	}
}

func TestTenThousandIdleConnectionsAreAllServed(t *testing.T) {
	needOpenFiles(t)
	n := startCapped(t, newNode(t))
	read := httpHead("GET /" + bystander + "?seq=now")
	kafka, web := crowd(t, n.KafkaAddr, 5000, ""), crowd(t, n.HTTPAddr, 5000, read)
	for _, w := range web {
		w.receiveHTTP(t).expect(t, http.StatusOK)
	}
	n.expectServing(t)
	versions := kmsg.NewPtrApiVersionsRequest()
	for i := range kafka {
		kafka[i].send(t, versions)
		_, err := io.WriteString(web[i], read)
		check(t, err)
	}
	for i := range kafka {
		kafka[i].receive(t, versions)
		web[i].receiveHTTP(t).expect(t, http.StatusOK)
	}
	n.expectSurvival(t, 512<<20)
}

// They declare 6 GiB, and their headers would take 1 GiB once parsed.
func TestTenThousandHalfSentRequestsHoldUpNobody(t *testing.T) {
	needOpenFiles(t)
	n := startCapped(t, newNode(t))
	large := string(encodeRequest(produceRequest(bystander, seal(newBatch(string(noise(1<<20))))), 1))
	var fields strings.Builder
	for i := 0; fields.Len() < 60<<10; i++ {
		fmt.Fprintf(&fields, "%s:\r\n", strconv.FormatInt(int64(i), 36))
	}
	crowd(t, n.KafkaAddr, 2500, large[:100])
	crowd(t, n.HTTPAddr, 2000, "GET / HTTP/1.1\r\nHost: loc")
	crowd(t, n.HTTPAddr, 1000, "GET / HTTP/1.1\r\n"+fields.String())
	crowd(t, n.HTTPAddr, 1000, httpHead("POST /"+bystander, "Content-Length: 1000000")+"half")
	crowd(t, n.HTTPAddr, 1000, httpHead("POST /"+bystander, "Content-Length: 100000")+"half")
	crowd(t, n.KafkaAddr, 2500, large[:10<<10])
	n.expectServing(t)
	n.expectSurvival(t, 640<<20)
}

// They ask for 6 GiB.
func TestStalledReadersHoldUpNobody(t *testing.T) {
	needOpenFiles(t)
	n := startCapped(t, newNode(t))
	call(t, http.MethodPut, n.url("/large"), "").expect(t, http.StatusCreated)
	for range 64 {
		call(t, http.MethodPost, n.url("/large"), strings.Repeat("x", 60<<10)).expect(t, http.StatusOK)
	}
	call(t, http.MethodPut, n.url("/_schemas/large.json"), `{"description":"`+strings.Repeat("x", 1000<<10)+`"}`).expect(t, http.StatusNoContent)

	var onlyHTTP2 http.Protocols
	onlyHTTP2.SetUnencryptedHTTP2(true)
	multiplexed := &http.Client{Transport: &http.Transport{Protocols: &onlyHTTP2, HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 16 << 10}}}
	t.Cleanup(multiplexed.CloseIdleConnections)
	for range 500 {
		resp, err := multiplexed.Get(n.url("/large?live=sse"))
		check(t, err)
		defer resp.Body.Close()
	}
	crowd(t, n.HTTPAddr, 1500, httpHead("GET /large?live=sse"))
	crowd(t, n.HTTPAddr, 500, httpHead("GET /large?bytes=0"))
	crowd(t, n.HTTPAddr, 500, httpHead("GET /_schemas/large.json"))
	crowd(t, n.HTTPAddr, 500, httpHead("GET /_registry/schemas/ids/1"))
	crowd(t, n.KafkaAddr, 2000, string(encodeRequest(fetchRequest("large", 0, time.Second), 1)))
	eventually(t, "a stalled consumer is cut", func() bool { return strings.Contains(n.Stderr(), "client has stalled") })
	n.expectServing(t)
	n.expectSurvival(t, 640<<20)
}

// Each of these records takes over 20 MiB while it is checked.
func TestRecordsThatAreCostlyToCheckTakeTurns(t *testing.T) {
	n := startCapped(t, newNode(t))
	call(t, http.MethodPut, n.url("/_schemas/list.json"), `{"type":"array"}`).expect(t, http.StatusNoContent)
	topic := createTopic(t, n.KafkaAddr, 1, "pico.schema=list.json", "pico.schema.validate=true")
	req := produceRequest(topic, seal(newBatch("["+strings.Repeat("0,", 200_000)+"0]")))
	req.TimeoutMillis = int32(patience.Milliseconds())
	wires := make([]*wire, 32)
	for i := range wires {
		wires[i] = dial(t, n.KafkaAddr)
	}
	var sending sync.WaitGroup
	for _, w := range wires {
		sending.Go(func() { _, _ = w.Write(encodeRequest(req, 1)) }) // A failure shows in the answer.
	}
	for _, w := range wires {
		_, err := produceResult(w.receive(t, req))
		check(t, err)
	}
	sending.Wait()
	n.expectServing(t)
	n.expectSurvival(t, 512<<20)
}

// stampede is producers that each send the same record over and over, until one is not acknowledged.
type stampede struct {
	running sync.WaitGroup

	mu                sync.Mutex
	offsets           []int64
	refused, inDoubt  int
	unexpectedAnswers []error
}

var errUnavailable = errors.New("503")

func (s *stampede) start(wires []*wire, request []byte, answer func(*bufio.Reader) (int64, error)) {
	for _, w := range wires {
		s.running.Go(func() {
			var writing sync.WaitGroup // A refusal may come before the request is read.
			defer writing.Wait()
			defer w.Close()
			for in := bufio.NewReader(w); ; {
				writing.Go(func() { _, _ = w.Write(request) }) // A failure shows in the answer.
				if !s.settle(answer(in)) {
					return
				}
				writing.Wait()
			}
		})
	}
}

func (s *stampede) settle(offset int64, err error) (acknowledged bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, network := errors.AsType[*net.OpError](err)
	switch {
	case err == nil:
		s.offsets = append(s.offsets, offset)
	case errors.Is(err, errUnavailable), errors.Is(err, kerr.KafkaStorageError):
		s.refused++
	case network, errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, kerr.RequestTimedOut), errors.Is(err, context.DeadlineExceeded):
		s.inDoubt++
	default:
		s.unexpectedAnswers = append(s.unexpectedAnswers, err)
	}
	return err == nil
}

func (s *stampede) counts() (acknowledged, refused int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.offsets), s.refused
}

func readProduceAnswer(in *bufio.Reader) (int64, error) {
	const sizeBytes, headerBytes = 4, 5
	size, err := in.Peek(sizeBytes)
	if err != nil {
		return 0, err
	}
	frame, resp := make([]byte, sizeBytes+binary.BigEndian.Uint32(size)), produceRequest("", nil).ResponseKind()
	if _, err := io.ReadFull(in, frame); err != nil {
		return 0, err
	}
	if err := resp.ReadFrom(frame[sizeBytes+headerBytes:]); err != nil {
		return 0, err
	}
	return produceResult(resp.(*kmsg.ProduceResponse))
}

func readAppendAnswer(in *bufio.Reader) (int64, error) {
	resp, err := http.ReadResponse(in, nil)
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	switch resp.StatusCode {
	case http.StatusOK:
		return strconv.ParseInt(resp.Header.Get("Pico-Start-Seq"), 10, 64)
	case http.StatusServiceUnavailable, http.StatusRequestTimeout:
		return 0, errUnavailable
	case http.StatusGatewayTimeout:
		return 0, context.DeadlineExceeded
	}
	return 0, errors.New(resp.Status)
}

// They keep 1.5 GB on offer to a WAL that takes a few MB a second.
func TestProducersThatOutrunTheWALArePushedBack(t *testing.T) {
	s := inParallel(t).newSite(t, walInOwnBucket)
	n := startCapped(t, s.newNode(t, "--wal-cache-size=8MiB"))
	topic, value := createTopic(t, n.KafkaAddr, 1), string(noise(1_000_000))
	n.expectServing(t)
	s.proxy.SetDelay(500 * time.Millisecond)

	var overKafka, overHTTP stampede
	req := produceRequest(topic, seal(newBatch(value)))
	req.TimeoutMillis = 30_000
	kafka, web := crowd(t, n.KafkaAddr, 1000, ""), crowd(t, n.HTTPAddr, 500, "")
	overKafka.start(kafka, encodeRequest(req, 1), readProduceAnswer)
	overHTTP.start(web, []byte(httpHead("POST /"+topic, fmt.Sprint("Content-Length: ", len(value)))+value), readAppendAnswer)
	eventually(t, "both kinds are acknowledged, and appends are told to retry", func() bool {
		produced, _ := overKafka.counts()
		appended, refused := overHTTP.counts()
		return produced > 0 && appended > 0 && refused > 0
	})
	n.expectReadable(t)
	s.proxy.SetDelay(0)
	n.expectSurvival(t, 704<<20)
	overKafka.running.Wait()
	overHTTP.running.Wait()
	check(t, errors.Join(slices.Concat(overKafka.unexpectedAnswers, overHTTP.unexpectedAnswers)...))

	stored, offsets := readTopic(t, n.KafkaAddr, topic), slices.Sorted(slices.Values(slices.Concat(overKafka.offsets, overHTTP.offsets)))
	expectEqual(t, "different offsets acknowledged", len(slices.Compact(slices.Clone(offsets))), len(offsets))
	if last := offsets[len(offsets)-1]; last >= int64(len(stored)) || len(stored) > len(offsets)+overKafka.inDoubt+overHTTP.inDoubt {
		t.Fatalf("%d records are stored, and %d were acknowledged, up to offset %d", len(stored), len(offsets), last)
	}
	for _, r := range stored {
		expectEqual(t, fmt.Sprint("record ", r.Offset, " is whole"), string(r.Value) == value, true)
	}
	n.expectServing(t)
}
