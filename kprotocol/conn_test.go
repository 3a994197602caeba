package kprotocol

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/kprotocol/internal/shape"
)

// rawFrame has a null client id.
func rawFrame(key kmsg.Key, version int16, body ...byte) []byte {
	frame := binary.BigEndian.AppendUint32(nil, uint32(headerBytes+len(body)))
	frame = binary.BigEndian.AppendUint16(frame, uint16(key))
	frame = binary.BigEndian.AppendUint16(frame, uint16(version))
	return append(append(frame, 0, 0, 0, 1, 0xff, 0xff), body...)
}

// claiming gives a frame a size that its bytes do not match.
func claiming(size int, frame []byte) []byte {
	binary.BigEndian.PutUint32(frame, uint32(size))
	return frame
}

// withHandler puts a test's row in the table.
func withHandler(row api) option { return withServer(func(s *Server) { s.apis[row.key] = &row }) }

func TestBadFrameClosesOnlyItsConnection(t *testing.T) {
	s := startServer(t)
	bystander := s.dial(t)
	for _, tc := range []struct {
		name   string
		frame  []byte
		reason string
	}{
		{"negative size", []byte{0xff, 0xff, 0xff, 0xff}, "request size -1"},
		{"no header", []byte{0, 0, 0, headerBytes - 1}, "request size 9"},
		{"over the limit", claiming(defaultMaxRequestBytes+1, make([]byte, 4)), "request size 104857601"},
		{"HTTP", []byte("GET / HTTP/1.1\r\n\r\n"), "request size 1195725856"},
		{"over the limit for its API", claiming(maxOtherRequestBytes+1, rawFrame(kmsg.Metadata, 1)), "only Produce"},
		{"unknown key", rawFrame(999, 0), "(key 999) v0 is not supported"},
		{"version too new", rawFrame(kmsg.Metadata, 99), "v99 is not supported"},
		{"version too old", rawFrame(kmsg.Fetch, 3), "v3 is not supported"},
		{"client id too long", append(rawFrame(kmsg.Metadata, 1)[:12], 0, 1), "client id"},
		{"short body", rawFrame(kmsg.Metadata, 1, 0, 0), "ends inside a field"},
		{"huge list", rawFrame(kmsg.Metadata, 1, 0x7f, 0xff, 0xff, 0xff), "items"},
		{"huge tag count", rawFrame(kmsg.Metadata, 12, 0xff, 0xff, 0xff, 0xff, 0x07), "ends inside a field"},
		{"null name", rawFrame(kmsg.Metadata, 1, 0, 0, 0, 1, 0xff, 0xff), "malformed Metadata"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				quiet := startServer(t, overPipes)
				quiet.dial(t).write(tc.frame)
				synctest.Wait()
				if logged := quiet.logs.String(); !strings.Contains(logged, tc.reason) {
					t.Fatalf("the log lacks %q: %s", tc.reason, logged)
				}
			})
			c := s.dial(t)
			c.write(tc.frame)
			c.wantClosed()
		})
		bystander.wantAlive()
	}
}

func TestTruncatedFrameStoresNothing(t *testing.T) {
	s := startServer(t)
	s.createTopic(t, "t", 1)
	frame := encodeRequest(produceRequest("t", batchOfSize(100_000)), 1)
	for _, n := range []int{2, 10, 100, 50_000, len(frame) - 1} {
		c := s.dial(t)
		c.write(frame[:n])
		must(t, c.conn.(*net.TCPConn).CloseWrite())
		c.wantClosed()
	}
	s.dial(t).wantEnd("t", 0)
}

// Unchecked, kmsg would make a struct for each two bytes of this frame.
func TestClaimedItemsAreNotAllocated(t *testing.T) {
	s := startServer(t)
	const items = 1 << 20
	frame := rawFrame(kmsg.Metadata, 1, append(binary.BigEndian.AppendUint32(nil, items), make([]byte, 2*items)...)...)
	c := s.dial(t)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	c.write(frame)
	c.wantClosed()
	runtime.ReadMemStats(&after)
	if got := after.TotalAlloc - before.TotalAlloc; got > 2*uint64(len(frame)) {
		t.Fatalf("a frame of %d bytes made the server allocate %d", len(frame), got)
	}
}

func TestEveryAdvertisedVersionIsServed(t *testing.T) {
	s := startServer(t)
	c := s.dial(t)
	advertised := call[*kmsg.ApiVersionsResponse](c, apiVersionsRequest(librdkafkaAPIVersions)).ApiKeys
	wantSame(t, "APIs", len(advertised), len(s.apis))
	for _, api := range advertised {
		for version := api.MinVersion; version <= api.MaxVersion; version++ {
			req := kmsg.RequestForKey(api.ApiKey)
			if produce, ok := req.(*kmsg.ProduceRequest); ok {
				produce.Acks = 1
			}
			wantSame(t, "kmsg knows the version", version <= req.MaxVersion(), true)
			req.SetVersion(version)
			call[kmsg.Response](c, req)
		}
	}
}

