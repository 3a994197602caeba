package httpview

import (
	"fmt"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/picokafka/picokafka/httpview/internal/pico"
	"github.com/picokafka/picokafka/storage/batch"
	"github.com/picokafka/picokafka/storage/buffer"
)

func TestReadersAtOnePositionShareAPage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		buffers := buffer.NewPool(0)
		all, pages, reads := newFeeds(newBudget(int64(buffer.SizeFor(1)), buffers)), newBudget(1<<20, buffers), 0
		read := func() (*page, error) {
			reads++
			p := &page{memory: must(pages.reserve(t.Context(), 1000, 0)), next: 1}
			p.Page = pico.NewPage(p.memory.B)
			p.Add(batch.Record{Value: []byte("hi")})
			return p, nil
		}
		expect := func(what string, holds bool) {
			t.Helper()
			if !holds {
				t.Fatalf("%s: not so, after %d reads and with %d bytes held", what, reads, buffers.InUse())
			}
		}
		key := feedKey{format: picoEvents{}}
		f := all.join(key)
		expect("a lone reader reads for itself", f.take(0, read) == nil && reads == 0)

		all.join(key)
		first, second := f.take(0, read), f.take(0, read)
		expect("two share one read", first == second && reads == 1)
		expect("the event is whole", string(first.event.B) == "event: data\nid: 1\ndata:[{\"seq\":0,\"timestamp\":0,\"body\":\"hi\"}]\n\n")
		f.giveBack(first)
		expect("without memory nothing is shared", f.take(1, read) == nil)
		f.giveBack(second)
		expect("a page goes once all have sent it", buffers.InUse() == 0)

		f.giveBack(f.take(2, read))
		expect("a page waits for the other reader", buffers.InUse() > 0)
		time.Sleep(sharedPageLife + time.Millisecond)
		expect("but not for ever", buffers.InUse() == 0)

		f.giveBack(f.take(3, read))
		f.leave()
		f.leave()
		expect("a feed goes with its last reader", buffers.InUse() == 0 && len(all.byKey) == 0)
	})
}

func TestReadersThatFallBehindGetEverySharedPageAndTheClose(t *testing.T) {
	inFakeTime(t, setup{}, func(_ *testing.T, n *node) {
		const appends = 5
		n.fill("/a")
		prompt, late := n.listen("/a?live=sse"), n.listen("/a?live=sse")
		expect := func(events eventReader, seq int) {
			events.want("data", seq+1, fmt.Sprintf(`[{"seq":%d,"body":"%[1]d"}]`, seq))
			events.wantControl(seq+1, true)
		}
		prompt.wantControl(0, true)
		late.wantControl(0, true)
		for seq := range appends { // The late reader is stuck on the first, since its pipe has no buffer.
			n.do("POST /a", strconv.Itoa(seq)).want(200)
			expect(prompt, seq)
			synctest.Wait()
		}
		// One that comes now must not take a page that was the last a moment ago.
		n.listen("/a?live=sse&seq=3").want("data", appends, `[{"seq":3,"body":"3"},{"seq":4,"body":"4"}]`)
		n.do("POST /a", "", closing).want(200)
		for seq := range appends {
			expect(late, seq)
		}
		late.want("control", appends, `{"next_seq":5,"up_to_date":true,"closed":true}`)
		late.wantEnd()
	})
}
