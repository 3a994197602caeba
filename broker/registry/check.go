package registry

import (
	"errors"
	"fmt"
	"slices"

	"github.com/picokafka/picokafka/broker/state"
	"github.com/picokafka/picokafka/schemas"
)

// ErrViolation is the class of every refusal of a record by its schema.
var ErrViolation = errors.New("schema violation")

// Binding checks and encodes the records of one request with one subject. It is not safe for concurrent use.
type Binding struct {
	*compiler
	subject      state.Subject
	latest       state.Version
	current      parts // Of latest.
	fault        error // Why no record can pass.
	keys, values side
}

// side is the key or the value of a record.
type side struct {
	name string
	id   func(state.Version) int32
	part func(parts) *schemas.Schema
	// framed has the schemas of the ids that have been met.
	framed map[int32]*schemas.Schema
}

func keyID(v state.Version) int32 { return v.KeyID }

func valueID(v state.Version) int32 {
	if v.IsEnvelope() {
		return v.ValueID
	}
	return v.ID
}

// Bind returns a binding to a subject, which refuses every record if there is no such subject.
func (r *Registry) Bind(view *state.Registry, subject string) *Binding {
	b := &Binding{
		compiler: r.compiler(view), subject: view.Subject(subject),
		keys:   side{name: "key", id: keyID, part: func(p parts) *schemas.Schema { return p.key }},
		values: side{name: "value", id: valueID, part: func(p parts) *schemas.Schema { return p.value }},
	}
	var err error
	if b.latest, err = b.subject.Version(state.Latest, false); err == nil {
		b.current, err = b.partsOf(b.latest)
	}
	if err != nil {
		b.fault = fmt.Errorf("%w: the stream's schema cannot be used: %s", ErrViolation, err.Error())
	}
	return b
}

// Check judges a record. A framed key or value may be of any version that is not
// deleted, and any other must fit the latest.
func (b *Binding) Check(key, value []byte, mayBeTombstone bool) error {
	if b.fault != nil {
		return b.fault
	}
	if err := b.check(&b.keys, key); err != nil || value == nil && mayBeTombstone {
		return err
	}
	return b.check(&b.values, value)
}

// IsFramed reports whether value is a sound framed record of one of the subject's versions.
func (b *Binding) IsFramed(value []byte) bool {
	s := b.framing(&b.values, value)
	return s != nil && s.CheckFramed(value) == nil
}

func (b *Binding) check(of *side, data []byte) error {
	latest := of.part(b.current)
	if latest == nil {
		return nil
	}
	if data == nil {
		return b.violation(of, errors.New("it is null"))
	}
	var framedErr error
	if s := b.framing(of, data); s != nil {
		if framedErr = s.CheckFramed(data); framedErr == nil {
			return nil
		}
	}
	// A bare Avro datum can begin as a frame does.
	err := latest.Check(data)
	if err == nil {
		return nil
	}
	if id, framed := schemas.FrameID(data); framedErr != nil {
		err = framedErr
	} else if framed {
		err = fmt.Errorf("schema id %d is not one of its versions, and read without a frame: %w", id, err)
	}
	return b.violation(of, err)
}

func (b *Binding) violation(of *side, err error) error {
	return fmt.Errorf("%w: the %s does not fit %q: %w", ErrViolation, of.name, b.subject.Name, err)
}

// framing returns the schema that data's frame names, if that is one of the subject's.
func (b *Binding) framing(of *side, data []byte) *schemas.Schema {
	id, framed := schemas.FrameID(data)
	if !framed || id == 0 {
		return nil
	}
	if s := of.framed[id]; s != nil {
		return s
	}
	for _, v := range slices.Backward(b.subject.Versions) {
		if v.Deleted || of.id(v) != id {
			continue
		}
		p, err := b.partsOf(v)
		if err != nil {
			return nil
		}
		if of.framed == nil {
			of.framed = map[int32]*schemas.Schema{}
		}
		of.framed[id] = of.part(p)
		return of.part(p)
	}
	return nil
}
