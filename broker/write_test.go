package broker_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/batch"
	"github.com/picokafka/picokafka/storage/objstore/storetest"
)

func valued(values ...string) (records []batch.Record) {
	for _, value := range values {
		records = append(records, batch.Record{Value: []byte(value)})
	}
	return records
}

func from(id string, epoch, seq int64, values ...string) broker.Write {
	return broker.Write{Writer: broker.Writer{ID: id, Epoch: epoch, Seq: seq}, Records: valued(values...)}
}

func writeAndWait(ctx context.Context, p broker.Partition, w broker.Write) (storage.Ack, error) {
	ack, err := p.Write(ctx, w)
	if err == nil {
		err = ack.Wait(ctx)
	}
	return ack, err
}

// send writes to partition 0 at its owner.
func (s *site) send(via int32, w broker.Write) (storage.Ack, error) {
	return writeAndWait(s.t.Context(), s.atOwner(via, 0), w)
}

func (s *site) mustSend(via int32, w broker.Write) storage.Ack {
	s.t.Helper()
	ack, err := s.send(via, w)
	must(s.t, err)
	return ack
}

func (s *site) wantRefusal(via int32, w broker.Write, want error) storage.RefusalError {
	s.t.Helper()
	_, err := s.send(via, w)
	refusal, _ := errors.AsType[*storage.RefusalError](err)
	if !errors.Is(err, want) || refusal == nil {
		s.t.Fatalf("%+v: got %v, want the refusal %v", w, err, want)
	}
	return *refusal
}

func (s *site) bounds(via int32) storage.Bounds {
	s.t.Helper()
	bounds, err := s.atOwner(via, 0).Bounds()
	must(s.t, err)
	return bounds
}

// afterEachUpheaval runs before, has partition 0 leave its owner's memory in each way that it can, and runs after.
func afterEachUpheaval(t *testing.T, before, after func(s *site, via int32)) {
	for name, upheaval := range map[string]func(s *site, owner, other int32){
		"nothing":  func(*site, int32, int32) {},
		"transfer": func(s *site, _, other int32) { s.Move(s.topic, 0, other) },
		"failover": func(s *site, owner, other int32) { s.Kill(owner); s.awaitGone(other, owner) },
		"restart":  func(s *site, owner, _ int32) { s.Kill(owner); s.Start(owner); s.AwaitBalance() },
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, 2, func(s *site) {
				before(s, 1)
				owner := s.owner(1, 0)
				upheaval(s, owner, 3-owner)
				after(s, 3-owner)
			})
		})
	}
}

func TestWriterStateOutlivesItsNode(t *testing.T) {
	afterEachUpheaval(t, func(s *site, via int32) {
		s.mustSend(via, from("w", 3, 0, "a", "b"))
		last := from("w", 3, 1, "c")
		last.Sequence = "m"
		s.mustSend(via, last)
	}, func(s *site, via int32) {
		if ack := s.mustSend(via, from("w", 3, 0, "a", "b")); !ack.Duplicate || ack.NextOffset != 3 || ack.WriterSeq != 1 {
			s.t.Errorf("a retry got %+v", ack)
		}
		if refusal := s.wantRefusal(via, from("w", 2, 2, "x"), storage.ErrWriterFenced); refusal.Writer != (broker.Writer{ID: "w", Epoch: 3, Seq: 1}) {
			s.t.Errorf("the stream knows the writer as %+v", refusal.Writer)
		}
		s.wantRefusal(via, from("w", 3, 3, "x"), storage.ErrWriterGap)
		s.wantRefusal(via, from("w", 4, 2, "x"), storage.ErrWriterStart)
		s.wantRefusal(via, from("new", 0, 1, "x"), storage.ErrWriterStart)
		s.wantRefusal(via, broker.Write{Records: valued("x"), Sequence: "m"}, storage.ErrSequence)
		s.mustSend(via, from("w", 3, 2, "d"))
		s.mustSend(via, from("w", 4, 0, "e"))
		s.mustSend(via, broker.Write{Records: valued("f"), Sequence: "ma"})
		s.wantCommitted(via, 0, 0, "a", "b", "c", "d", "e", "f")
	})
}

