//go:build realtools

package compat

import "testing"

func TestCheckChangesNoTable(t *testing.T) {
	s := inParallel(t).newSite(t, walInPostgres)
	n := s.newNode(t)
	expectContains(t, "the reason", n.runCheck(t, 1).Stderr(), "no picokafka tables")
	expectEqual(t, "tables", len(query[string](t, s, "SELECT tablename::text FROM pg_tables WHERE schemaname = current_schema")), 0)

	n.leaveRecordsEverywhere(t)
	n.crash(t)
	// The server now refuses any write, even one that would leave the rows as they are.
	role := query[string](t, s, "SELECT quote_ident(current_user)")[0]
	check(t, s.postgres.Exec(deadline(t), "ALTER ROLE "+role+" SET default_transaction_read_only = on",
		"SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE usename = '"+role+"'"))
	before := s.dumpDatabase(t)
	report := n.expectSound(t)
	s.expectNoSecret(t, "the report", report)
	expectContains(t, "the report", report, "only in its WAL", " objects=1 ")
	expectEqual(t, "the database is the same", s.dumpDatabase(t) == before, true)
}
