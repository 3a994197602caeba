//go:build realtools

package compat

import (
	"errors"
	"os/exec"
	"testing"
)

// The node runs on through each restart. The WALs take turns, since they share the server.
func TestANodeOutlivesRestartsOfItsServers(t *testing.T) {
	t.Parallel()
	v := startServers(t)
	t.Cleanup(v.stop)
	restarts := []func() error{
		func() error { return errors.Join(v.postgres.Stop(deadline(t)), v.postgres.Start(deadline(t))) },
		func() error { return errors.Join(v.postgres.Crash(deadline(t)), v.postgres.Start(deadline(t))) },
		func() error { v.minio.Kill(); return v.minio.Start(deadline(t)) },
	}
	for _, kind := range []walKind{walInDataBucket, walInOwnBucket, walInPostgres, walInFiles} {
		t.Run("WAL in "+string(kind), func(t *testing.T) {
			s := v.newSite(t, kind)
			// The cache is small so that the producer cannot get far while a server is away.
			n := s.startNode(t, busyUpkeep(frequentFlushes, "--wal-cache-size=1MiB")...)
			w := startWitness(t, n.KafkaAddr)
			for _, restart := range restarts {
				w.advance(t)
				check(t, restart())
			}
			w.expectStored(t, s, n)
		})
	}
}

// expectFenced waits for the node to stop by itself, and to say why.
func (n *node) expectFenced(t *testing.T, reason string) {
	t.Helper()
	err := n.Wait(deadline(t))
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 1 {
		t.Fatalf("got %v, want exit status 1", err)
	}
	n.running = false
	log := lines(n.Stderr())
	expectContains(t, "the last line", log[len(log)-1], "picokafka: ", reason)
}

func TestASecondProcessFencesTheFirst(t *testing.T) {
	v := inParallel(t)
	t.Run("idle", func(t *testing.T) {
		s := v.newSite(t, walInDataBucket)
		first := s.startNode(t, busyUpkeep()...) // It looks for a fence when upkeep runs.
		topic := createTopic(t, first.KafkaAddr, 1)
		sent := produce(t, first.KafkaAddr, sampleRecords(topic, "a", 10))
		second := s.startNode(t)
		first.expectFenced(t, "fenced")
		expectTopic(t, second.KafkaAddr, topic, sent)
	})
	t.Run("under load", func(t *testing.T) {
		v.eachWAL(t, func(t *testing.T, s *site) { testFencing(t, s, false) })
	})
	// The first cannot learn of its successor from the metadata, so the WAL's own fence must stop it.
	t.Run("cut off from the metadata", func(t *testing.T) {
		v.eachWAL(t, func(t *testing.T, s *site) { testFencing(t, s, true) })
	})
}

func testFencing(t *testing.T, s *site, cutOff bool) {
	route := startRelay(t, s.postgres.Addr)
	flags, reason := []string{"--meta-url=" + route.Reroute(s.meta), frequentFlushes}, "session"
	first, second := s.startNode(t, flags...), s.newNode(t)
	topic := createTopic(t, first.KafkaAddr, 4)
	producer := startLoad(t, first.KafkaAddr, topic, smallBatches)
	producer.awaitMore(t, 1000)
	if s.kind == walInFiles {
		// A file lock cannot be taken from a live process, so there it is the second that yields.
		second.expectRefusal(t, "locked by another process")
		producer.awaitMore(t, 1000)
		expectTopic(t, first.KafkaAddr, topic, producer.finish(t))
		return
	}
	if cutOff {
		route.cut(t)
		reason = "taken over"
	}
	second.start(t)
	first.expectFenced(t, reason)
	check(t, producer.client.UpdateSeedBrokers(second.KafkaAddr))
	producer.awaitMore(t, 1000)
	expectTopic(t, second.KafkaAddr, topic, producer.finish(t))
}

func TestPostgresFaultsPushBackAndPass(t *testing.T) {
	v := inParallel(t)
	for name, fault := range map[string]func(*testing.T, *site, *relay) (heal func()){
		"down": func(t *testing.T, _ *site, r *relay) func() { return r.cut(t) },
		"slow": func(t *testing.T, _ *site, r *relay) func() { return r.stall(t) },
		"full": refuseConnections,
	} {
		for _, kind := range []walKind{walInDataBucket, walInPostgres} {
			t.Run(name+", WAL in "+string(kind), func(t *testing.T) {
				t.Parallel()
				s, route := v.newSite(t, kind), startRelay(t, v.postgres.Addr)
				n := s.startNode(t, "--meta-url="+route.Reroute(s.meta), "--wal="+route.Reroute(s.wal), smallestCache)
				expectBackPressure(t, s, n, func() func() { return fault(t, s, route) }, func() {
					expectRetriable(t, "creating a topic", createWithin(t, n.KafkaAddr, "late"))
				})
			})
		}
	}
}

// refuseConnections makes Postgres answer "too many connections".
func refuseConnections(t *testing.T, s *site, r *relay) (heal func()) {
	role := query[string](t, s, "SELECT quote_ident(current_user)")[0]
	check(t, s.postgres.Exec(deadline(t), "ALTER ROLE "+role+" CONNECTION LIMIT 0"))
	r.cut(t)()
	return untilTestEnds(t, func() { check(t, s.postgres.Exec(deadline(t), "ALTER ROLE "+role+" CONNECTION LIMIT -1")) })
}
