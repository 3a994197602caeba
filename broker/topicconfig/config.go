// Package topicconfig knows the topic configs of Apache Kafka 4.4: their
// types, defaults and legal values. All are stored and described; the methods
// of Config give the few that picokafka acts on.
//
// Invariants:
//   - A Config is immutable, and a nil one means all defaults.
//   - Parse leaves each value in one plain spelling, which any client can read.
//   - Stored never fails, so replaying metadata does not depend on the rules
//     of the build that replays it.
package topicconfig

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// maxValueBytes is the size of the longest value that Parse accepts.
const maxValueBytes = 16 << 10

// ErrInvalid is the class of every error from Parse and With.
var ErrInvalid = errors.New("invalid topic config")

// Config is one topic's configuration.
type Config struct {
	overrides []override // Sorted by name. A map would weigh several times more, per topic.

	// What appends and upkeep read is parsed once.
	maxMessageBytes      int
	timestampBeforeMaxMs int64
	timestampAfterMaxMs  int64
	cleanup              Cleanup
	logAppendTime        bool
	binding              Binding
}

type override struct{ name, value string }

var defaults = build(nil)

// Parse checks a client's overrides. It returns nil if there are none.
func Parse(overrides map[string]string) (*Config, error) {
	if len(overrides) == 0 {
		return nil, nil
	}
	checked := sorted(overrides)
	for i, o := range checked {
		var err error
		if checked[i].value, err = check(o.name, o.value); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
		}
	}
	c := build(checked)
	if least, most := c.integer(minCompactionLagMs), c.integer(maxCompactionLagMs); least > most {
		return nil, fmt.Errorf("%w: %s (%d) is above %s (%d)", ErrInvalid, minCompactionLagMs, least, maxCompactionLagMs, most)
	}
	return c, c.binding.check()
}

// check returns value in its plain spelling. Errors quote only the start of
// what the client sent.
func check(name, value string) (string, error) {
	d, known := lookup(name)
	if !known {
		return "", fmt.Errorf("unknown name %.100q", name)
	}
	if len(value) > maxValueBytes {
		return "", fmt.Errorf("%s is %d bytes long, and the limit is %d", name, len(value), maxValueBytes)
	}
	plain, ok := d.rule.parse(trim(value))
	if !ok {
		return "", fmt.Errorf("%s must be %s, not %.100q", name, d.rule.expects, value)
	}
	return plain, nil
}

// Stored rebuilds a Config from its Overrides, without checking them. A name
// this build does not know is kept, and a number it cannot read acts as the default.
func Stored(overrides map[string]string) *Config {
	if len(overrides) == 0 {
		return nil
	}
	return build(sorted(overrides))
}

func sorted(overrides map[string]string) []override {
	list := make([]override, 0, len(overrides))
	for _, name := range slices.Sorted(maps.Keys(overrides)) {
		list = append(list, override{name, overrides[name]})
	}
	return list
}

func build(overrides []override) *Config {
	c := &Config{overrides: overrides}
	c.maxMessageBytes = int(c.integer(maxMessageBytes))
	c.timestampBeforeMaxMs = c.integer(timestampBeforeMaxMs)
	c.timestampAfterMaxMs = c.integer(timestampAfterMaxMs)
	c.cleanup = c.parseCleanup()
	c.logAppendTime = c.text(timestampType) == "LogAppendTime"
	c.binding = Binding{c.text(Schema), c.text(SchemaValidate) == "true"}
	return c
}

// value returns what d is set to, and whether that is an override.
func (c *Config) value(d definition) (string, bool) {
	i, found := slices.BinarySearchFunc(c.overrides, d.name, func(o override, name string) int {
		return strings.Compare(o.name, name)
	})
	if !found {
		return d.fallback, false
	}
	return c.overrides[i].value, true
}

func (c *Config) text(name string) string {
	d, _ := lookup(name)
	value, _ := c.value(d)
	return trim(value)
}

func (c *Config) integer(name string) int64 {
	n, err := strconv.ParseInt(c.text(name), 10, 64)
	if err != nil {
		d, _ := lookup(name)
		n, _ = strconv.ParseInt(d.fallback, 10, 64) // A test parses every default.
	}
	return n
}

func (c *Config) orDefaults() *Config { return cmp.Or(c, defaults) }

// Overrides returns a copy of what was set, or nil if nothing was.
func (c *Config) Overrides() map[string]string {
	if c == nil {
		return nil
	}
	overrides := make(map[string]string, len(c.overrides))
	for _, o := range c.overrides {
		overrides[o.name] = o.value
	}
	return overrides
}

// MaxMessageBytes is the size of the largest batch that the topic takes.
func (c *Config) MaxMessageBytes() int { return c.orDefaults().maxMessageBytes }

// Compacted reports whether cleanup.policy includes compact, so records need keys.
func (c *Config) Compacted() bool { return c.orDefaults().cleanup.Compact }

// LogAppendTime reports whether the broker's clock sets record timestamps.
func (c *Config) LogAppendTime() bool { return c.orDefaults().logAppendTime }

// TimestampBeforeMaxMs is how far a producer's timestamp may lag the broker's
// clock. It may be math.MaxInt64.
func (c *Config) TimestampBeforeMaxMs() int64 { return c.orDefaults().timestampBeforeMaxMs }

// TimestampAfterMaxMs is how far a producer's timestamp may lead the broker's
// clock. It may be math.MaxInt64.
func (c *Config) TimestampAfterMaxMs() int64 { return c.orDefaults().timestampAfterMaxMs }

// Entry describes one config of a topic.
type Entry struct {
	Name          string
	Value         string
	Default       string
	Overridden    bool // Set on the topic, even if to the default.
	Type          Type
	BrokerSynonym string // The broker config that gives the default in Kafka, or "".
	Doc           string
}

// Describe lists every config, sorted by name.
func (c *Config) Describe() []Entry {
	described := c.described()
	entries := make([]Entry, len(described))
	for i, d := range described {
		entries[i] = Entry{Name: d.name, Default: d.fallback, Type: d.rule.kind, BrokerSynonym: d.synonym, Doc: d.doc}
		entries[i].Value, entries[i].Overridden = c.orDefaults().value(d)
	}
	return entries
}
