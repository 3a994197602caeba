// Package profile holds the flags that say which cluster a verb talks to, the
// files that save them and their tokens under names, and the verbs of picokafka config.
//
// Invariants:
//   - A flag wins over its variable, a variable over the profile, and the profile over the default.
//   - A file is replaced whole, and only its owner can read it.
//   - Tokens are only in credentials.toml, and no error repeats any of that file.
//   - A file that cannot be understood is an error. It is never ignored or overwritten.
package profile

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/picokafka/picokafka/cmd/picokafka/internal/client"
)

// Kafka is the protocol that only bench speaks.
const Kafka = "kafka"

const (
	defaultKafkaEndpoint = "127.0.0.1:9092"
	// none takes the place of a saved --ca-certificate.
	none = "none"
)

// Protocols are the values of --protocol.
var Protocols = []string{string(client.Pico), string(client.DS), Kafka}

// Profile is what can be saved. What is not set is empty.
type Profile struct {
	Endpoint string `toml:"endpoint,omitempty" group:"Connection" placeholder:"URL" help:"Any node's stream listener, or several with commas (default http://127.0.0.1:4437)."`
	Protocol string `toml:"protocol,omitempty" group:"Connection" placeholder:"NAME" completes:"protocol" help:"pico (the default), or ds for Durable Streams. bench also takes kafka."`
	HTTP2    *bool  `toml:"http2,omitempty" group:"Connection" name:"http2" env:"PICO_HTTP2" help:"Speak HTTP/2."`

	CACertificate string `toml:"ca_certificate,omitempty" group:"Connection" name:"ca-certificate" placeholder:"PATH" completes:"file" help:"A PEM file of authorities to trust besides the system's, or none."`
}

// over fills what p lacks from fallback.
func (p Profile) over(fallback Profile) Profile {
	merged := Profile{
		cmp.Or(p.Endpoint, fallback.Endpoint), cmp.Or(p.Protocol, fallback.Protocol), cmp.Or(p.HTTP2, fallback.HTTP2),
		cmp.Or(p.CACertificate, fallback.CACertificate),
	}
	if merged.CACertificate == none {
		merged.CACertificate = ""
	}
	return merged
}

func (p Profile) withDefaults() Profile {
	defaults := Profile{Endpoint: client.DefaultEndpoint, Protocol: string(client.Pico), HTTP2: new(false)}
	if p.Protocol == Kafka {
		defaults.Endpoint = defaultKafkaEndpoint
	}
	return p.over(defaults)
}

// Endpoints splits the list.
func (p Profile) Endpoints() []string {
	endpoints := strings.Split(p.Endpoint, ",")
	for i := range endpoints {
		endpoints[i] = strings.TrimSpace(endpoints[i])
	}
	return endpoints
}

// check is for a profile with its defaults.
func (p Profile) check() error {
	if !slices.Contains(Protocols, p.Protocol) {
		return fmt.Errorf("--protocol must be one of %s, not %q", strings.Join(Protocols, ", "), p.Protocol)
	}
	if p.Protocol != Kafka {
		_, err := client.New(p.config())
		return err
	}
	for _, broker := range p.Endpoints() {
		_, port, _ := net.SplitHostPort(broker)
		if _, err := strconv.ParseUint(port, 10, 16); err != nil || strings.ContainsAny(broker, "/@") {
			return errors.New("with --protocol kafka, --endpoint must be a Kafka listener such as " + defaultKafkaEndpoint)
		}
	}
	return nil
}

func (p Profile) config() client.Config {
	return client.Config{Endpoints: p.Endpoints(), Protocol: client.Protocol(p.Protocol), HTTP2: *p.HTTP2}
}

// IsFlag reports whether a word names one of Flags.
func IsFlag(word string) bool {
	return slices.Contains([]string{"--endpoint", "--protocol", "--http2", "--ca-certificate", "--token", "--profile", "--retry-for"}, word)
}

// Hoist moves connection flags from before the verb to after it, where the grammar has them.
// So each verb's help shows only the flags that it takes.
func Hoist(args []string) []string {
	leading := 0
	for leading < len(args) {
		name, _, hasValue := strings.Cut(args[leading], "=")
		if !IsFlag(name) {
			break
		}
		if leading++; !hasValue && name != "--http2" {
			leading++
		}
	}
	if leading >= len(args) {
		return args
	}
	afterVerb := leading + 1
	if slices.Contains([]string{"auth", "config", "schema"}, args[leading]) {
		afterVerb = min(afterVerb+1, len(args))
	}
	return slices.Concat(args[leading:afterVerb], args[:leading], args[afterVerb:])
}
