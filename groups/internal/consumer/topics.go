package consumer

import (
	"context"
	"fmt"
	"iter"
	"regexp"
	"regexp/syntax"
)

// Topic is a topic as a group needs to know it.
type Topic struct {
	ID         [16]byte
	Name       string
	Path       string // by which a token is judged; "" for the groups' own topic
	Partitions int32
	// Serial is higher for a topic that was created later.
	Serial uint64
}

// Topics is the cluster's topics at one moment. A group is never shown an
// earlier moment after a later one.
type Topics interface {
	ByName(name string) (Topic, bool)
	ByID(id [16]byte) (Topic, bool)
	// Since yields the topics from this serial on, oldest first.
	Since(serial uint64) iter.Seq[Topic]
	// Renames rises whenever a topic's name changes.
	Renames() uint64
}

// Pattern is a regular expression with the topics that it matches. It sees each
// topic once, and again after any is renamed, so keeping up mostly costs only as
// much as there are new ones. It belongs to one group.
type Pattern struct {
	whole   *regexp.Regexp
	sight   Sight
	steps   int
	matched [][16]byte // may hold deleted topics
	next    uint64     // the first serial that it has not seen
	renames uint64     // of the topics, when it began to see them
	// ahead has matches from next on that were known before a restart or a rename.
	ahead [][16]byte
	users int
}

// Compile tries an RE2 expression on the whole name of every topic in sight. That
// can take long, so it is apart from the calls on a Group.
func Compile(ctx context.Context, selector Selector, topics Topics) (*Pattern, error) {
	p, err := parsePattern(selector, topics)
	if err != nil {
		return nil, err
	}
	if p.scan(topics, func() bool { return ctx.Err() != nil }) {
		return nil, ctx.Err()
	}
	return p, nil
}

// Recompile is Compile for a stored group with these members. Once overdue, it
// leaves the remaining topics to heartbeats, except for those in the members'
// targets, which the group must not lose meanwhile.
func Recompile(selector Selector, topics Topics, members []Member, overdue func() bool) (*Pattern, error) {
	p, err := parsePattern(selector, topics)
	if err != nil || !p.scan(topics, overdue) {
		return p, err
	}
	tried := map[[16]byte]bool{}
	for i := range members {
		for _, target := range members[i].Target {
			if tried[target.TopicID] {
				continue
			}
			tried[target.TopicID] = true
			if topic, ok := topics.ByID(target.TopicID); ok && topic.Serial >= p.next && p.selects(topic) {
				p.ahead = append(p.ahead, topic.ID)
			}
		}
	}
	return p, nil
}

func parsePattern(selector Selector, topics Topics) (*Pattern, error) {
	expression := selector.Expression
	if len(expression) > MaxPatternBytes {
		return nil, fmt.Errorf("%w: it has %d bytes, limit %d", ErrInvalidPattern, len(expression), MaxPatternBytes)
	}
	parsed, err := syntax.Parse(expression, syntax.Perl)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalidPattern, err)
	}
	steps := countSteps(parsed)
	if steps > maxPatternSteps {
		return nil, fmt.Errorf("%w: it repeats to more than %d steps", ErrInvalidPattern, maxPatternSteps)
	}
	// Printed again, the expression cannot reach out of the brackets.
	whole, err := regexp.Compile(`^(?:` + parsed.String() + `)$`)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalidPattern, err)
	}
	return &Pattern{whole: whole, sight: selector.Sight, steps: steps, renames: topics.Renames()}, nil
}

func (p *Pattern) selects(topic Topic) bool {
	return p.sight.sees(topic) && p.whole.MatchString(topic.Name)
}

// countSteps estimates the size of the compiled expression without building it.
func countSteps(re *syntax.Regexp) int {
	steps := 1
	if re.Op == syntax.OpLiteral {
		steps = len(re.Rune)
	}
	for _, sub := range re.Sub {
		steps += countSteps(sub)
	}
	if re.Op == syntax.OpRepeat {
		steps *= max(re.Min, re.Max, 1)
	}
	return min(steps, maxPatternSteps+1)
}

// scan tries the topics that the pattern has not seen, and reports whether
// overdue cut that short. It starts over for a rename only from the end, so that
// frequent renames do not keep it from new topics.
func (p *Pattern) scan(topics Topics, overdue func() bool) (cutShort bool) {
	if cutShort = p.advance(topics, overdue); cutShort || p.renames == topics.Renames() {
		return cutShort
	}
	p.renames, p.next, p.matched, p.ahead = topics.Renames(), 0, nil, p.matched
	return p.advance(topics, overdue)
}

// advance also stops if there are more matches than a group can be assigned.
func (p *Pattern) advance(topics Topics, overdue func() bool) (cutShort bool) {
	for topic := range topics.Since(p.next) {
		if len(p.matched) > MaxPartitions {
			break
		}
		if p.next = topic.Serial + 1; p.selects(topic) {
			p.matched = append(p.matched, topic.ID)
		}
		if overdue != nil && overdue() {
			return true
		}
	}
	return false
}

// matches returns the topics that are known to match, and forgets deleted ones.
func (p *Pattern) matches(topics Topics) []Topic {
	found := make([]Topic, 0, len(p.matched)+len(p.ahead))
	sift := func(ids [][16]byte, from uint64) [][16]byte {
		kept := ids[:0]
		for _, id := range ids {
			if topic, ok := topics.ByID(id); ok && topic.Serial >= from {
				found, kept = append(found, topic), append(kept, id)
			}
		}
		return kept
	}
	p.matched, p.ahead = sift(p.matched, 0), sift(p.ahead, p.next)
	return found
}

func (p *Pattern) check(topics Topics) error {
	partitions := 0
	for _, topic := range p.matches(topics) {
		partitions += int(topic.Partitions)
	}
	return checkPartitions(partitions)
}

func (p *Pattern) bytes() int {
	return p.steps*stepOverhead + (len(p.matched)+len(p.ahead))*matchOverhead
}

// knows reports whether the group has this Selector compiled.
func (g *Group) knows(selector Selector) bool { return g.roster.patterns[selector] != nil }

// Subscribed reports, for each of topics, whether a member subscribes to it.
func (g *Group) Subscribed(topics []string) map[string]bool {
	subscribed := make(map[string]bool, len(topics))
	for _, name := range topics {
		if _, known := subscribed[name]; known {
			continue
		}
		found := g.roster.names[name] > 0
		for _, p := range g.roster.patterns {
			found = found || p.whole.MatchString(name)
		}
		subscribed[name] = found
	}
	return subscribed
}