func apiVersionsRequest(version int16) *kmsg.ApiVersionsRequest {
	return &kmsg.ApiVersionsRequest{Version: version, ClientSoftwareName: "a", ClientSoftwareVersion: "1", NodeID: noNode}
}

func TestOldMessageFormatsAreOfferedOnlyAtLibrdkafkasVersion(t *testing.T) {
	c := startServer(t).dial(t)
	for version, want := range []int16{3, 3, 3, 0, 3, 3} {
		produce := call[*kmsg.ApiVersionsResponse](c, apiVersionsRequest(int16(version))).ApiKeys[0]
		wantSame(t, "oldest Produce", produce.MinVersion, want)
	}
}

func TestClientThatMeantAnotherNodeIsSentBackToItsSeeds(t *testing.T) {
	c := startServer(t).dial(t)
	for _, tc := range []struct {
		cluster *string
		node    int32
		want    *kerr.Error
	}{
		{nil, noNode, nil},
		{new("test"), 1, nil},
		{new("test"), 2, kerr.RebootstrapRequired},
		{new("other"), 1, kerr.RebootstrapRequired},
		{nil, 1, kerr.InvalidRequest},
		{new("test"), noNode, kerr.InvalidRequest},
	} {
		req := apiVersionsRequest(5)
		req.ClusterID, req.NodeID = tc.cluster, tc.node
		wantCode(t, call[*kmsg.ApiVersionsResponse](c, req).ErrorCode, tc.want)
	}
}

func TestAPIVersions(t *testing.T) {
	c := startServer(t).dial(t)
	c.write(rawFrame(kmsg.ApiVersions, 99, 1, 2, 3))
	want := []byte{0, 0, 0, 1, 0, byte(kerr.UnsupportedVersion.Code), 0, 0, 0, 1, 0, 18, 0, 0, 0, 5}
	if got := c.readFrame(); !bytes.Equal(got, want) {
		t.Fatalf("to a newer client: got %v, want %v", got, want)
	}
	req := &kmsg.ApiVersionsRequest{Version: librdkafkaAPIVersions, ClientSoftwareName: "a b", ClientSoftwareVersion: "1.0-rc.1"}
	wantCode(t, call[*kmsg.ApiVersionsResponse](c, req).ErrorCode, kerr.InvalidRequest)
	req.ClientSoftwareName = "a-b"
	resp := call[*kmsg.ApiVersionsResponse](c, req)
	wantCode(t, resp.ErrorCode, nil)

	// librdkafka 2.0 silently drops a codec or a feature without these.
	for key, versions := range map[kmsg.Key][]int16{kmsg.Produce: {0, 3, 7}, kmsg.Fetch: {4, 10}, kmsg.ListOffsets: {1}, kmsg.InitProducerID: {0}} {
		for _, version := range versions {
			if !slices.ContainsFunc(resp.ApiKeys, func(k kmsg.ApiVersionsResponseApiKey) bool {
				return k.ApiKey == key.Int16() && k.MinVersion <= version && version <= k.MaxVersion
			}) {
				t.Errorf("%s v%d is not advertised", key.Name(), version)
			}
		}
	}
}

func TestPanicClosesOnlyItsConnection(t *testing.T) {
	for name, fail := range map[string]func(){
		"in the handler": func() { panic("a bug") },
		"in its helper":  func() { mapConcurrently([]int{1}, func(int) int { panic("a bug") }) },
	} {
		t.Run(name, func(t *testing.T) {
			s := startServer(t, withHandler(route(0, 0, func(_ *handler, _ context.Context, req *kmsg.SyncGroupRequest) kmsg.Response {
				fail()
				return req.ResponseKind()
			})))
			bystander, c := s.dial(t), s.dial(t)
			c.send(bulkySync(100_000))
			c.wantClosed()
			bystander.wantAlive()
			wantSame(t, "the panic is logged", strings.Contains(s.logs.String(), "a bug"), true)
		})
	}
}

func bulkySync(size int) *kmsg.SyncGroupRequest {
	return &kmsg.SyncGroupRequest{GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberAssignment: bytes.Repeat([]byte{'s'}, size)}}}
}

