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
}

// Pattern is a regular expression with the topics that it matches. It has seen
// each topic once, so keeping up costs only as much as there are new ones. It
// belongs to one group.
type Pattern struct {
	whole   *regexp.Regexp
	steps   int
	matched [][16]byte // may hold deleted topics
	next    uint64     // the first serial that it has not seen
	users   int
}

// Compile tries an RE2 expression on the whole name of every topic. That can
// take long, so it is apart from the calls on a Group.
func Compile(ctx context.Context, expression string, topics Topics) (*Pattern, error) {
	p, err := parsePattern(expression)
	if err != nil {
		return nil, err
	}
	for topic := range topics.Since(0) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if !p.see(topic) {
			break
		}
	}
	return p, nil
}

func parsePattern(expression string) (*Pattern, error) {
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
	return &Pattern{whole: whole, steps: steps}, nil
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

// see tries the next topic. It reports false, and stays before that topic, if
// the pattern already matches more than a group can be assigned.
func (p *Pattern) see(topic Topic) bool {
	if len(p.matched) > MaxPartitions {
		return false
	}
	if p.next = topic.Serial + 1; p.whole.MatchString(topic.Name) {
		p.matched = append(p.matched, topic.ID)
	}
	return true
}

// refresh brings the matches up to date and returns them.
func (p *Pattern) refresh(topics Topics) []Topic {
	tried := 0
	for topic := range topics.Since(p.next) {
		if tried++; tried > maxMatchesPerRefresh || !p.see(topic) {
			break
		}
	}
	found := make([]Topic, 0, len(p.matched))
	kept := p.matched[:0]
	for _, id := range p.matched {
		if topic, ok := topics.ByID(id); ok {
			found, kept = append(found, topic), append(kept, id)
		}
	}
	p.matched = kept
	return found
}

func (p *Pattern) check(topics Topics) error {
	partitions := 0
	for _, topic := range p.refresh(topics) {
		partitions += int(topic.Partitions)
	}
	return checkPartitions(partitions)
}

func (p *Pattern) bytes() int { return p.steps*stepOverhead + len(p.matched)*matchOverhead }

// Knows reports whether the group has this expression compiled.
func (g *Group) Knows(expression string) bool { return g.roster.patterns[expression] != nil }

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
