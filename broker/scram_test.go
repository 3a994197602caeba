package broker_test

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/broker/brokertest"
	"github.com/picokafka/picokafka/storage/metalog/metalogtest"
)

// scramClient has been challenged, with SHA-256 and its own nonce "mine".
type scramClient struct {
	*broker.SCRAM
	t                       *testing.T
	transcript, nonce, salt string
}

var scramChallenge = regexp.MustCompile(`^r=(mine\w{26}),s=([\w+/]{22}==),i=4096$`)

func beginSCRAM(t *testing.T, b *broker.Broker, header, id string) *scramClient {
	t.Helper()
	login, first := b.NewSCRAM(broker.SCRAMSHA256), "n="+id+",r=mine"
	challenge, p, err := login.Step(t.Context(), []byte(header+first))
	parts := scramChallenge.FindStringSubmatch(string(challenge))
	if err != nil || p != nil || parts == nil {
		t.Fatalf("got %q, %v, %v", challenge, p, err)
	}
	return &scramClient{login, t, first + "," + string(challenge), parts[1], parts[2]}
}

// prove signs the start of a last message, and checks the server's signature.
func (c *scramClient) prove(token access.Credential, signed string) error {
	c.t.Helper()
	sign := func(key []byte, text string) []byte {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(text))
		return mac.Sum(nil)
	}
	salt, _ := base64.StdEncoding.DecodeString(c.salt)
	salted, err := pbkdf2.Key(sha256.New, token.Wire(), salt, access.SCRAMIterations, sha256.Size)
	must(c.t, err)
	proof, transcript := sign(salted, "Client Key"), c.transcript+","+signed
	stored := sha256.Sum256(proof)
	subtle.XORBytes(proof, proof, sign(stored[:], transcript))
	reply, p, err := c.Step(c.t.Context(), []byte(signed+",p="+base64.StdEncoding.EncodeToString(proof)))
	if err == nil && (p.Token.ID != token.ID || string(reply) != "v="+base64.StdEncoding.EncodeToString(sign(sign(salted, "Server Key"), transcript))) {
		c.t.Fatalf("got %q and %+v", reply, p)
	}
	return err
}

func (c *scramClient) finish(token access.Credential) error {
	return c.prove(token, "c=biws,r="+c.nonce)
}

func issueForSCRAM(t *testing.T, b *broker.Broker, id string, audiences access.Audiences) access.Credential {
	t.Helper()
	_, token, err := b.IssueToken(t.Context(), id, access.Scope{Ops: access.Read, Audiences: audiences})
	must(t, err)
	return token
}

func TestSCRAMLastMessage(t *testing.T) {
	b := brokertest.New(t)
	token := issueForSCRAM(t, b, "a", access.Kafka)
	for _, tc := range []struct {
		name, header, signed string
		admitted             bool
	}{
		{"as in the RFC", "n,,", "c=biws,r=NONCE", true},
		{"from librdkafka 2.0", "n,,", "c=biws,r=mineNONCE", true},
		{"with an extension", "n,,", "c=biws,r=NONCE,x=y", true},
		{"from a client that could bind", "y,,", "c=eSws,r=NONCE", true},
		{"on its own behalf", "n,a=a,", "c=bixhPWEs,r=NONCE", true},
		{"with another header", "n,,", "c=eSws,r=NONCE", false},
		{"with anything else before the nonce", "n,,", "c=biws,r=xNONCE", false},
		{"with more after the nonce", "n,,", "c=biws,r=NONCEx", false},
		{"with its own nonce alone", "n,,", "c=biws,r=mine", false},
		{"empty", "n,,", "", false},
	} {
		t.Run(tc.name, func(t *testing.T) {
			c := beginSCRAM(t, b, tc.header, "a")
			signed := strings.Replace(tc.signed, "NONCE", c.nonce, 1)
			if err := c.prove(token, signed); (err == nil) != tc.admitted || err != nil && !errors.Is(err, access.ErrUnauthenticated) {
				t.Fatalf("got %v", err)
			}
			if err := c.prove(token, signed); !errors.Is(err, access.ErrUnauthenticated) {
				t.Fatalf("sent again: got %v", err)
			}
		})
	}
}

func TestSCRAMRefusesBindingAndAnotherIdentity(t *testing.T) {
	b := brokertest.New(t)
	for _, first := range []string{"p=tls-unique,,n=a,r=mine", "n,a=root,n=a,r=mine", "n,,m=x,n=a,r=mine", "n,,n=a=,r=mine"} {
		if _, _, err := b.NewSCRAM(broker.SCRAMSHA512).Step(t.Context(), []byte(first)); !errors.Is(err, access.ErrUnauthenticated) {
			t.Errorf("%s: got %v", first, err)
		}
	}
}

func TestSCRAMTellsNothingOfWhichIDsExist(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := brokertest.NewCluster(t, 2)
		issueForSCRAM(t, cluster.Node(1), "known", access.Kafka)
		issueForSCRAM(t, cluster.Node(1), "web", access.Pico)
		salts, refusals := map[string]bool{}, map[string]bool{}
		for _, id := range []string{"known", "web", "unknown", "other"} {
			guess, _ := access.NewCredential(id)
			for _, node := range []int32{1, 1, 2} {
				c := beginSCRAM(t, cluster.Node(node), "n,,", id)
				salts[c.salt], refusals[c.finish(guess).Error()] = true, true
			}
		}
		if len(salts) != 4 || len(refusals) != 1 {
			t.Fatalf("want a salt for each id and one refusal for all: %v, %v", salts, refusals)
		}
	})
}

func TestSCRAMFollowsATokenThatIsRevokedAndIssuedAnew(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := brokertest.NewCluster(t, 2)
		old := issueForSCRAM(t, cluster.Node(2), "a", access.Kafka)
		underWay := beginSCRAM(t, cluster.Node(2), "n,,", "a")
		cluster.Link(2).SetPlan(func(method string) metalogtest.Fault {
			if method == "Notify" {
				return metalogtest.LoseRequest
			}
			return metalogtest.None
		})
		must(t, cluster.Node(1).RevokeToken(t.Context(), "a"))
		fresh := issueForSCRAM(t, cluster.Node(1), "a", access.Kafka)
		must(t, beginSCRAM(t, cluster.Node(2), "n,,", "a").finish(fresh))
		if err := underWay.finish(old); !errors.Is(err, access.ErrUnauthenticated) {
			t.Fatalf("got %v", err)
		}
	})
}
