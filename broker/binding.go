package broker

import (
	"context"
	"errors"
	"fmt"

	"github.com/picokafka/picokafka/broker/registry"
	"github.com/picokafka/picokafka/broker/state"
	"github.com/picokafka/picokafka/broker/topicconfig"
	"github.com/picokafka/picokafka/schemas"
	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/batch"
	"github.com/picokafka/picokafka/storage/catalog"
)

// Registry returns the schema registry.
func (b *Broker) Registry() *registry.Registry { return b.registry }

func (m *metadata) Registry() *state.Registry { return m.view().Registry() }

func (m *metadata) EditSubject(ctx context.Context, cmd state.EditSubject) error {
	return m.propose(ctx, cmd)
}

func (b *Broker) runSchemaImports(ctx context.Context) { b.registry.RunImports(ctx, b.Maintains) }

// checkBinding refuses a config that names a new subject, if there is no such subject.
func (b *Broker) checkBinding(ctx context.Context, before, after *topicconfig.Config) error {
	subject := after.Binding().Subject
	if subject == "" || subject == before.Binding().Subject {
		return nil
	}
	_, err := b.registry.File(ctx, subject)
	if errors.Is(err, state.ErrNoSubject) || errors.Is(err, schemas.ErrInvalidSchema) {
		return fmt.Errorf("%w: it cannot be bound to the schema: %s", topicconfig.ErrInvalid, err.Error())
	}
	return err
}

// awaitOwners returns once the topic's other owners have applied all that this node has. They accept a record
// without asking the database, so until then they would check it against the binding before.
func (b *Broker) awaitOwners(ctx context.Context, id [16]byte) error {
	index, view := b.meta.log.AppliedIndex(), b.meta.view()
	t := view.TopicByID(id)
	if t == nil {
		return nil
	}
	hasApplied := map[int32]bool{b.NodeID(): true}
	for _, streamID := range t.Streams() {
		stream, _ := view.Catalog.Stream(streamID)
		if hasApplied[stream.Owner] {
			continue
		}
		owner, _ := view.Catalog.Node(stream.Owner)
		if err := b.meta.pulse.AwaitApplied(ctx, catalog.SessionID{Node: stream.Owner, Epoch: owner.Epoch}, index); err != nil {
			return fmt.Errorf("%w: the binding is stored, but node %d is not known to have it: %s", storage.ErrUnknownOutcome, stream.Owner, err.Error())
		}
		hasApplied[stream.Owner] = true
	}
	return nil
}

// withBinding calls work with t's binding and subject as this node knows them. If work finds a violation
// it catches up and calls it again, since a client may just have changed either on another node.
func (b *Broker) withBinding(ctx context.Context, t *Topic, work func(*Topic, *registry.Binding) error) error {
	attempt := func(t *Topic, view *state.Registry) error {
		if subject := t.Config.Binding().Subject; subject != "" {
			return work(t, b.registry.Bind(view, subject))
		}
		return work(t, nil)
	}
	known := b.meta.Registry()
	err := attempt(t, known)
	if !errors.Is(err, registry.ErrViolation) {
		return err
	}
	if err := b.catchUpForRequest(ctx); err != nil {
		return err
	}
	view := b.meta.view()
	current := view.TopicByID(t.ID)
	if current == nil { // It is being created.
		current = t
	}
	if view.Registry() == known && current.Config == t.Config {
		return err
	}
	return attempt(current, view.Registry())
}

// check is batch.Validate with the topic's binding added to the rules. Every client's batch passes here.
func (p Partition) check(ctx context.Context, raw []byte, rules batch.Rules) (batch.Batch, error) {
	if p.topic.Config.Binding().Subject == "" {
		return batch.Validate(raw, rules)
	}
	var checked batch.Batch
	err := p.broker.withBinding(ctx, p.topic, func(t *Topic, binding *registry.Binding) (err error) {
		checked, err = batch.Validate(raw, bindRules(rules, t, binding))
		return err
	})
	return checked, err
}

func bindRules(rules batch.Rules, t *Topic, binding *registry.Binding) batch.Rules {
	if binding == nil {
		return rules
	}
	config, mustBeJSON := t.Config, isJSON(t)
	if !config.Binding().Validate && !mustBeJSON {
		return rules
	}
	rules.CheckRecord = func(key, value []byte) error {
		if config.Binding().Validate {
			if err := binding.Check(key, value, config.Compacted()); err != nil {
				return err
			}
		}
		// Reads of a JSON stream decode its framed records, so those count as JSON.
		if !mustBeJSON || value == nil || binding.IsFramed(value) {
			return nil
		}
		if err := schemas.CheckJSON(value); err != nil {
			return fmt.Errorf("%w: the value is neither JSON nor a framed record of %q: %w", registry.ErrViolation, config.Binding().Subject, err)
		}
		return nil
	}
	return rules
}

// Transcode returns the records of an HTTP request as t stores them: if it is bound to Avro or Protobuf, with
// their JSON in that format. declared says that the request calls them JSON.
func (b *Broker) Transcode(ctx context.Context, t *Topic, records []batch.Record, declared bool) ([]batch.Record, error) {
	if t.Config.Binding().Subject == "" {
		return records, nil
	}
	encoded := records
	err := b.withBinding(ctx, t, func(t *Topic, binding *registry.Binding) (err error) {
		if encoded = records; binding != nil {
			encoded, err = binding.FromJSON(records, declared || isJSON(t))
		}
		return err
	})
	return encoded, err
}
