package httpview

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/storage/batch"
)

// openTxn writes each value as a batch of one transaction, and returns the call that ends it.
func (n *node) openTxn(path, id string, values ...string) (end func(commit bool)) {
	ctx := n.t.Context()
	given := must(n.broker.InitTxn(ctx, broker.TxnProducer{TransactionalID: id, ID: -1, Epoch: -1}, time.Minute))
	producer := broker.TxnProducer{TransactionalID: id, ID: given.ID, Epoch: given.Epoch, AddsImplicitly: true}
	partition := must(n.broker.Partition(must(n.broker.TopicByPath(ctx, path)), 0))
	for _, value := range values {
		ack := must(partition.AppendTxnRecords(ctx, producer, []batch.Record{{Value: []byte(value)}}))
		if err := ack.Wait(ctx); err != nil {
			n.t.Fatal(err)
		}
	}
	return func(commit bool) {
		must(n.broker.EndTxn(ctx, producer, commit))
		time.Sleep(time.Second) // The marker follows, in fake time.
	}
}

func TestReadersSeeOnlyCommittedRecords(t *testing.T) {
	inFakeTime(t, setup{}, func(t *testing.T, n *node) {
		n.fill("/a", "plain")
		endAborted := n.openTxn("/a", "x", "aborted")
		endCommitted := n.openTxn("/a", "y", "committed")
		n.do("POST /a", "behind").want(200, "Pico-Start-Seq: 3")

		n.do("HEAD /a", "").want(200, "Pico-Next-Seq: 4")
		n.do("GET /a?format=raw", "").want(200, "Pico-Next-Seq: 1", "Pico-Up-To-Date: true").wantBody("plain")
		n.do("GET /a?seq=3", "").want(200, "Pico-Next-Seq: 3").wantBody("[]")
		events := n.listen("/a?live=sse&seq=now")
		events.wantControl(1, true)
		polled := n.begin(request("GET /a?live=long-poll&seq=now", nil))
		synctest.Wait()

		endAborted(false)
		events.wantControl(2, true)
		if len(polled) > 0 {
			t.Fatalf("an abort ended the poll with %s", (<-polled).body)
		}
		endCommitted(true)
		const visible = `[{"seq":2,"body":"committed"},{"seq":3,"body":"behind"}]`
		(<-polled).want(200, "Pico-Next-Seq: 6").wantRecords(visible)
		events.want("data", 6, visible)
		n.do("GET /a?format=raw", "").want(200, "Pico-Next-Seq: 6").wantBody("plaincommittedbehind")
	})
}

func TestALongAbortedRunIsSteppedOverInPages(t *testing.T) {
	inFakeTime(t, setup{}, func(_ *testing.T, n *node) {
		n.fill("/a")
		half := strings.Repeat("x", maxScanBytes/2)
		n.openTxn("/a", "x", half, half, "aborted")(false)
		n.do("POST /a", "plain").want(200)
		n.do("GET /a", "").want(200, "Pico-Next-Seq: 2", "Pico-Up-To-Date:").wantBody("[]")
		n.do("GET /a?live=long-poll&format=raw", "").want(200, "Pico-Next-Seq: 5").wantBody("plain")
	})
}
