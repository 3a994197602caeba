package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/picokafka/picokafka/compat/chaos/internal/history"
)

// maxComplaints bounds those that are kept: one cause can make a client complain of every request.
const maxComplaints = 100

// recorder builds a history for many goroutines. It also writes a timeline, to be read beside the nodes' logs.
type recorder struct {
	timeline *os.File

	mu      sync.Mutex
	history history.History
}

func newRecorder(dir string) (*recorder, error) {
	timeline, err := os.Create(filepath.Join(dir, "timeline.log"))
	return &recorder{timeline: timeline}, err
}

// finish returns the history as it is now.
func (r *recorder) finish() *history.History {
	r.timeline.Close()
	r.mu.Lock()
	defer r.mu.Unlock()
	h := r.history
	h.Writes = slices.Clone(h.Writes) // A closed client may yet report an answer.
	return &h
}

func (r *recorder) update(change func(*history.History)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.history)
}

func (r *recorder) note(format string, args ...any) {
	fmt.Fprintf(r.timeline, "time=%s %s\n", time.Now().Format("2006-01-02T15:04:05.000Z07:00"), fmt.Sprintf(format, args...))
}

func (r *recorder) complain(kind history.Kind, format string, args ...any) {
	anomaly := history.Anomaly{Kind: kind, Detail: fmt.Sprintf(format, args...)}
	r.update(func(h *history.History) {
		if len(h.Complaints) < maxComplaints {
			h.Complaints = append(h.Complaints, anomaly)
			r.note("%s", anomaly)
		}
	})
}

func (r *recorder) addFaults(faults []fault) {
	r.update(func(h *history.History) {
		for _, f := range faults {
			h.Faults = append(h.Faults, f.String())
		}
	})
}

// send must come before the write is sent.
func (r *recorder) send(w history.Write) history.WriteID {
	r.update(func(h *history.History) {
		w.ID, w.Sent, w.Outcome, w.Offset = history.WriteID(len(h.Writes)+1), time.Now(), history.Unknown, history.NoOffset
		h.Writes = append(h.Writes, w)
	})
	return w.ID
}

func (r *recorder) answer(id history.WriteID, outcome history.Outcome, offset int64) {
	r.update(func(h *history.History) {
		w := &h.Writes[id-1]
		w.Answered, w.Outcome, w.Offset = time.Now(), outcome, offset
	})
}

// begin adds a transaction that has not asked to commit.
func (r *recorder) begin() (id history.TransactionID) {
	r.update(func(h *history.History) {
		id = history.TransactionID(len(h.Transactions) + 1)
		h.Transactions = append(h.Transactions, history.Transaction{ID: id, Outcome: history.Refused})
	})
	return id
}

func (r *recorder) amend(t history.Transaction) {
	r.update(func(h *history.History) { h.Transactions[t.ID-1] = t })
}

// readerID is the index of a history.Reader.
type readerID int

func (r *recorder) addReader(reader history.Reader) (id readerID) {
	r.update(func(h *history.History) { id, h.Readers = readerID(len(h.Readers)), append(h.Readers, reader) })
	return id
}

// read returns when the record was sent or, if it is a copy, when its original was.
func (r *recorder) read(reader readerID, read history.Read) (sent time.Time) {
	r.update(func(h *history.History) {
		h.Readers[reader].Reads = append(h.Readers[reader].Reads, read)
		for id := read.Write; id > 0 && int(id) <= len(h.Writes); id = h.Writes[id-1].CopyOf {
			sent = h.Writes[id-1].Sent
		}
	})
	return sent
}

// valueOf returns a write's bytes. They vary in length, and any part of them depends on the id.
func valueOf(id history.WriteID) string { return strings.Repeat(fmt.Sprint(id, " "), 1+int(id%23)) }

// writeIn returns 0 unless value is exactly that of a write.
func writeIn(value string) history.WriteID {
	number, _, _ := strings.Cut(value, " ")
	if id, err := strconv.Atoi(number); err == nil && id > 0 && valueOf(history.WriteID(id)) == value {
		return history.WriteID(id)
	}
	return 0
}
