package access

import (
	"cmp"
	"slices"
	"strings"
)

// Matcher is one name, or all that start with some text.
type Matcher struct {
	Text   string
	Prefix bool
}

// Match compares bytes, and knows nothing of segments: the prefix /a matches /ab.
func (m Matcher) Match(name string) bool {
	return name == m.Text || m.Prefix && strings.HasPrefix(name, m.Text)
}

func (m Matcher) covers(other Matcher) bool {
	return m.Match(other.Text) && (m.Prefix || !other.Prefix)
}

// Matchers matches what any of them does, and so nothing if it is empty.
type Matchers []Matcher

var everything = Matcher{Prefix: true}

// Match reports whether any of them matches name.
func (ms Matchers) Match(name string) bool { return ms.covers(Matcher{Text: name}) }

func (ms Matchers) covers(other Matcher) bool {
	return slices.ContainsFunc(ms, func(m Matcher) bool { return m.covers(other) })
}

func (ms Matchers) within(wider Matchers) bool {
	return !slices.ContainsFunc(ms, func(m Matcher) bool { return !wider.covers(m) })
}

// matchKafkaName reports whether a stream that they match could have name derived from its path.
func (ms Matchers) matchKafkaName(name string) bool {
	return slices.ContainsFunc(ms, func(m Matcher) bool {
		text, isPath := strings.CutPrefix(m.Text, "/")
		return m == everything || isPath && Matcher{strings.ReplaceAll(text, "/", "."), m.Prefix}.Match(name)
	})
}

// under returns matchers for the names that match and start with prefix, in order and with no overlap.
func (ms Matchers) under(prefix string) Matchers {
	asked := Matcher{prefix, true}
	if ms.covers(asked) {
		return Matchers{asked}
	}
	var found Matchers
	for _, m := range ms {
		if asked.covers(m) && !found.covers(m) {
			found = append(slices.DeleteFunc(found, m.covers), m)
		}
	}
	slices.SortFunc(found, func(a, b Matcher) int { return cmp.Compare(a.Text, b.Text) })
	return found
}
