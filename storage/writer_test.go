package storage

import (
	"testing"

	"github.com/picokafka/picokafka/storage/batch"
)

type wakeFunc func()

func (f wakeFunc) wake() { f() }

func TestReadersAreWokenBeforeTheWriterIsAnswered(t *testing.T) {
	s := &stream{id: 1}
	f := &frame{
		entries: []entry{{stream: s, batch: batch.Build(nil, 1, make([]batch.Record, 1))}},
		outcome: &outcome{done: make(chan struct{})},
	}
	e := &Engine{journal: &journal{unacked: []*frame{f}, taken: 1}}
	woken := false
	e.watchers.link(&watchLink{stream: s.id, sleeper: wakeFunc(func() {
		woken = true
		if end := s.end.Load(); end != 1 {
			t.Errorf("the reader was woken with the stream's end at %d", end)
		}
		select {
		case <-f.outcome.done:
			t.Error("the writer was answered first")
		default:
		}
	})})
	if e.acknowledge([]*frame{f}); !woken {
		t.Fatal("the reader was not woken")
	}
}
