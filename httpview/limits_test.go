package httpview

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/brokertest"
	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/codec"
	"github.com/picokafka/picokafka/storage/stall"
	"github.com/picokafka/picokafka/storage/vfs"
	"github.com/picokafka/picokafka/storage/vfs/vfstest"
)

// In this file time is fake, so sleeping only moves the clock.

// upload begins a POST of the given length, or -1, whose body the test writes.
func (n *node) upload(path string, length int64) (io.WriteCloser, <-chan reply) {
	r, w := io.Pipe()
	n.t.Cleanup(func() { _ = w.CloseWithError(io.ErrClosedPipe) })
	req := request("POST "+path, r)
	req.ContentLength = length
	done := n.begin(req)
	must(w.Write([]byte("x")))
	synctest.Wait()
	return w, done
}

// keepSending feeds an upload fast enough to keep its memory, until w is closed.
func keepSending(w io.Writer) {
	go func() {
		for piece := make([]byte, minBytesPerSecond); ; time.Sleep(stall.Period / 4) {
			if _, err := w.Write(piece); err != nil {
				return
			}
		}
	}()
}

func (n *node) holdsMemory() bool {
	synctest.Wait()
	return n.server.buffers.InUse() > 0
}

func onBothInFakeTime(t *testing.T, test func(*testing.T, *node)) {
	t.Helper()
	onBothProtocols(t, func(t *testing.T, http2 bool) { inFakeTime(t, setup{http2: http2}, test) })
}

func TestSlowUploadsTimeOut(t *testing.T) {
	for name, step := range map[string]int{"stalled": 0, "dripping": 10 << 10} {
		t.Run(name, func(t *testing.T) {
			onBothInFakeTime(t, func(t *testing.T, n *node) {
				n.fill("/a")
				w, done := n.upload("/a", 1<<20)
				for range 3 {
					time.Sleep(9 * time.Second)
					must(w.Write(make([]byte, step)))
				}
				if !n.holdsMemory() {
					t.Fatal("the upload was cut early")
				}
				time.Sleep(9 * time.Second)
				(<-done).wantError(408, "request_timeout", "too slowly")
				n.do("HEAD /a", "").want(200, "Pico-Next-Seq: 0")
			})
		})
	}
}

func TestASteadyUploadMayTakeLong(t *testing.T) {
	onBothInFakeTime(t, func(_ *testing.T, n *node) {
		const steps, stepBytes = 5, 10 * minBytesPerSecond
		n.fill("/a")
		w, done := n.upload("/a", 1+steps*stepBytes)
		for range steps {
			time.Sleep(10 * time.Second)
			must(w.Write(make([]byte, stepBytes)))
		}
		_ = w.Close()
		(<-done).want(200)
	})
}

func TestABrokenUploadStoresNothing(t *testing.T) {
	onBothInFakeTime(t, func(t *testing.T, n *node) {
		n.fill("/a")
		w, done := n.upload("/a", 2)
		_ = w.Close()
		if r := <-done; r.status == 200 || n.holdsMemory() {
			t.Fatalf("got %d, or the memory is still held", r.status)
		}
		n.do("HEAD /a", "").want(200, "Pico-Next-Seq: 0")
	})
}

func TestAStalledReaderIsCut(t *testing.T) {
	onBothInFakeTime(t, func(t *testing.T, n *node) {
		n.fill("/a", strings.Repeat("x", 1<<20))
		resp, err := n.client.Do(request("GET /a", nil))
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		if time.Sleep(stallTimeout - time.Second); !n.holdsMemory() {
			t.Fatal("the reader was cut early")
		}
		if time.Sleep(2 * time.Second); n.holdsMemory() {
			t.Fatal("the reader still holds its page")
		}
		if _, err := io.ReadAll(resp.Body); err == nil {
			t.Fatal("half a response looked whole")
		}
	})
}

func TestStalledLargeReadsDoNotStopSmallOnes(t *testing.T) {
	inFakeTime(t, setup{}, func(t *testing.T, n *node) {
		n.fill("/a", strings.Repeat("x", 256<<10), "small")
		for range readBudgetBytes / maxPageBytes {
			conn := must(n.dial())
			defer conn.Close()
			must(io.WriteString(conn, "GET /a?bytes=0 HTTP/1.1\r\nHost: localhost\r\n\r\n"))
		}
		synctest.Wait()
		began := time.Now()
		n.do("GET /a?seq=1&format=raw", "").want(200).wantBody("small")
		if waited := time.Since(began); waited > 0 {
			t.Fatalf("the small read waited %v", waited)
		}
	})
}

