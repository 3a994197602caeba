package completion

import (
	"cmp"
	"context"
	"os"
	"strings"

	"github.com/picokafka/picokafka/cmd/picokafka/internal/client"
	"github.com/picokafka/picokafka/cmd/picokafka/internal/profile"
)

// streams asks the cluster that the finished line would talk to.
func (l *partialLine) streams(ctx context.Context, typed string) (names []string) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	flags := profile.Flags{
		Given: profile.Profile{
			Endpoint: cmp.Or(l.given["endpoint"], os.Getenv("PICO_ENDPOINT")), Protocol: string(client.Pico),
			CACertificate: cmp.Or(l.given["ca-certificate"], os.Getenv("PICO_CA_CERTIFICATE")),
		},
		Profile: cmp.Or(l.given["profile"], os.Getenv("PICO_PROFILE")),
	}
	if token, ok := l.given["token"]; ok {
		flags.Token = &token
	}
	c, err := flags.Client(nil)
	if err != nil {
		return nil
	}
	defer c.Close()
	bare := typed != "" && typed[0] != '/'
	for entry, err := range c.List(ctx, "/"+strings.TrimPrefix(typed, "/"), maxStreams) {
		if err != nil {
			break
		}
		name := strings.TrimPrefix(entry.Name, "/") // With an auto-prefix token it has none.
		if !bare {
			name = "/" + name
		}
		names = append(names, name)
	}
	return names
}
