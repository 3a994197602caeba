package kprotocol

import (
	"container/list"
	"errors"
	"sync"
	"time"
)

var (
	errLobbyFull  = errors.New("too many connections are logging in")
	errCrowdedOut = errors.New("too many connections are logging in, and this one is the slowest")
)

// lobby bounds the connections that have yet to log in. A newcomer takes the
// place of a slow one, or silent connections could keep every client out.
type lobby struct {
	size int

	mu     sync.Mutex
	guests list.List // The oldest first.
}

type guest struct {
	since time.Time
	evict func()
}

// enter takes a place until leave is called, or until the lobby calls evict.
func (l *lobby) enter(evict func()) (leave func(), err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	if l.guests.Len() >= l.size {
		oldest := l.guests.Front()
		if now.Sub(oldest.Value.(guest).since) < loginGrace {
			return nil, errLobbyFull
		}
		go l.guests.Remove(oldest).(guest).evict()
	}
	place := l.guests.PushBack(guest{now, evict})
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.guests.Remove(place)
	}, nil
}