func TestMemoryIsReservedBeforeABodyIsRead(t *testing.T) {
	onBothInFakeTime(t, func(_ *testing.T, n *node) {
		n.fill("/a")
		var slow []io.Closer
		for range appendBudgetBytes / (2 * defaultMaxRequestBytes) {
			w, _ := n.upload("/a", defaultMaxRequestBytes)
			keepSending(w)
			slow = append(slow, w)
		}
		n.do("GET /a", "").want(200)
		large := strings.Repeat("x", smallShareBytes)
		n.do("POST /a", "small").want(200)
		n.do("POST /a", large).want(503, "Retry-After: 1").wantError(503, "unavailable", "memory")

		waiting := n.begin(request("POST /a", strings.NewReader(large)))
		synctest.Wait()
		_ = slow[0].Close()
		(<-waiting).want(200, "Pico-Start-Seq: 1")
	})
}

func TestHTTP2AppendsThatWaitForMemoryDoNotStallThoseThatHoldIt(t *testing.T) {
	inFakeTime(t, setup{http2: true}, func(_ *testing.T, n *node) {
		n.fill("/a")
		var holders []io.WriteCloser
		for range appendBudgetBytes / (2 * defaultMaxRequestBytes) {
			w, _ := n.upload("/a", defaultMaxRequestBytes)
			holders = append(holders, w)
		}
		var waiting []<-chan reply
		for range http2MaxStreams - len(holders) {
			waiting = append(waiting, n.begin(request("POST /a", strings.NewReader(strings.Repeat("x", smallShareBytes/2+1)))))
		}
		synctest.Wait()
		must(holders[0].Write(make([]byte, 1<<20)))
		_ = holders[0].Close()
		for _, done := range waiting {
			(<-done).want(200)
		}
	})
}

func TestSmallStreamedBodiesHoldLittle(t *testing.T) {
	inFakeTime(t, setup{}, func(_ *testing.T, n *node) {
		n.fill("/a")
		for range 20 {
			n.upload("/a", -1)
		}
		n.do("POST /a", "x").want(200)
	})
}

// slowDisk makes the next sync take delay.
func slowDisk(delay *atomic.Int64) setup {
	fsys := vfstest.Wrap(vfs.NewMem(), func(op vfstest.Op, _ string) error {
		if op == vfstest.Sync {
			time.Sleep(time.Duration(delay.Swap(0)))
		}
		return nil
	})
	return setup{broker: []brokertest.Option{brokertest.WithFS(fsys)}}
}

func TestAnUnknownOutcomeIsATimeout(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, http2 bool) {
		var delay atomic.Int64
		s := slowDisk(&delay)
		s.http2 = http2
		inFakeTime(t, s, func(_ *testing.T, n *node) {
			n.fill("/a", "1")
			delay.Store(int64(2 * brokerTimeout))
			n.do("POST /a", "2").wantError(504, "timeout", "may or may not")
			n.do("GET /a?format=raw", "").want(200).wantBody("1")
			time.Sleep(2 * brokerTimeout)
			n.do("GET /a?format=raw", "").want(200).wantBody("12")
		})
	})
}

func TestErrorClasses(t *testing.T) {
	for _, tc := range []struct {
		err    error
		status int
	}{
		{errors.Join(storage.ErrUnavailable, storage.ErrUnknownOutcome), 504},
		{errors.Join(storage.ErrNoStream, codec.ErrCorrupt, storage.ErrUnknownOutcome), 504},
		{errors.Join(context.DeadlineExceeded, storage.ErrUnavailable), 503},
		{context.Canceled, 504},
		{storage.ErrNotOwner, 503},
		{codec.ErrCorrupt, 500},
		{storage.ErrNoStream, 404},
		{broker.ErrInvalidPartitions, 400},
		{io.ErrShortWrite, 500},
	} {
		if got := toProblem(fmt.Errorf("wrapped: %w", tc.err)); got.status != tc.status {
			t.Errorf("%q: got %d; want %d", tc.err, got.status, tc.status)
		}
	}
}

func TestShutdownAnswersWhatIsInFlight(t *testing.T) {
	onBothInFakeTime(t, func(t *testing.T, n *node) {
		n.fill("/a")
		w, done := n.upload("/a", 2)
		stopped := make(chan error)
		go func() { stopped <- n.server.Shutdown(t.Context()) }()
		time.Sleep(time.Second)
		must(w.Write([]byte("y")))
		_ = w.Close()
		(<-done).want(200)
		if err := <-stopped; err != nil {
			t.Fatal(err)
		}
		n.do("GET /a", "").want(0)
	})
}

func TestShutdownCutsTheRestWhenItsContextEnds(t *testing.T) {
	onBothInFakeTime(t, func(t *testing.T, n *node) {
		n.fill("/a")
		w, done := n.upload("/a", 2)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := n.server.Shutdown(ctx); !errors.Is(err, context.DeadlineExceeded) || n.server.buffers.InUse() > 0 {
			t.Fatalf("got %v, or a handler is still running", err)
		}
		_ = w.Close()
		(<-done).want(0)
	})
}
