package profile

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/BurntSushi/toml"

	"github.com/picokafka/picokafka/cmd/picokafka/internal/endpoint"
	"github.com/picokafka/picokafka/cmd/picokafka/internal/textfile"
)

// unnamed is the name under which a token is stored while no profile is chosen.
const unnamed = "default"

// credentials is credentials.toml: the wire form of each profile's token.
type credentials map[string]string

func credentialsPath() (string, error) {
	config, err := path()
	return filepath.Join(filepath.Dir(config), "credentials.toml"), err
}

// loadCredentials takes a missing file for an empty one.
func loadCredentials() (_ credentials, name string, _ error) {
	stored := credentials{}
	name, err := credentialsPath()
	if err != nil {
		return stored, "", nil // An account with no home has no tokens.
	}
	text, err := textfile.Read(name, maxFileBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return stored, name, nil
	}
	if err != nil {
		return nil, "", fmt.Errorf("%s: %w", name, err)
	}
	if err := toml.Unmarshal(text, &stored); err != nil {
		// The parser's own words could quote a token.
		if syntax, ok := errors.AsType[toml.ParseError](err); ok {
			name = fmt.Sprintf("%s, line %d", name, syntax.Position.Line)
		}
		return nil, "", fmt.Errorf(`%s: each line must be profile = "token", once for a profile; mend or remove the file`, name)
	}
	return stored, name, nil
}

func (c credentials) save() error {
	name, err := credentialsPath()
	if err != nil {
		return err
	}
	return replace(name, c)
}

func storedToken(profile string) (*endpoint.Token, error) {
	stored, name, err := loadCredentials()
	wire, ok := stored[profile]
	if !ok {
		return nil, err
	}
	return endpoint.ParseToken(wire, fmt.Sprintf("the entry %s of %s", profile, name))
}

// StoreToken keeps a token for the profile that Choose named, and returns the file.
func StoreToken(profile string, token *endpoint.Token) (string, error) {
	stored, name, err := loadCredentials()
	if err != nil {
		return "", err
	}
	stored[profile] = token.Wire()
	return name, stored.save()
}

// DropToken reports false if the profile had none.
func DropToken(profile string) (dropped bool, err error) {
	stored, _, err := loadCredentials()
	if _, ok := stored[profile]; !ok {
		return false, err
	}
	delete(stored, profile)
	return true, stored.save()
}
