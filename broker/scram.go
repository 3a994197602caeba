package broker

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"fmt"
	"strings"
	"time"

	"github.com/xdg-go/scram"

	"github.com/picokafka/picokafka/broker/access"
)

// maxSCRAMCatchUp is short, since known tokens must log in while the database is down.
const maxSCRAMCatchUp = time.Second

// SCRAMHash chooses a SCRAM mechanism.
type SCRAMHash int

// The hashes for which a token has keys.
const (
	SCRAMSHA256 SCRAMHash = iota
	SCRAMSHA512
)

func (h SCRAMHash) function() scram.HashGeneratorFcn {
	if h == SCRAMSHA512 {
		return scram.SHA512
	}
	return scram.SHA256
}

func (h SCRAMHash) keys(t *access.Token) scram.StoredCredentials {
	if h == SCRAMSHA512 {
		return t.SCRAMSHA512
	}
	return t.SCRAMSHA256
}

// The library's own errors quote the message, which may be a password sent by mistake.
var (
	errMalformedSCRAM = fmt.Errorf("%w: the SCRAM message is malformed, or asks for channel binding", access.ErrUnauthenticated)
	errOtherIdentity  = fmt.Errorf("%w: the authorization id must be empty or the username", access.ErrUnauthenticated)
)

// SCRAM is one client's login with a token's id and wire form (RFC 5802), for the audience Kafka.
type SCRAM struct {
	broker *Broker
	hash   SCRAMHash

	token  *access.Token // Nil if the id is unknown, which the client learns only from its proof.
	keys   scram.StoredCredentials
	unsure error // Why the node may not know the newest token with this id.

	header                   string // The part of the client's first message that its last repeats.
	clientNonce, serverNonce string
	transcript               string // Empty unless the proof is due.
}

// NewSCRAM begins a login.
func (b *Broker) NewSCRAM(hash SCRAMHash) *SCRAM { return &SCRAM{broker: b, hash: hash} }

// Step answers the client's next message, and returns the principal with the last
// answer. Its errors are those of Authenticate, and end the login.
func (s *SCRAM) Step(ctx context.Context, message []byte) ([]byte, *access.Principal, error) {
	if s.serverNonce == "" {
		challenge, err := s.challenge(ctx, string(message))
		return []byte(challenge), nil, err
	}
	return s.conclude(string(message))
}

func (s *SCRAM) challenge(ctx context.Context, first string) (string, error) {
	s.serverNonce = rand.Text()
	server, err := s.hash.function().NewServer(func(id string) (scram.StoredCredentials, error) {
		s.lookUp(ctx, id)
		return s.keys, nil
	})
	if err != nil {
		return "", err
	}
	conversation := server.WithNonceGenerator(func() string { return s.serverNonce }).NewConversation()
	challenge, err := conversation.Step(first)
	if err != nil {
		return "", errMalformedSCRAM
	}
	if as := conversation.AuthzID(); as != "" && as != conversation.Username() {
		return "", errOtherIdentity
	}
	fields := strings.Split(first, ",") // Binding, authorization id, user, nonce.
	s.header, s.clientNonce = fields[0]+","+fields[1]+",", strings.TrimPrefix(fields[3], "r=")
	s.transcript = first[len(s.header):] + "," + challenge
	return challenge, nil
}

// lookUp catches up for a known id too. The token may have been issued anew
// with another salt, and the time taken must not tell which ids exist.
func (s *SCRAM) lookUp(ctx context.Context, id string) {
	ctx, cancel := context.WithTimeout(ctx, maxSCRAMCatchUp)
	defer cancel()
	s.unsure = s.broker.CatchUp(ctx)
	// A made-up salt must be as steady as a real one, on every node.
	identity := s.broker.meta.log.Identity()
	s.keys.Salt, s.keys.Iters = string(s.sign(identity[:], id)[:access.SCRAMSaltBytes]), access.SCRAMIterations
	if t := s.broker.token(id); t != nil && t.Scope.Audiences&access.Kafka != 0 {
		s.token, s.keys = t, s.hash.keys(t)
	}
}

// conclude checks the proof. The library cannot, since it refuses the nonce of
// librdkafka before 2.6.1, which has the client's part twice.
func (s *SCRAM) conclude(last string) ([]byte, *access.Principal, error) {
	signed, encoded, _ := strings.Cut(last, ",p=")
	proof, err := base64.StdEncoding.DecodeString(encoded)
	transcript, hash := s.transcript+","+signed, s.hash.function()()
	if err != nil || s.transcript == "" || len(proof) != hash.Size() || !s.isEchoedBy(signed) {
		return nil, nil, errMalformedSCRAM
	}
	s.transcript = ""
	subtle.XORBytes(proof, proof, s.sign(s.keys.StoredKey, transcript))
	hash.Write(proof)
	switch proven := hmac.Equal(hash.Sum(nil), s.keys.StoredKey) && s.token != nil; {
	case !proven && s.unsure != nil:
		return nil, nil, s.unsure
	case !proven:
		return nil, nil, errBadToken
	}
	p, err := admit(s.token, access.Kafka)
	if err == nil {
		err = s.broker.CheckValid(p)
	}
	if err != nil {
		return nil, nil, err
	}
	return []byte("v=" + base64.StdEncoding.EncodeToString(s.sign(s.keys.ServerKey, transcript))), p, nil
}

// isEchoedBy reports whether the client's last message belongs to this login.
func (s *SCRAM) isEchoedBy(signed string) bool {
	rest, bound := strings.CutPrefix(signed, "c="+base64.StdEncoding.EncodeToString([]byte(s.header))+",r=")
	nonce, _, _ := strings.Cut(rest, ",")
	whole := s.clientNonce + s.serverNonce
	return bound && (nonce == whole || nonce == s.clientNonce+whole)
}

func (s *SCRAM) sign(key []byte, text string) []byte {
	mac := hmac.New(s.hash.function(), key)
	mac.Write([]byte(text))
	return mac.Sum(nil)
}
