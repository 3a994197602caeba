package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/cmd/picokafka/internal/textfile"
)

const maxTokenFileBytes = 4 << 10

// bootstrapToken returns nil if the flags give none. No error repeats a flag's value.
func (f *serveFlags) bootstrapToken() (*access.Credential, error) {
	flag, wire := "--auth-bootstrap-token", f.AuthBootstrapToken
	switch {
	case wire != "" && f.AuthBootstrapTokenFile != "":
		return nil, errors.New("--auth-bootstrap-token and --auth-bootstrap-token-file exclude each other, as do their variables")
	case f.AuthBootstrapTokenFile != "":
		flag = "--auth-bootstrap-token-file"
		text, err := textfile.Read(f.AuthBootstrapTokenFile, maxTokenFileBytes)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", flag, err)
		}
		wire = string(text)
	case wire == "":
		return nil, nil
	}
	credential, err := access.ParseCredential(strings.TrimSpace(wire))
	if err != nil {
		return nil, fmt.Errorf("%s must hold one token: an id and a secret of 32 bytes, each in unpadded base64url, with a dot between", flag)
	}
	if credential.ID == access.AnonymousID {
		return nil, fmt.Errorf("%s: the id %q is for requests that have no token, so it cannot be root", flag, access.AnonymousID)
	}
	return &credential, nil
}
