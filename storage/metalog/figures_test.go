package metalog_test

import (
	"testing"
	"time"

	"github.com/picokafka/picokafka/storage/metalog"
	"github.com/picokafka/picokafka/storage/metalog/metalogtest"
)

func TestAnOutageShowsInTheFigures(t *testing.T) {
	inBubble(t, func(t *testing.T, db metalog.DB) {
		link := metalogtest.NewHub(db).Connect()
		log := open(t, metalog.Config{DB: link, Machine: new(metalogtest.Ledger)})
		link.SetPlan(outage)
		proposed := begin(func() error { return log.Propose(t.Context(), []byte("a")) })
		time.Sleep(time.Minute)
		if f := log.Figures(); f.Staleness < time.Minute || f.CommitErrors == 0 || f.ReadErrors == 0 || f.Commits.Count() != 0 {
			t.Errorf("during it: %+v", f)
		}
		link.SetPlan(nil)
		expect(t, <-proposed, nil)
		time.Sleep(time.Minute)
		if f := log.Figures(); f.Staleness > time.Second || f.Commits.Count() != 1 || f.Commits.Seconds < 60 || f.Head != 1 || f.Applied != 1 {
			t.Errorf("after it: %+v", f)
		}
	})
}
