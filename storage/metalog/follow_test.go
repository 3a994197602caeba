package metalog_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/picokafka/picokafka/storage/metalog"
	"github.com/picokafka/picokafka/storage/metalog/metalogtest"
)

// slowHead delays each reply to Head until a token arrives, so that it is stale.
type slowHead struct {
	metalog.DB
	tokens chan struct{}
	calls  atomic.Int64
}

func (s *slowHead) Head(ctx context.Context) (metalog.Head, error) {
	s.calls.Add(1)
	head, err := s.DB.Head(ctx)
	if s.tokens != nil {
		select {
		case <-s.tokens:
		case <-ctx.Done():
		}
	}
	return head, err
}

func TestCatchUpSharesAReadBegunAfterTheCall(t *testing.T) {
	inBubble(t, func(t *testing.T, db metalog.DB) {
		slow := &slowHead{DB: db}
		reader, writer := start(t, metalog.Config{DB: slow}), start(t, metalog.Config{DB: db})
		slow.tokens = make(chan struct{})
		slow.calls.Store(0)
		catchUp := func() error { return reader.CatchUp(t.Context()) }

		early := begin(catchUp)
		writer.commit("a")
		var late []<-chan error
		for range 10 {
			late = append(late, begin(catchUp))
		}
		slow.tokens <- struct{}{}
		expect(t, <-early, nil)
		synctest.Wait()
		if len(late[0]) > 0 {
			t.Fatal("CatchUp was answered by a read that began before it")
		}
		slow.tokens <- struct{}{}
		for _, result := range late {
			expect(t, <-result, nil)
		}
		reader.expectCommands("a")
		if calls := slow.calls.Load(); calls != 2 {
			t.Errorf("%d reads, want 2", calls)
		}
	})
}

func TestCatchUpEndsWithItsContext(t *testing.T) {
	inBubble(t, func(t *testing.T, db metalog.DB) {
		n := start(t, metalog.Config{DB: db})
		n.hold("Head")
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		expect(t, n.CatchUp(ctx), metalog.ErrUnavailable)
	})
}

func TestIdleLogLeavesAnUnsharedDatabaseAlone(t *testing.T) {
	inBubble(t, func(t *testing.T, db metalog.DB) {
		n := start(t, metalog.Config{DB: db})
		n.commit("a")
		n.db.SetPlan(func(method string) metalogtest.Fault {
			t.Errorf("an idle log called %s", method)
			return metalogtest.None
		})
		time.Sleep(time.Hour)
	})
}

// notifying is a SharedDB whose listener is told of a change by nil, and loses
// its connection by an error.
type notifying struct {
	metalog.SharedDB
	events chan error
}

func (n notifying) Listen(ctx context.Context, changed func()) error {
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case err := <-n.events:
			if err != nil {
				return err
			}
			changed()
		}
	}
}

func TestSharedDatabaseIsFollowedByNotificationAndPoll(t *testing.T) {
	inBubble(t, func(t *testing.T, db metalog.DB) {
		shared := notifying{metalogtest.NewHub(db).Connect(), make(chan error)}
		reader := node{t: t, ledger: new(metalogtest.Ledger)}
		open(t, metalog.Config{DB: shared, Machine: reader.ledger, PollInterval: time.Hour})
		writer := start(t, metalog.Config{DB: db})

		writer.commit("notified")
		shared.events <- metalogtest.ErrInjected
		shared.events <- nil
		synctest.Wait()
		reader.expectCommands("notified")

		writer.commit("polled")
		reader.expectCommands("notified")
		time.Sleep(time.Hour)
		reader.expectCommands("notified", "polled")
	})
}
