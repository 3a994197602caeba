package admin

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/picokafka/picokafka/broker/access"
)

const (
	day         = 24 * time.Hour
	maxLifetime = 36500 * day
)

// scopeFlags say what a new token may do.
type scopeFlags struct {
	Scope      string     `env:"-" placeholder:"JSON" help:"The whole scope, in place of the flags that can be repeated."`
	Parts      scopeParts `embed:""`
	AutoPrefix bool       `env:"-" help:"Put the paths of its HTTP requests under its one --stream-prefix."`
	ExpiresIn  *string    `env:"-" placeholder:"TIME" help:"Its lifetime, such as 90s, 15m, 12h or 30d. By default it has no end."`
}

// scopeParts can each be repeated. A comma in a name is part of it.
type scopeParts struct {
	Grant                 []string `env:"-" placeholder:"GROUP:ACCESS" completes:"grant" help:"A group of operations: stream, tokens or admin, with read, write or rw."`
	Op                    []string `env:"-" placeholder:"NAME" completes:"op" help:"One operation, such as append."`
	Audience              []string `env:"-" placeholder:"NAME" completes:"audience" help:"Where it can be used: pico, durable_streams, kafka or admin."`
	Stream                []string `env:"-" sep:"none" placeholder:"PATH" help:"A stream that it may use."`
	StreamPrefix          []string `env:"-" sep:"none" placeholder:"PATH" help:"Streams whose paths start with this. An empty prefix matches all."`
	TokenID               []string `env:"-" sep:"none" name:"token-id" placeholder:"ID" help:"A token that it may manage."`
	TokenPrefix           []string `env:"-" sep:"none" placeholder:"TEXT" help:"Tokens whose ids start with this."`
	ConsumerGroup         []string `env:"-" sep:"none" placeholder:"ID" help:"A consumer group that it may use."`
	ConsumerGroupPrefix   []string `env:"-" sep:"none" placeholder:"TEXT" help:"Consumer groups whose ids start with this."`
	TransactionalID       []string `env:"-" sep:"none" name:"transactional-id" placeholder:"ID" help:"A transactional id that it may use."`
	TransactionalIDPrefix []string `env:"-" sep:"none" name:"transactional-id-prefix" placeholder:"TEXT" help:"Transactional ids that start with this."`
}

func (f scopeFlags) scope(now time.Time) (scope access.Scope, err error) {
	switch hasParts := !reflect.ValueOf(f.Parts).IsZero(); {
	case f.Scope == "":
		scope, err = f.Parts.scope()
	case hasParts:
		err = errors.New("--scope goes only with --auto-prefix and --expires-in: put the rest in its JSON")
	default:
		if err = json.Unmarshal([]byte(f.Scope), &scope); err != nil {
			err = fmt.Errorf("--scope: %w", err)
		}
	}
	scope.AutoPrefix = scope.AutoPrefix || f.AutoPrefix
	if err != nil || f.ExpiresIn == nil {
		return scope, err
	}
	if scope.ExpiresAtMs != nil {
		return scope, errors.New("give --expires-in or the scope's expiresAtMs, not both")
	}
	lifetime, err := parseLifetime(*f.ExpiresIn)
	scope.ExpiresAtMs = new(now.Add(lifetime).UnixMilli())
	return scope, err
}

func (p scopeParts) scope() (scope access.Scope, err error) {
	// Only a scope's JSON knows these names. Strings always marshal.
	named, _ := json.Marshal(map[string][]string{"ops": p.Op, "audiences": p.Audience})
	if err := json.Unmarshal(named, &scope); err != nil {
		return scope, err
	}
	if slices.Contains(slices.Concat(p.Stream, p.TokenID, p.ConsumerGroup, p.TransactionalID), "") {
		return scope, errors.New("only a prefix can be empty, and it then matches all names")
	}
	scope.Streams, scope.Tokens = matchers(paths(p.Stream), paths(p.StreamPrefix)), matchers(p.TokenID, p.TokenPrefix)
	scope.ConsumerGroups, scope.TransactionalIDs = matchers(p.ConsumerGroup, p.ConsumerGroupPrefix), matchers(p.TransactionalID, p.TransactionalIDPrefix)
	for _, name := range p.Grant {
		i := slices.IndexFunc(grants, func(g grant) bool { return g.name == name })
		if i < 0 {
			return scope, fmt.Errorf("--grant must be stream, tokens or admin, then a colon, then read, write or rw, and %q is not", name)
		}
		scope.Groups |= grants[i].ops
	}
	switch {
	case scope.Rights() == 0:
		err = errors.New("the token would allow nothing: give --grant, such as stream:read, or --op")
	case scope.Audiences == 0:
		err = errors.New("the token could be used nowhere: give --audience, from " + access.AnyAudience.String())
	}
	return scope, err
}

// paths adds the first slash, which every verb lets a stream's name go without.
func paths(names []string) (all []string) {
	for _, name := range names {
		if name != "" {
			name = "/" + strings.TrimPrefix(name, "/")
		}
		all = append(all, name)
	}
	return all
}

func matchers(names, prefixes []string) (all access.Matchers) {
	for i, text := range slices.Concat(names, prefixes) {
		all = append(all, access.Matcher{Text: text, Prefix: i >= len(names)})
	}
	return all
}

func parseLifetime(text string) (time.Duration, error) {
	number := strings.TrimRight(text, "smhd")
	unit := map[string]time.Duration{"s": time.Second, "m": time.Minute, "h": time.Hour, "d": day}[text[len(number):]]
	count, err := strconv.ParseUint(number, 10, 63)
	if err != nil || unit == 0 || count == 0 || count > uint64(maxLifetime/unit) {
		return 0, fmt.Errorf("--expires-in must be a whole number with s, m, h or d, from 1s to %dd, and %q is not", maxLifetime/day, text)
	}
	return time.Duration(count) * unit, nil
}

// grant is a value of --grant.
type grant struct {
	name string
	ops  access.Ops
}

// grants has each group's widest first.
var grants = []grant{
	{"stream:rw", access.StreamReads | access.StreamWrites}, {"stream:read", access.StreamReads}, {"stream:write", access.StreamWrites},
	{"tokens:rw", access.TokenReads | access.TokenWrites}, {"tokens:read", access.TokenReads}, {"tokens:write", access.TokenWrites},
	{"admin:rw", access.AdminReads | access.AdminWrites}, {"admin:read", access.AdminReads}, {"admin:write", access.AdminWrites},
}

// grantsOf returns the fewest values of --grant that give a scope's groups.
func grantsOf(groups access.Ops) (names []string) {
	for _, g := range grants {
		if groups&g.ops == g.ops {
			names, groups = append(names, g.name), groups&^g.ops
		}
	}
	return names
}

// Choices returns the values of a flag with this completes tag, or nil if the tag is not of this package.
func Choices(tag string) (names []string) {
	switch tag {
	case "grant":
		for _, g := range grants {
			names = append(names, g.name)
		}
	case "op":
		names = strings.Split(access.Root().Groups.String(), ", ")
	case "audience":
		names = strings.Split(access.AnyAudience.String(), ", ")
	}
	return names
}