func TestHandlerMayKeepTheRequestsBytes(t *testing.T) {
	kept := make(chan []byte, 1)
	s := startServer(t, withHandler(route(0, 0, func(h *handler, _ context.Context, req *kmsg.SyncGroupRequest) kmsg.Response {
		kept <- req.GroupAssignment[0].MemberAssignment
		return &kmsg.SyncGroupResponse{MemberAssignment: []byte(h.clientID + h.clientHost)}
	})))
	c := s.dial(t)
	for _, size := range []int{100, 100_000} {
		wantSame(t, "client", string(call[*kmsg.SyncGroupResponse](c, bulkySync(size)).MemberAssignment), "test/127.0.0.1")
		call[kmsg.Response](c, produceRequest("absent", batchOfSize(size))) // Reuses the frame's memory.
		wantSame(t, "intact bytes", bytes.Count(<-kept, []byte{'s'}), size)
	}
}

// blockingSync waits for its context, and reports why that ended.
func blockingSync(ended chan<- error) api {
	return route(0, 0, func(_ *handler, ctx context.Context, req *kmsg.SyncGroupRequest) kmsg.Response {
		<-ctx.Done()
		ended <- ctx.Err()
		return req.ResponseKind()
	})
}

func TestWaitingHandlerEndsWhenTheClientHangsUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ended := make(chan error, 1)
		s := startServer(t, overPipes, withHandler(blockingSync(ended).waiting()))
		c := s.dial(t)
		c.send(bulkySync(3 << 20))
		c.send(kmsg.NewPtrApiVersionsRequest())
		time.Sleep(2 * idleTimeout)
		c.wantSilence()
		m := s.memory
		wantSame(t, "other requests have their memory", m.pool.InUse() == 0 && isFree(m.largeFrames) && isFree(m.decoded), true)
		c.close()
		wantSame(t, "cause", <-ended, context.Canceled)
	})
}

func TestWaitIsShortWithoutMemoryToWaitIn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ended := make(chan error, 1)
		s := startServer(t, overPipes, withHandler(blockingSync(ended).waiting()), withServer(func(s *Server) { s.memory.waiting = newBudget(1) }))
		call[kmsg.Response](s.dial(t), bulkySync(allowanceBytes))
		wantSame(t, "cause", <-ended, context.DeadlineExceeded)
	})
}

func TestStalledSendersTimeOutAndSpareOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startServer(t, overPipes, withServer(func(s *Server) { s.memory.largeFrames = newBudget(4 << 20) }))
		s.createTopic(t, "t", 1)
		start := time.Now()
		large := encodeRequest(produceRequest("t", batchOfSize(3<<20)), 1)
		stalled, queued, c := s.dial(t), s.dial(t), s.dial(t)
		stalled.write(large[:1<<20])
		queued.writeAside(queued.encode(produceRequest("t", batchOfSize(3<<20))))
		queued.wantSilence()
		wantSame(t, "only a reserved frame has memory", s.memory.pool.InUse() < 4<<20, true)

		c.wantAlive()
		c.produce("t", batchOfSize(500_000))
		wantSame(t, "others were held up", time.Since(start) > time.Second, false)
		stalled.wantClosed()
		wantCode(t, queued.produced().ErrorCode, kerr.MessageTooLarge)
	})
}

func TestSmallRequestNeedsNoSharedMemory(t *testing.T) {
	s := startServer(t)
	m := s.memory
	for _, b := range []*budget{m.produceFrames, m.otherFrames, m.largeFrames, m.decoded, m.waiting, m.records, m.responses} {
		all, _ := b.tryReserve(b.size)
		defer all.release()
	}
	s.createTopic(t, "t", 1)
	c := s.dial(t)
	c.wantAlive()
	c.produce("t", batchOf("a"))
}

func TestLargeResponseNeedsMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startServer(t, overPipes, withServer(func(s *Server) { s.memory.responses = newBudget(2 * allowanceBytes) }))
		s.createTopic(t, "wide", 5000)
		first, second := s.dial(t), s.dial(t)
		first.send(&kmsg.DescribeLogDirsRequest{})
		synctest.Wait()
		second.send(&kmsg.DescribeLogDirsRequest{})
		second.wantClosed()
		wantSame(t, "partitions", len(receive[*kmsg.DescribeLogDirsResponse](first).Dirs[0].Topics[0].Partitions), 5000)
	})
}

func TestTrickledRequest(t *testing.T) {
	for _, tc := range []struct {
		name   string
		pieces int
		served bool
	}{
		{"within the time for a transfer", 6, true},
		{"beyond it", 20, false},
	} {
		t.Run(tc.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := startServer(t, overPipes)
				s.createTopic(t, "t", 1)
				c := s.dial(t)
				frame := c.encode(produceRequest("t", batchOfSize(200_000)))
				var err error
				for piece := range slices.Chunk(frame, len(frame)/tc.pieces+1) {
					time.Sleep(stallTimeout - time.Second)
					_, err = c.conn.Write(piece)
				}
				wantSame(t, "taken", err == nil, tc.served)
				if tc.served {
					c.wantProducedAt(0)
				}
			})
		})
	}
}

