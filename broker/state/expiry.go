package state

import (
	"bytes"
	"fmt"
	"iter"

	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/codec"
)

// ExpiryKind says what ends a topic's life.
type ExpiryKind byte

const (
	// NoExpiry keeps the topic until it is deleted.
	NoExpiry ExpiryKind = iota
	// ExpiresIdle deletes it once nobody has read or written it for some time.
	ExpiresIdle
	// ExpiresAt deletes it at a set time.
	ExpiresAt
)

// leasesPerTTL is how often at most an idle topic's deadline moves in one TTL.
const leasesPerTTL = 10

// Expiry is when a whole topic is deleted.
type Expiry struct {
	Kind ExpiryKind
	Ms   int64 // The idle time, or the Unix time.
}

// deadlineFrom is the deadline of a topic that is used at now. It has some
// slack, so that the uses that follow need no command.
func (x Expiry) deadlineFrom(now int64) int64 {
	if x.Kind == ExpiresIdle {
		return now + x.Ms + x.Ms/leasesPerTTL
	}
	return x.Ms
}

// life is apart from its Topic, since most have none.
type life struct {
	Expiry
	deadline int64
}

// Expiry is what the topic was created with.
func (t *Topic) Expiry() Expiry {
	if t.life == nil {
		return Expiry{}
	}
	return t.life.Expiry
}

// Deadline is when the topic expires unless it is renewed, if it ever does.
func (t *Topic) Deadline() (ms int64, ok bool) {
	if t.life == nil {
		return 0, false
	}
	return t.life.deadline, true
}

// NeedsRenewal reports whether a use at now puts off the topic's deadline.
func (t *Topic) NeedsRenewal(now int64) bool {
	return t.life != nil && t.life.Kind == ExpiresIdle && now+t.life.Ms > t.life.deadline
}

func byDeadline(a, b *Topic) bool {
	if a.life.deadline != b.life.deadline {
		return a.life.deadline < b.life.deadline
	}
	return bytes.Compare(a.ID[:], b.ID[:]) < 0
}

// Mortal yields the topics that have a deadline, earliest first.
func (v *View) Mortal() iter.Seq[*Topic] { return v.mortal.Scan }

// renew returns the topic as it is after a use.
func (v *View) renew(found *Topic, used int64) *Topic {
	if !found.NeedsRenewal(used) {
		return found
	}
	t := *found
	t.life = &life{found.life.Expiry, found.life.deadlineFrom(used)}
	v.replace(found, &t)
	return &t
}

// Renew records that topics were in use when it was proposed. It passes over deleted ones.
type Renew struct{ IDs [][16]byte }

func (r Renew) apply(v *View, from catalog.Origin) error {
	for _, id := range r.IDs {
		if t := v.TopicByID(id); t != nil {
			v.renew(t, from.Time)
		}
	}
	return nil
}

// Expire deletes a topic whose deadline had passed when it was proposed. It
// renews one instead that has been appended to within its idle time, which is
// so if a node was lost with the renewal.
type Expire struct{ ID [16]byte }

func (x Expire) apply(v *View, from catalog.Origin) error {
	t := v.TopicByID(x.ID)
	if t == nil || t.life == nil {
		return nil
	}
	appended := int64(0)
	for _, id := range t.streams {
		stream, _ := v.Catalog.Stream(id)
		if node, _ := v.Catalog.Node(stream.Owner); !node.Open && !v.Catalog.IsStopped(stream.Owner) {
			return fmt.Errorf("the WAL of node %d may hold newer records of %q: %w", stream.Owner, t.Path, catalog.ErrStale)
		}
		appended = max(appended, stream.Stamp)
	}
	if t = v.renew(t, appended); t.life.deadline <= from.Time {
		v.delete(t, from.Time)
	}
	return nil
}

func (r Renew) encode(e *codec.Encoder) {
	e.Byte(kindRenew)
	e.Count(len(r.IDs))
	for _, id := range r.IDs {
		e.Raw(id[:])
	}
}

func decodeRenew(d *codec.Decoder) Renew {
	r := Renew{IDs: make([][16]byte, d.Count())}
	for i := range r.IDs {
		r.IDs[i] = decodeID(d)
	}
	return r
}

func (x Expire) encode(e *codec.Encoder) {
	e.Byte(kindExpire)
	e.Raw(x.ID[:])
}

func (x Expiry) encode(e *codec.Encoder) {
	e.Byte(byte(x.Kind))
	e.Int(x.Ms)
}

func decodeExpiry(d *codec.Decoder) Expiry {
	return Expiry{Kind: ExpiryKind(d.Kind("kind of expiry", byte(ExpiresAt))), Ms: d.Int()}
}

func (l *life) encode(e *codec.Encoder) {
	if e.Bool(l != nil); l != nil {
		l.Expiry.encode(e)
		e.Int(l.deadline)
	}
}

func decodeLife(d *codec.Decoder) *life {
	if !d.Bool() {
		return nil
	}
	return &life{decodeExpiry(d), d.Int()}
}
