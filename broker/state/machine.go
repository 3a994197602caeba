package state

import (
	"sync/atomic"

	"github.com/picokafka/picokafka/broker/topicconfig"
	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/codec"
)

// Machine is the metalog.Machine that builds the state. View and Changed may be
// called from any goroutine, and the rest from one.
type Machine struct {
	working   *View
	published atomic.Pointer[View]
	changed   atomic.Pointer[chan struct{}]
	configs   map[string]*topicconfig.Config
}

// NewMachine returns the state of an empty log.
func NewMachine() *Machine {
	m := &Machine{working: newView(), configs: map[string]*topicconfig.Config{}}
	m.Publish()
	return m
}

// View returns the state last published.
func (m *Machine) View() *View { return m.published.Load() }

// Changed returns a channel that is closed once a newer state is published.
func (m *Machine) Changed() <-chan struct{} { return *m.changed.Load() }

// Publish implements metalog.Machine.
func (m *Machine) Publish() {
	m.published.Store(m.working.clone())
	if waited := m.changed.Swap(new(make(chan struct{}))); waited != nil {
		close(*waited)
	}
}

// Apply implements metalog.Machine.
func (m *Machine) Apply(command []byte) error {
	d := codec.NewDecoder(command)
	from, cmd := catalog.DecodeOrigin(d), m.decodeCommand(d)
	if err := d.Finish(); err != nil {
		return err
	}
	// The catalog makes this check itself, as one of its commands starts a session.
	if _, isStorage := cmd.(Storage); !isStorage {
		if err := m.working.Catalog.CheckLive(from.Session); err != nil {
			return err
		}
	}
	return cmd.apply(m.working, from)
}
