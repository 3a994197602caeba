package pgconnect

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const urlForm = "postgres://user:password@host:port/database?key=value, with any of @ / ? & = % inside a part percent-encoded"

// parse reads a URL as libpq does. Its errors never quote the URL.
func parse(url string) (*pgxpool.Config, error) {
	scheme, rest, _ := strings.Cut(url, "://")
	if scheme != "postgres" && scheme != "postgresql" || hasStrayPassword(rest) {
		return nil, errMalformed
	}
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, withoutURL(err)
	}
	return config, nil
}

var errMalformed = errors.New("the URL is not of the form " + urlForm)

// hasStrayPassword reports whether, for want of escaping, some of a password
// would be read as a user, a host, a database or a setting. Errors show those.
func hasStrayPassword(afterScheme string) bool {
	credentials, rest := "", afterScheme
	if end := strings.IndexAny(rest, "@/"); end >= 0 && rest[end] == '@' {
		credentials, rest = rest[:end], rest[end+1:]
	}
	user, _, _ := strings.Cut(credentials, ":")
	location, query, _ := strings.Cut(rest, "?")
	// In db:5432?password=a@b, what passes for the credentials leaves b to be the host.
	shown := []string{credentials, location}
	for pair := range strings.SplitSeq(query, "&") {
		if key, _, _ := strings.Cut(pair, "="); key != "password" && key != "sslpassword" {
			shown = append(shown, pair)
		}
	}
	queryInBrackets := strings.LastIndex(location, "[") > strings.LastIndex(location, "]")
	return strings.Contains(rest, "@") || strings.Contains(user, "?") || queryInBrackets ||
		slices.ContainsFunc(shown, func(part string) bool { return strings.Contains(strings.ToLower(part), "password=") })
}

// withoutURL keeps only the reason of a parse error, since pgx masks the
// password in it on a best-effort basis.
func withoutURL(err error) error {
	failure, ok := errors.AsType[*pgconn.ParseConfigError](err)
	if !ok {
		return errMalformed
	}
	failure.ConnString = ""
	reason := strings.TrimPrefix(failure.Error(), "cannot parse ``: ")
	if strings.HasPrefix(reason, "failed to parse as URL") {
		return errMalformed // The rest quotes whichever part did not parse.
	}
	return fmt.Errorf("the URL cannot be used: %s", reason)
}

// nameOf is built from parsed fields, so nothing else in the URL can reach it.
func nameOf(config *pgconn.Config) string {
	hosts := []string{net.JoinHostPort(config.Host, strconv.Itoa(int(config.Port)))}
	for _, other := range config.Fallbacks {
		hosts = append(hosts, net.JoinHostPort(other.Host, strconv.Itoa(int(other.Port))))
	}
	return "postgres://" + strings.Join(slices.Compact(hosts), ",") + "/" + cmp.Or(config.Database, config.User)
}
