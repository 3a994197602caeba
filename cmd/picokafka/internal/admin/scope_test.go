package admin

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/alecthomas/kong"

	"github.com/picokafka/picokafka/broker/access"
)

func scopeOf(t *testing.T, args string) (access.Scope, error) {
	var flags scopeFlags
	parser, err := kong.New(&flags, kong.DefaultEnvars("PICO"))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := parser.Parse(strings.Split(args, " ")); err != nil {
		return access.Scope{}, err
	}
	return flags.scope(time.UnixMilli(1000))
}

func TestFlagsMakeAScope(t *testing.T) {
	exact := func(text string) access.Matcher { return access.Matcher{Text: text} }
	prefix := func(text string) access.Matcher { return access.Matcher{Text: text, Prefix: true} }
	for args, want := range map[string]access.Scope{
		`--op read,head --audience pico --stream a,b --stream /c\,d --stream-prefix= --stream-prefix e/ --expires-in 2d`: {
			Ops: access.Read | access.Head, Audiences: access.Pico, ExpiresAtMs: new(int64(172_801_000)),
			Streams: access.Matchers{exact("/a,b"), exact(`/c\,d`), prefix(""), prefix("/e/")},
		},
		"--grant stream:rw --grant tokens:read,admin:write --audience admin --audience kafka --token-id a,b --token-prefix  --auto-prefix " +
			"--consumer-group g --consumer-group-prefix h, --transactional-id x --transactional-id-prefix y": {
			Groups: access.StreamReads | access.StreamWrites | access.TokenReads | access.AdminWrites, Audiences: access.Admin | access.Kafka, AutoPrefix: true,
			Tokens: access.Matchers{exact("a,b"), prefix("")}, ConsumerGroups: access.Matchers{exact("g"), prefix("h,")}, TransactionalIDs: access.Matchers{exact("x"), prefix("y")},
		},
		`--scope {"ops":["trim"],"autoPrefixStreams":true} --expires-in 90s`: {Ops: access.Trim, AutoPrefix: true, ExpiresAtMs: new(int64(91_000))},
	} {
		if got, err := scopeOf(t, args); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s:\n got %+v, %v\nwant %+v", args, got, err, want)
		}
	}
}

func TestFlagsThatMakeNoScope(t *testing.T) {
	const valid = "--op read --audience pico "
	for args, want := range map[string]string{
		"--op read":                                 "give --audience",
		"--audience pico":                           "give --grant",
		valid + "--op write":                        `unknown operation "write"`,
		valid + "--audience http":                   `unknown audience "http"`,
		valid + "--grant stream":                    "--grant must be",
		valid + "--stream=":                         "only a prefix can be empty",
		valid + "--expires-in=":                     "--expires-in must be",
		valid + "--expires-in 5":                    "--expires-in must be",
		valid + "--expires-in 0s":                   "--expires-in must be",
		valid + "--expires-in 5ms":                  "--expires-in must be",
		valid + "--expires-in=-1h":                  "--expires-in must be",
		valid + "--expires-in 36501d":               "to 36500d",
		"--scope {} --token-prefix=":                "--scope goes only with",
		"--scope {}{}":                              "--scope: ",
		`--scope {"op":[]}`:                         `unknown field "op"`,
		`--scope {"expiresAtMs":5} --expires-in 1s`: "not both",
	} {
		if _, err := scopeOf(t, args); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", args, err, want)
		}
	}
}
