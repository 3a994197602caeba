package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/cmd/picokafka/internal/report"
)

type tokenVerbs struct {
	List   listTokensVerb `cmd:"" help:"List the tokens that yours may manage."`
	Issue  issueVerb      `cmd:"" help:"Make a token, and print it."`
	Revoke revokeVerb     `cmd:"" help:"End a token on every node."`
}

func (*tokenVerbs) Help() string {
	return `A token can issue only what it has itself. Examples:

    picokafka admin tokens issue orders --stream-prefix /orders/ --grant stream:rw --audience pico,kafka
    picokafka admin tokens list
    picokafka admin tokens revoke orders`
}

// token is one as the API describes it.
type token struct {
	ID          string
	Scope       access.Scope
	CreatedAtMs int64
	IssuedBy    *string
}

// brief gives the fields for a line: it leaves out what the token lacks, and names the rest as issue does.
func (t token) brief() (json.RawMessage, error) {
	s := t.Scope
	commas := strings.NewReplacer(", ", ",").Replace
	return json.Marshal(struct {
		ID               string          `json:"id"`
		Audiences        string          `json:"audiences"`
		Grants           string          `json:"grants,omitempty"`
		Ops              string          `json:"ops,omitempty"`
		Streams          access.Matchers `json:"streams,omitempty"`
		Tokens           access.Matchers `json:"tokens,omitempty"`
		ConsumerGroups   access.Matchers `json:"consumerGroups,omitempty"`
		TransactionalIDs access.Matchers `json:"transactionalIds,omitempty"`
		AutoPrefix       bool            `json:"autoPrefix,omitempty"`
		ExpiresAt        *string         `json:"expiresAt"`
		CreatedAt        *string         `json:"createdAt"`
		IssuedBy         *string         `json:"issuedBy"`
	}{
		t.ID, commas(s.Audiences.String()), strings.Join(grantsOf(s.Groups), ","), commas(s.Ops.String()),
		s.Streams, s.Tokens, s.ConsumerGroups, s.TransactionalIDs, s.AutoPrefix, moment(s.ExpiresAtMs), moment(&t.CreatedAtMs), t.IssuedBy,
	})
}

func moment(ms *int64) *string {
	if ms == nil {
		return nil
	}
	return new(time.UnixMilli(*ms).UTC().Format(time.RFC3339))
}

type listTokensVerb struct {
	Prefix string `env:"-" placeholder:"TEXT" help:"Only those whose id starts with this."`
}

func (listTokensVerb) Help() string {
	return `No node knows a token's secret, so none is shown. Example:

    picokafka admin tokens list --prefix team-a/`
}

func (v listTokensVerb) run(ctx context.Context, s *session) error {
	return s.out.List("tokens", func(yield func(json.RawMessage, error) bool) {
		for item, err := range s.api.list(ctx, "/tokens", v.Prefix, nil) {
			if err == nil && !s.asJSON {
				var t token
				if err = json.Unmarshal(item, &t); err == nil {
					item, err = t.brief()
				}
			}
			if !yield(item, err) {
				return
			}
		}
	})
}

// checkID keeps a secret out of the places where ids are shown.
func checkID(id string) error {
	if credential, err := access.ParseCredential(id); err == nil {
		return fmt.Errorf("that is a token, and an id is needed: its own is %q", credential.ID)
	}
	return nil
}

type issueVerb struct {
	ID    string     `arg:"" help:"The new token's id, of up to 96 bytes. Over Kafka it is the username."`
	Flags scopeFlags `embed:""`
}

func (issueVerb) Help() string {
	return `Only the token goes to standard output, and it cannot be shown again. Flags that name rights or names can be repeated. Examples:

    TOKEN=$(picokafka admin tokens issue orders --stream-prefix /orders/ --grant stream:rw --audience pico)
    picokafka admin tokens issue page --stream /prices --op read --audience pico --expires-in 15m
    picokafka admin tokens issue billing --stream-prefix= --grant stream:read --consumer-group billing --audience kafka`
}

func (v issueVerb) run(ctx context.Context, s *session) error {
	scope, err := v.Flags.scope(time.Now())
	if err := cmp.Or(checkID(v.ID), err); err != nil {
		return err
	}
	reply, err := post(ctx, s.api, "/tokens", struct {
		ID    string       `json:"id"`
		Scope access.Scope `json:"scope"`
	}{v.ID, scope})
	var issued struct{ Token string }
	if err := cmp.Or(err, json.Unmarshal(reply, &issued)); err != nil {
		return err
	}
	if _, err := access.ParseCredential(issued.Token); err != nil {
		return errors.New("the answer holds no token: check --admin-endpoint")
	}
	if scope.Rights()&(access.StreamReads|access.StreamWrites) != 0 && len(scope.Streams) == 0 {
		s.out.Notef("the token matches no stream, since it has no --stream or --stream-prefix")
	}
	if s.asJSON {
		return s.out.Object(reply)
	}
	s.out.Notef("issued %s expiresAt=%s", report.Field("id", v.ID), *cmp.Or(moment(scope.ExpiresAtMs), new("-")))
	s.out.Word(issued.Token)
	return nil
}

type revokeVerb struct {
	ID string `arg:"" help:"The token's id."`
}

func (revokeVerb) Help() string {
	return `Its open connections and live reads end too. The tokens that it issued go on. Example:

    picokafka admin tokens revoke orders`
}

func (v revokeVerb) run(ctx context.Context, s *session) error {
	if err := checkID(v.ID); err != nil {
		return err
	}
	if _, err := s.api.call(ctx, http.MethodDelete, "/tokens/"+url.PathEscape(v.ID), nil, nil); err != nil {
		return err
	}
	return s.print(json.Marshal(struct {
		ID      string `json:"id"`
		Revoked bool   `json:"revoked"`
	}{v.ID, true}))
}

type whoamiVerb struct{}

func (whoamiVerb) Help() string {
	return `The token needs the audience admin, and no right. Example:

    picokafka admin whoami`
}

func (whoamiVerb) run(ctx context.Context, s *session) error {
	reply, err := s.api.get(ctx, "/whoami", nil)
	var caller struct{ Token *token }
	switch err := cmp.Or(err, json.Unmarshal(reply, &caller)); {
	case err != nil:
		return err
	case s.asJSON:
		return s.out.Object(reply)
	case caller.Token == nil:
		s.out.Notef("the node asks for no token, and allows everything")
		return s.out.Object(json.RawMessage(`{"id":null}`))
	}
	return s.print(caller.Token.brief())
}