func TestCloseOutlivesItsNode(t *testing.T) {
	for name, last := range map[string][]string{"with records": {"b"}, "alone": nil} {
		closing := from("w", 0, 0, last...)
		closing.Close = true
		t.Run(name, func(t *testing.T) {
			afterEachUpheaval(t, func(s *site, via int32) {
				s.mustSend(via, broker.Write{Records: valued("a")})
				s.Move(s.topic, 0, 3-s.owner(via, 0)) // Only the close is left in the WAL.
				if ack := s.mustSend(via, closing); !ack.Closed || ack.NextOffset != ack.BaseOffset+int64(len(last)) {
					s.t.Errorf("the close got %+v", ack)
				}
			}, func(s *site, via int32) {
				end := 1 + int64(len(last))
				if bounds := s.bounds(via); !bounds.Closed || bounds.End != end {
					s.t.Errorf("the bounds are %+v", bounds)
				}
				for _, again := range []broker.Write{closing, {Close: true}} {
					if ack := s.mustSend(via, again); !ack.Duplicate || !ack.Closed || ack.NextOffset != end {
						s.t.Errorf("%+v again got %+v", again, ack)
					}
				}
				s.wantRefusal(via, broker.Write{Records: valued("x"), Close: true}, storage.ErrClosed)
				_, err := write(s.t.Context(), s.atOwner(via, 0), "x")
				wantIs(s.t, "a plain append", err, storage.ErrClosed)
				s.wantCommitted(via, 0, 0, append([]string{"a"}, last...)...)
			})
		})
	}
}

func TestWriteChecksItsTermsInOrder(t *testing.T) {
	inCluster(t, 1, func(s *site) {
		fault, wrong := errors.New("fault"), new(int64(7))
		first := from("w", 0, 0, "a")
		first.Sequence, first.IfNext = "b", new(int64(0))
		s.mustSend(1, first)
		if first.Fault = fault; !s.mustSend(1, first).Duplicate {
			s.t.Error("a retry was judged by its other terms")
		}
		if refusal := s.wantRefusal(1, broker.Write{IfNext: wrong, Fault: fault, Sequence: "a"}, storage.ErrMismatch); refusal.Next != 1 {
			s.t.Errorf("the next offset is given as %d", refusal.Next)
		}
		_, err := s.send(1, broker.Write{Fault: fault, Sequence: "a", Close: true})
		wantIs(s.t, "a fault", err, fault)
		_, err = s.send(1, broker.Write{Records: valued(strings.Repeat(".", 2<<20)), Close: true})
		wantIs(s.t, "a large record", err, batch.ErrTooLarge)
		_, err = s.send(1, from(strings.Repeat("w", broker.MaxWriterIDBytes+1), 0, 0, "x"))
		wantIs(s.t, "a long id", err, batch.ErrInvalid)
		_, err = s.send(1, broker.Write{})
		wantIs(s.t, "nothing", err, batch.ErrInvalid)
		if s.mustSend(1, broker.Write{Close: true}).Duplicate {
			s.t.Error("a refused request closed the stream")
		}
		s.wantRefusal(1, broker.Write{IfNext: wrong, Fault: fault, Close: true}, storage.ErrClosed)
		s.wantCommitted(1, 0, 0, "a")
	})
}

func TestNothingIsAnsweredFromAWriteThatIsNotDurable(t *testing.T) {
	var wal gate
	inCluster(t, 1, func(s *site) {
		closing := from("w", 0, 0, "a")
		closing.Close = true
		p := s.partition(1, 0)
		wal.shut(1)
		_, err := p.Write(s.t.Context(), closing)
		must(s.t, err)
		answers := make(chan error, 2)
		for _, w := range []broker.Write{closing, {Records: valued("b")}} {
			go func() {
				_, err := writeAndWait(s.t.Context(), p, w)
				answers <- err
			}()
		}
		time.Sleep(time.Second)
		if bounds := s.bounds(1); len(answers) > 0 || bounds.Closed {
			s.t.Errorf("%d answers and %+v came before the close was durable", len(answers), bounds)
		}
		wal.open()
		wantIs(s.t, "the answers", errors.Join(<-answers, <-answers), storage.ErrClosed)
	}, wal.on(storetest.PutIfAbsent, ""))
}

