package streams

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/picokafka/picokafka/cmd/picokafka/internal/report"
)

const (
	retryNoteInterval = 5 * time.Second
	eraseLine         = "\r\x1b[K"
)

// notes is standard error. On a terminal its last line may be a status, which the next note or status replaces.
type notes struct {
	out        io.Writer
	onTerminal bool

	mu        sync.Mutex
	hasStatus bool
	lastRetry time.Time
}

func newNotes(out io.Writer) *notes { return &notes{out: out, onTerminal: report.IsTerminal(out)} }

func (n *notes) printf(format string, args ...any) {
	n.write(report.Printable(fmt.Sprintf(format, args...))+"\n", false)
}

func (n *notes) status(line string) { n.write(line, true) }

func (n *notes) clear() { n.write("", false) }

func (n *notes) write(text string, isStatus bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.hasStatus {
		text = eraseLine + text
	}
	n.hasStatus = isStatus
	fmt.Fprint(n.out, text)
}

// retrying tells of a failure now and then. Only the goroutine that makes requests calls it.
func (n *notes) retrying(cause error) {
	if time.Since(n.lastRetry) >= retryNoteInterval {
		n.lastRetry = time.Now()
		n.printf("retrying: %v", cause)
	}
}
