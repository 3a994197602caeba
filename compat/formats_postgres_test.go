//go:build realtools

package compat

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"
)

// installInPostgres prepares a node on the fixture's bucket and database. Nodes
// take their time from the database, so clock, an SQL expression, is theirs.
func (f fixture) installInPostgres(t *testing.T, v *servers, clock string) *node {
	t.Helper()
	s, ctx := v.newSite(t, walInPostgres), deadline(t)
	conn, err := pgx.Connect(ctx, s.meta)
	check(t, err)
	defer conn.Close(ctx)
	ownNow := fmt.Sprintf("CREATE FUNCTION public.now() RETURNS timestamptz LANGUAGE sql AS $$SELECT %s$$", clock)
	check(t, conn.PgConn().Exec(ctx, string(f["database.sql"])+ownNow).Close())
	s.meta += "&search_path=public,pg_catalog"
	return f.install(t, s)
}

const decadesLater = "pg_catalog.now() + interval '30 years'"

func (f fixture) momentOfTheKill(t *testing.T) string {
	return fmt.Sprintf("'%s'::timestamptz", time.UnixMilli(f.facts(t).KilledAtMs).UTC().Format(time.RFC3339Nano))
}

// describeShortLived is what a node forgets within a day: open transactions, and producers.
func describeShortLived(t *testing.T, n *node) []string {
	t.Helper()
	n.Flags = slices.Concat(n.Flags, stillFlags)
	n.start(t)
	d, admin := &description{t: t, n: n}, newAdmin(t, n.KafkaAddr)
	for _, era := range eras {
		id := era + ".txns"
		txns, err := admin.DescribeTransactions(deadline(t), id)
		check(t, err)
		stable, err := admin.ListCommittedOffsets(deadline(t), id)
		check(t, err)
		d.addf("transaction %s %s timeout=%d in %v, stable=%d", id, txns[id].State, txns[id].TimeoutMillis, txns[id].Topics.Sorted(), stable[id][0].Offset)
		producers, err := admin.DescribeProducers(deadline(t), kadm.TopicsSet{id: {0: {}}, era + ".codecs": {0: {}}})
		check(t, err)
		for _, p := range producers.SortedProducers() {
			d.addf("producer in %s sequence=%d open=%d", p.Topic, p.LastSequence, p.CurrentTxnStartOffset)
		}
		path := "/_ds/" + era + "/produced"
		d.probe("a retry", http.MethodPost, path, "b", asProducer("", 3, 1)...)
		d.probe("an older epoch", http.MethodPost, path, "x", asProducer("", 2, 0)...)
	}
	n.stop(t)
	return d.lines
}

func TestFixturesOnPostgresOpenWhole(t *testing.T) {
	v := inParallel(t)
	eachRelease(t, func(t *testing.T, dir string) {
		f := readFixture(t, dir, "s3-postgres")
		t.Run("decades later", func(t *testing.T) {
			t.Parallel()
			n := f.installInPostgres(t, v, decadesLater)
			f.expectWhole(t, dir, n)
			expectContains(t, "the log", n.Stderr(), "clock differs")
		})
		t.Run("at the moment of the kill", func(t *testing.T) {
			t.Parallel()
			n := f.installInPostgres(t, v, f.momentOfTheKill(t))
			expectGolden(t, filepath.Join(dir, "short-lived.txt"), describeShortLived(t, n))
		})
	})
}
