package metrics

import (
	"maps"
	"sync"
	"sync/atomic"
)

// maxRows is far more than all routes, methods and statuses make. It holds even if a caller's keys do not.
const maxRows = 4096

// table is series by their labels. It is copied for each new row, so finding one takes no lock.
type table[Key comparable, Row any] struct {
	rows     atomic.Pointer[map[Key]*Row]
	adding   sync.Mutex
	overflow Row // Never shown.
}

// all returns a map that must not be changed.
func (t *table[Key, Row]) all() map[Key]*Row {
	if rows := t.rows.Load(); rows != nil {
		return *rows
	}
	return nil
}

func (t *table[Key, Row]) at(key Key) *Row {
	if row := t.all()[key]; row != nil {
		return row
	}
	t.adding.Lock()
	defer t.adding.Unlock()
	rows := t.all()
	switch {
	case rows[key] != nil:
		return rows[key]
	case len(rows) == maxRows:
		return &t.overflow
	}
	grown := map[Key]*Row{key: new(Row)}
	maps.Copy(grown, rows)
	t.rows.Store(&grown)
	return grown[key]
}
