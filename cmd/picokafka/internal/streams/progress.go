package streams

import (
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/picokafka/picokafka/cmd/picokafka/internal/client"
	"github.com/picokafka/picokafka/cmd/picokafka/internal/report"
)

const (
	redrawInterval = 200 * time.Millisecond
	// hintAfter is how long a file goes line by line before the person is told of --batch.
	hintAfter = 3 * time.Second
)

// progress is append's input, and its account of how far it is: a line for
// each request, or on a terminal one line that it keeps up to date.
type progress struct {
	notes      *notes
	input      io.Reader
	inputBytes int64 // 0 if it is not known.
	live, hint bool
	began      time.Time

	read, records atomic.Int64
	span          client.Ack // From the first request to the last.
}

func newProgress(notes *notes, input io.Reader, batch int) *progress {
	// A line that redraws itself would erase what a person is typing.
	p := &progress{notes: notes, input: input, live: notes.onTerminal && !report.IsTerminal(input), began: time.Now()}
	if file, ok := input.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			p.inputBytes, p.hint = info.Size(), batch == 1
		}
	}
	return p
}

func (p *progress) Read(buffer []byte) (int, error) {
	n, err := p.input.Read(buffer)
	p.read.Add(int64(n))
	return n, err
}

func (p *progress) stored(records int, ack client.Ack) {
	if p.records.Add(int64(records)) == int64(records) {
		p.span.Start = ack.Start
	}
	p.span.Next = ack.Next
	if !p.live {
		p.notes.printf("%s", span(ack.Start, ack.Next))
	}
}

// show redraws the line until stop is called, which leaves a summary.
func (p *progress) show() (stop func()) {
	if !p.live {
		return func() {}
	}
	stopped := make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		for {
			select {
			case <-stopped:
				return
			case <-time.After(redrawInterval):
				p.draw()
			}
		}
	})
	return func() {
		close(stopped)
		drawing.Wait()
		p.notes.printf("records=%d %s", p.records.Load(), span(p.span.Start, p.span.Next))
	}
}

func (p *progress) draw() {
	elapsed, records, read := time.Since(p.began), p.records.Load(), p.read.Load()
	if p.hint && elapsed > hintAfter {
		p.hint = false
		p.notes.printf("each line is a request of its own: --batch 1000 is much faster")
	}
	line := fmt.Sprintf("%s records stored, %s/s, %s read",
		humanize.Comma(records), humanize.Comma(int64(float64(records)/elapsed.Seconds())), humanize.IBytes(uint64(read)))
	if p.inputBytes > 0 {
		line += fmt.Sprintf(" (%d%%)", min(100, 100*read/p.inputBytes))
	}
	p.notes.status(line)
}
