package access

import (
	"fmt"
	"strings"
)

// matchSubject takes a subject as it is, as a path, and as the Kafka name of a
// stream, with or without the suffix that Confluent's serializers add.
func (ms Matchers) matchSubject(subject string) bool {
	topic, isValue := strings.CutSuffix(subject, "-value")
	if !isValue {
		topic = strings.TrimSuffix(subject, "-key")
	}
	return ms.Match(subject) || ms.Match("/"+subject) || ms.matchKafkaName(subject) || ms.matchKafkaName(topic)
}

// SeesSubject reports whether p may read a subject's schemas.
func (p *Principal) SeesSubject(subject string) bool {
	return p == nil || p.hasAny(streamOps) && p.scope().Streams.matchSubject(subject) || p.inspects()
}

// CheckSeesSubject is SeesSubject with a refusal.
func (p *Principal) CheckSeesSubject(subject string) error {
	if p.SeesSubject(subject) {
		return nil
	}
	return fmt.Errorf("%w: the token has no right on the subject %.300q", ErrStreamDenied, subject)
}

// CheckSubject needs op on a subject. The empty one stands for the registry's
// defaults, which concern every subject.
func (p *Principal) CheckSubject(op Ops, subject string) error {
	switch {
	case p == nil:
		return nil
	case subject == "" && p.hasAny(op) && p.scope().Streams.covers(Matcher{"/", true}):
		return nil
	case subject == "":
		return fmt.Errorf("%w: the token lacks %s on all streams", ErrStreamDenied, op)
	case p.hasAny(op) && p.scope().Streams.matchSubject(subject):
		return nil
	}
	return fmt.Errorf("%w: the token lacks %s on the subject %.300q", ErrStreamDenied, op, subject)
}
