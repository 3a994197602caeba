package consumer

import (
	"strconv"
	"strings"

	"github.com/picokafka/picokafka/broker/access"
)

// Sight is the topics that a member's token may know of, by their paths. It is
// text so that it can be compared and stored: "!", then for each matcher its
// length, "=" for a path or "*" for a prefix, and its text.
type Sight string

// FullSight sees every topic. No other sees one that has no path.
const FullSight Sight = ""

// NewSight sees the paths that match.
func NewSight(paths access.Matchers) Sight {
	text := []byte{'!'}
	for _, m := range paths {
		kind := byte('=')
		if m.Prefix {
			kind = '*'
		}
		text = append(append(strconv.AppendInt(text, int64(len(m.Text)), 10), kind), m.Text...)
	}
	return Sight(text)
}

func (s Sight) sees(topic Topic) bool {
	if s == FullSight {
		return true
	}
	for rest := string(s[1:]); topic.Path != ""; {
		kind := strings.IndexAny(rest, "=*")
		length, err := strconv.ParseUint(rest[:max(kind, 0)], 10, 16)
		end := kind + 1 + int(length)
		if err != nil || end > len(rest) {
			break
		}
		if (access.Matcher{Text: rest[kind+1 : end], Prefix: rest[kind] == '*'}).Match(topic.Path) {
			return true
		}
		rest = rest[end:]
	}
	return false
}

// Selector is what a Pattern is made from. Members share one only if their
// sight is the same, so that a topic they may not see never counts as a match.
type Selector struct {
	Expression string
	Sight      Sight
}

// Selector has an empty expression if the member subscribes by name alone.
func (m *Member) Selector() Selector { return Selector{m.Pattern, m.Sight} }

// visible leaves out what the caller holds and may not see: it may have taken
// the place of a member that had a wider token, and new targets can be late.
func (c Call) visible(held []Held) []Partition {
	partitions := make([]Partition, 0, len(held))
	for _, h := range held {
		if c.Sight != FullSight {
			if topic, ok := c.Topics.ByID(h.TopicID); ok && !c.Sight.sees(topic) {
				continue
			}
		}
		partitions = append(partitions, h.Partition)
	}
	return partitions
}
