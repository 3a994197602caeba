package metalogtest

import (
	"context"
	"sync"
	"time"

	"github.com/picokafka/picokafka/storage/metalog"
)

// Hub lets several nodes in one process share a database, as they would Postgres.
type Hub struct {
	db metalog.DB

	mu    sync.Mutex
	beats map[[2]int64]metalog.Heartbeat
	links map[*Link]func() // Those that listen.
}

// NewHub shares db.
func NewHub(db metalog.DB) *Hub {
	return &Hub{db: db, beats: map[[2]int64]metalog.Heartbeat{}, links: map[*Link]func(){}}
}

// Link is one node's metalog.SharedDB. Its Plan also governs Beat, and each
// notification under the name "Notify".
type Link struct {
	*Faulty
	hub *Hub
}

// Connect returns a new link.
func (h *Hub) Connect() *Link { return &Link{Faulty: NewFaulty(notifying{h.db, h}), hub: h} }

type notifying struct {
	metalog.DB
	hub *Hub
}

func (n notifying) Append(ctx context.Context, id metalog.ID, data []byte) error {
	err := n.DB.Append(ctx, id, data)
	n.hub.mu.Lock()
	defer n.hub.mu.Unlock()
	for _, changed := range n.hub.links {
		changed()
	}
	return err
}

// Listen implements metalog.SharedDB.
func (l *Link) Listen(ctx context.Context, changed func()) error {
	notified := make(chan struct{}, 1)
	l.hub.mu.Lock()
	l.hub.links[l] = func() {
		select {
		case notified <- struct{}{}:
		default:
		}
	}
	l.hub.mu.Unlock()
	for {
		if l.pick("Notify") == None {
			changed()
		}
		select {
		case <-notified:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Beat implements metalog.SharedDB.
func (l *Link) Beat(ctx context.Context, own metalog.Heartbeat) (others []metalog.Heartbeat, now time.Time, err error) {
	if err := l.read(ctx, "Beat"); err != nil {
		return nil, now, err
	}
	l.hub.mu.Lock()
	defer l.hub.mu.Unlock()
	key := [2]int64{int64(own.Node), own.Epoch}
	delete(l.hub.beats, key)
	for _, beat := range l.hub.beats {
		others = append(others, beat)
	}
	l.hub.beats[key] = own
	return others, time.Now(), nil
}
