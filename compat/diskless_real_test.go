//go:build realtools

package compat

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/picokafka/picokafka/compat/launch"
)

// shared is one MinIO and one Postgres, which take seconds to start, for all tests that do not restart them.
var shared struct {
	sync.Mutex
	*servers
	users int
}

// inParallel marks the test as parallel and returns the shared servers. It takes them first:
// then every test has done so before any ends, and the last to end stops them.
func inParallel(t *testing.T) *servers {
	t.Helper()
	v := useShared(t)
	t.Parallel()
	return v
}

func useShared(t *testing.T) *servers {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.users == 0 {
		shared.servers = startServers(t)
	}
	shared.users++
	t.Cleanup(func() {
		shared.Lock()
		defer shared.Unlock()
		if shared.users--; shared.users == 0 {
			shared.stop()
		}
	})
	return shared.servers
}

// startServers starts MinIO and Postgres. If one is not installed it skips the test, or in CI fails it.
func startServers(t *testing.T) *servers {
	t.Helper()
	if *reference {
		t.Skip("needs picokafka")
	}
	v, ctx, dir := &servers{}, deadline(t), filepath.Join(scratch, "minio-"+rand.Text())
	check(t, os.Mkdir(dir, 0o755))
	var starting errgroup.Group
	starting.Go(func() (err error) {
		v.minio, err = launch.StartMinIO(ctx, dir)
		return err
	})
	starting.Go(func() (err error) {
		v.postgres, err = launch.StartPostgres(ctx, "max_connections=500") // Many cores run many nodes at once.
		return err
	})
	if err := starting.Wait(); err != nil {
		v.stop()
		if missing := errors.Is(err, launch.ErrNoMinIO) || errors.Is(err, exec.ErrNotFound); missing && os.Getenv("CI") != "true" {
			t.Skip(err)
		}
		t.Fatal(err)
	}
	v.endpoint, v.accessKey, v.secretKey = v.minio.Endpoint(), v.minio.AccessKey, v.minio.SecretKey
	return v
}

func (v *servers) stop() {
	if v.minio != nil {
		v.minio.Kill()
	}
	if v.postgres != nil {
		v.postgres.Close()
	}
}

// query returns the one column of a statement's rows, from the site's metadata database.
func query[T any](t *testing.T, s *site, statement string) []T {
	t.Helper()
	ctx := deadline(t)
	conn, err := pgx.Connect(ctx, s.meta+"&bytea_output=escape") // Stored text then shows as text.
	check(t, err)
	defer conn.Close(ctx)
	rows, _ := conn.Query(ctx, statement) // CollectRows has the error.
	values, err := pgx.CollectRows(rows, pgx.RowTo[T])
	check(t, err)
	return values
}

// dumpDatabase returns every row of every table, as text.
func (s *site) dumpDatabase(t *testing.T) string {
	t.Helper()
	var selects []string
	for _, table := range query[string](t, s, "SELECT quote_ident(tablename) FROM pg_tables WHERE schemaname = current_schema") {
		selects = append(selects, fmt.Sprintf("SELECT r::text FROM %s r", table))
	}
	return strings.Join(query[string](t, s, strings.Join(selects, " UNION ALL ")), "\n")
}

// relay stands between nodes and Postgres.
type relay struct{ *launch.Relay }

func startRelay(t *testing.T, target string) *relay {
	t.Helper()
	r, err := launch.StartRelay(target)
	check(t, err)
	t.Cleanup(r.Close)
	return &relay{r}
}

// cut drops every connection, and each new one, until heal is called or the test ends.
func (r *relay) cut(t *testing.T) (heal func()) { return r.spoil(t, launch.Cut) }

// stall holds every byte back, and delivers it late.
func (r *relay) stall(t *testing.T) (heal func()) { return r.spoil(t, launch.Silent) }

func (r *relay) spoil(t *testing.T, fault launch.LinkFault) (heal func()) {
	r.Set(fault)
	return untilTestEnds(t, func() { r.Set(launch.Healthy) })
}
