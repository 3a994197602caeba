package metrics

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/picokafka/picokafka/broker/brokertest"
	"github.com/picokafka/picokafka/httpview"
	"github.com/picokafka/picokafka/storage/objstore/s3store"
)

func TestObservingAllocatesNothing(t *testing.T) {
	r := New()
	served := r.HTTP("streams")
	answered, failed := r.Kafka()
	allocations := testing.AllocsPerRun(100, func() {
		served(httpview.Served{Method: "POST", Route: "/*", Status: 200, Took: time.Millisecond})
		answered("Produce", time.Millisecond)
		failed("NOT_COORDINATOR")
		r.ObserveS3(s3store.Request{Operation: "PutObject"})
	})
	if allocations != 0 {
		t.Fatalf("got %v", allocations)
	}
}

func TestATableKeepsOneRowForAKeyAndStopsGrowing(t *testing.T) {
	var counts table[int, s3Operation]
	var adding sync.WaitGroup
	for range 4 {
		adding.Go(func() {
			for key := range maxRows + 10 {
				counts.at(key).sent.Add(1)
			}
		})
	}
	adding.Wait()
	if len(counts.all()) != maxRows {
		t.Fatalf("got %d rows", len(counts.all()))
	}
	for key, row := range counts.all() {
		if row.sent.Load() != 4 {
			t.Fatalf("row %d has %d", key, row.sent.Load())
		}
	}
}

func TestTheTextHasCumulativeBucketsAndQuotedNames(t *testing.T) {
	r := New()
	served := r.HTTP("admin")
	served(httpview.Served{Method: "GET", Status: 401, Took: time.Millisecond})
	served(httpview.Served{Method: "GET", Status: 401, Took: time.Minute})
	served(httpview.Served{Method: "GET", Status: 401, Took: time.Hour, Live: true})
	groups := httpview.GroupFigures{Listed: true, Count: 3, Groups: []httpview.GroupFigure{{ID: "a\"\n}", Lag: new(int64(7))}, {ID: "", Members: 2}}}
	var text strings.Builder
	if err := r.Write(&text, Node{Broker: brokertest.New(t), Serving: func() bool { return false }}, &groups); err != nil {
		t.Fatal(err)
	}
	for _, line := range []string{
		`pico_http_requests_total{listener="admin",method="GET",route="none",status="401"} 3`,
		`pico_http_request_duration_seconds_bucket{listener="admin",method="GET",le="0.0005"} 0`,
		`pico_http_request_duration_seconds_bucket{listener="admin",method="GET",le="30"} 1`,
		`pico_http_request_duration_seconds_bucket{listener="admin",method="GET",le="+Inf"} 2`,
		`pico_http_request_duration_seconds_sum{listener="admin",method="GET"} 60.001`,
		`pico_group_lag_records{group="a\"\n}"} 7`, `pico_group_members{group=""} 2`, `pico_groups_without_lag 2`, `pico_ready 0`,
	} {
		if !strings.Contains(text.String(), "\n"+line+"\n") {
			t.Errorf("the text lacks %s", line)
		}
	}
}
