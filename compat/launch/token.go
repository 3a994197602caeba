package launch

import (
	"crypto/rand"
	"encoding/base64"
)

// RootID is the id of the tokens that NewRootToken makes, and so their user name on Kafka.
const RootID = "root"

// NewRootToken returns a bootstrap token in wire form, with a secret of its own.
func NewRootToken() string {
	secret := make([]byte, 32)
	_, _ = rand.Read(secret) // It never fails.
	return base64.RawURLEncoding.EncodeToString([]byte(RootID)) + "." + base64.RawURLEncoding.EncodeToString(secret)
}
