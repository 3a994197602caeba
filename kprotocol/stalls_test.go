package kprotocol

import (
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/picokafka/picokafka/storage/stall"
)

func overBothTransports(t *testing.T, adjust func(*Server), test func(*testing.T, *testServer)) {
	for name, transport := range map[string]option{"plain": overPipes, "TLS": overTLS} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, startServer(t, overPipes, transport, withServer(adjust))) })
		})
	}
}

func TestStalledReaderGivesWayToOneThatWaits(t *testing.T) {
	overBothTransports(t, func(s *Server) { s.memory.records = newBudget(minRecordShare) }, func(t *testing.T, s *testServer) {
		req, stalled, c := fetchRequest(s.createTopic(t, "t", 1), 0), s.dial(t), s.dial(t)
		c.produce("t", batchOfSize(minRecordShare))
		stalled.send(req)
		time.Sleep(stallTimeout / 2)
		wantSame(t, "memory is free while nobody waits", isFree(s.memory.records), false)
		began := time.Now()
		wantSame(t, "batches", countBatches(t, c.fetch(req)[0].RecordBatches), 1)
		wantSame(t, "answered in time", time.Since(began) <= stall.Period, true)
	})
}

func TestSteadyReaderKeepsItsMemory(t *testing.T) {
	const size = 8 * stall.MinBytes
	overBothTransports(t, func(s *Server) { s.memory.records = newBudget(size) }, func(t *testing.T, s *testServer) {
		req, steady, c := fetchRequest(s.createTopic(t, "t", 1), 0), s.dial(t), s.dial(t)
		c.produce("t", batchOfSize(size))
		steady.send(req)
		synctest.Wait()
		c.send(req)
		for read, piece := 0, make([]byte, tlsRecordBytes); read < size; {
			time.Sleep(stall.Period / 5)
			n, err := io.ReadFull(steady.conn, piece)
			must(t, err)
			read += n
		}
	})
}

func TestQueueOfStalledSendersClearsQuickly(t *testing.T) {
	const size, senders = 64 << 10, 20
	overBothTransports(t, func(s *Server) { s.memory.produceFrames = newBudget(size) }, func(t *testing.T, s *testServer) {
		s.createTopic(t, "t", 1)
		for range senders {
			s.dial(t).write(encodeRequest(produceRequest("t", batchOfSize(size)), 1)[:readBufferBytes+100])
			synctest.Wait()
		}
		c, began := s.dial(t), time.Now()
		c.produce("t", batchOfSize(size))
		wantSame(t, "answered in time", time.Since(began) < senders*stall.Period/4, true)
	})
}

func TestRequestQueuesForMemoryOnlySoLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startServer(t, overPipes)
		all, _ := s.memory.produceFrames.tryReserve(produceFrameBudget)
		defer all.release()
		c := s.dial(t)
		c.writeAside(encodeRequest(produceRequest("t", batchOfSize(1<<20)), 1))
		time.Sleep(frameBudgetWait - time.Second)
		wantSame(t, "connections before the limit", s.Connections(), 1)
		time.Sleep(2 * time.Second)
		wantSame(t, "connections after it", s.Connections(), 0)
	})
}