func TestSlowReaderGetsItsResponse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startServer(t, overPipes)
		topic, c := s.createTopic(t, "t", 1), s.dial(t)
		raw := batchOfSize(100_000)
		c.produce("t", raw)
		c.send(fetchRequest(topic, 0))
		must(t, c.conn.SetReadDeadline(time.Time{}))
		for range 5 {
			time.Sleep(stallTimeout - time.Second)
			_, err := io.CopyN(io.Discard, c.conn, 20_000)
			must(t, err)
		}
	})
}

func TestIdleConnectionIsClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := startServer(t, overPipes).dial(t)
		time.Sleep(idleTimeout - time.Second)
		c.wantAlive()
		time.Sleep(idleTimeout - time.Second)
		c.wantSilence()
		c.wantClosed()
	})
}

func TestShutdownAnswersWhatIsInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk, onDisk := newSlowDisk()
		s := startServer(t, overPipes, onDisk)
		topic := s.createTopic(t, "t", 1)
		idle, consumer, producer := s.dial(t), s.dial(t), s.dial(t)
		resume := disk.hold(t)
		consumer.send(waitingFetch(topic, 0))
		producer.send(produceRequest("t", batchOf("a")))
		synctest.Wait()
		start, stopped := time.Now(), make(chan error)
		go func() { stopped <- s.Shutdown(t.Context()) }()

		idle.wantClosed()
		wantCode(t, consumer.fetched()[0].ErrorCode, nil)
		consumer.wantClosed()
		producer.wantSilence()
		resume()
		producer.wantProducedAt(0)
		producer.wantClosed()
		must(t, <-stopped)
		wantSame(t, "waited for a timeout", time.Since(start) > time.Second, false)
	})
}

func TestShutdownCutsWhatOutlastsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ended := make(chan error, 1)
		s := startServer(t, overPipes, withHandler(blockingSync(ended)))
		c := s.dial(t)
		c.send(bulkySync(1))
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := s.Shutdown(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("got %v", err)
		}
		wantSame(t, "cause", <-ended, context.Canceled)
		c.wantClosed()
	})
}

func TestRepeatedFaultsAreLoggedSparingly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startServer(t, overPipes)
		for second := range 2 {
			for range 3 * maxLogsPerSecond {
				s.dial(t).write(rawFrame(999, 0))
			}
			time.Sleep(time.Second)
			wantSame(t, "lines", strings.Count(s.logs.String(), "\n"), (second+1)*maxLogsPerSecond)
		}
	})
}

func TestWidestRequestIsServed(t *testing.T) {
	s := startServer(t)
	topic := s.createTopic(t, "t", 1)
	req := fetchRequest(topic, 0)
	req.Topics[0].Partitions = slices.Repeat(req.Topics[0].Partitions, shape.MaxItems-1)
	for i := range req.Topics[0].Partitions {
		req.Topics[0].Partitions[i].Partition = int32(i)
	}
	wantSame(t, "partitions", len(s.dial(t).fetch(req)), shape.MaxItems-1)
}

// FuzzConnection sends any bytes to a server, which must not panic, must go on
// serving others, and must get its memory back.
func FuzzConnection(f *testing.F) {
	s := startServer(f, overPipes)
	topic := s.createTopic(f, "t", 2)
	for key, api := range s.apis {
		for _, version := range []int16{api.minVersion, api.maxVersion} {
			req := key.Request()
			req.SetVersion(version)
			f.Add(encodeRequest(req, 1))
		}
	}
	for _, req := range []kmsg.Request{
		produceRequest("t", batchOf("a"), batchOf("b")), fetchRequest(topic, 0, 0), listOffsetsRequest(9, "t", 5),
		metadataRequest(12, "t"), describeConfigsRequest(kmsg.ConfigResourceTypeTopic, "t"),
		&kmsg.CreateTopicsRequest{Version: 7, Topics: []kmsg.CreateTopicsRequestTopic{newTopic("u")}},
		deleteRecordsRequest("t", 0, -1),
		&kmsg.IncrementalAlterConfigsRequest{Version: 1, Resources: []resourceToAlter{onTopic("t", set("flush.ms", "1"))}},
	} {
		f.Add(encodeRequest(req, 1))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		near, far := net.Pipe()
		go func() { _, _ = io.Copy(io.Discard, near) }()
		go func() {
			_, _ = near.Write(data)
			_ = near.Close()
		}()
		newConn(s.Server, far).serve()
		if logged := s.logs.String(); strings.Contains(logged, "panic while") || strings.Contains(logged, "unmapped error") {
			t.Fatal(logged)
		}
		s.wantMemoryFree(t)
		s.dial(t).wantAlive()
	})
}