func TestAReplacedOwnerRefusesNothingFromWhatItLastKnew(t *testing.T) {
	for name, w := range map[string]broker.Write{
		"the next offset":           {Records: valued("c"), IfNext: new(int64(2))},
		"an offset that is past":    {Records: valued("c"), IfNext: new(int64(0))},
		"the writer's next request": from("w", 0, 2, "c"),
		"a new writer's second":     from("v", 0, 1, "c"),
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, 2, func(s *site) {
				s.Move(s.topic, 0, 2)
				s.mustSend(2, from("w", 0, 0, "a"))
				zombie := s.partition(2, 0)
				s.Link(2).SetPlan(loseAll)
				s.awaitGone(1, 2)
				s.mustSend(1, from("w", 0, 1, "b"))
				_, err := writeAndWait(s.t.Context(), zombie, w)
				wantIs(s.t, "the old owner's answer", err, storage.ErrUnavailable)
			})
		})
	}
}

func TestRequestsThatOvertakeEachOtherAreStoredInOrder(t *testing.T) {
	inCluster(t, 1, func(s *site) {
		var want []string
		var requests sync.WaitGroup
		p := s.partition(1, 0)
		for seq := int64(99); seq >= 0; seq-- {
			want = append(want, fmt.Sprint(seq))
			requests.Go(func() {
				if _, err := writeAndWait(s.t.Context(), p, from("w", 0, seq, fmt.Sprint(seq))); err != nil {
					s.t.Error(err)
				}
			})
			synctest.Wait()
		}
		requests.Wait()
		slices.Reverse(want)
		s.wantCommitted(1, 0, 0, want...)
	})
}

func TestWritersAreForgottenWhenIdleOrStalest(t *testing.T) {
	afterEachUpheaval(t, func(s *site, via int32) {
		p := s.atOwner(via, 0)
		for i := range 10_000 {
			_, err := p.Write(s.t.Context(), from(fmt.Sprint(i), 0, 0, "."))
			must(s.t, err)
		}
		s.mustSend(via, from("0", 0, 1, "."))
		s.mustSend(via, from("one more", 0, 0, "."))
	}, func(s *site, via int32) {
		s.wantRefusal(via, from("1", 0, 1, "."), storage.ErrWriterStart)
		s.mustSend(via, from("0", 0, 2, "."))
		s.mustSend(via, from("2", 0, 1, "."))
	})
}

func TestCloseWaitsForOpenTransactions(t *testing.T) {
	inCluster(t, 1, func(s *site) {
		writing, idle := s.producer(1, "writing", false), s.producer(1, "idle", false)
		writing.write(0, "a")
		must(s.t, s.Node(1).AddToTxn(s.t.Context(), idle.TxnProducer, s.partition(1, 0)))
		s.wantRefusal(1, broker.Write{Close: true}, storage.ErrCloseInTransaction)
		writing.end(true)
		end := s.mustSend(1, broker.Write{Close: true}).NextOffset
		wantIs(s.t, "a batch after the close", idle.send(s.partition(1, 0), "x"), storage.ErrClosed)
		if idle.end(false); s.bounds(1).End != end {
			s.t.Error("a marker followed the close")
		}
		s.wantCommitted(1, 0, 0, "a")
	})
}

func TestAReplacedOwnerJudgesNoSequenceOrOffset(t *testing.T) {
	inCluster(t, 2, func(s *site) {
		ctx := s.t.Context()
		produce := func(node, sequence int32) error {
			ack, err := s.appendBatch(node, 0, sequenced(sequence))
			if err != nil {
				return err
			}
			return ack.Wait(ctx)
		}
		s.use(1, broker.StreamSpec{Path: "/a"})
		s.Move(s.topic, 0, 2)
		must(s.t, produce(2, 0))
		zombie := s.partition(2, 0)
		s.Link(2).SetPlan(loseAll)
		s.awaitGone(1, 2)
		must(s.t, produce(1, 1))

		wantIs(s.t, "the producer's next batch", produce(2, 2), storage.ErrUnavailable)
		_, err := zombie.Trim(ctx, 2)
		wantIs(s.t, "a trim to the end", err, storage.ErrUnavailable)
		_, _, err = s.Node(2).CreateStream(ctx, broker.StreamSpec{Path: "/b", Fork: at(s.topic, 2, 0)})
		wantIs(s.t, "a fork at the end", err, storage.ErrUnavailable)
		wantIs(s.t, "a true gap, at the new owner", produce(1, 3), storage.ErrOutOfOrder)
	})
}
