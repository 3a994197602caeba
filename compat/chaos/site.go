package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/picokafka/picokafka/compat/launch"
)

const (
	nodeCount   = 3
	nodeTimeout = 2 * time.Second
	bucket      = "chaos"
)

type walKind string

const (
	fileWAL     walKind = "file"
	s3WAL       walKind = "s3"
	postgresWAL walKind = "postgres"
)

var allWALs = []walKind{fileWAL, s3WAL, postgresWAL}

// nodeFlags make flushes, merges, deletions and reads from the bucket frequent enough to meet the faults.
var nodeFlags = []string{
	"--heartbeat-interval-sec=0.25", fmt.Sprint("--node-timeout-sec=", nodeTimeout.Seconds()),
	"--wal-upload-interval-ms=2000", "--upkeep-interval-sec=2", "--delete-grace-sec=2", "--wal-cache-size=1MiB", "--block-cache-size=1MiB",
	"--group-initial-rebalance-delay-ms=0", "--group-consumer-heartbeat-interval-ms=500",
	fmt.Sprint("--group-consumer-session-timeout-ms=", sessionTimeout.Milliseconds()),
}

// site is the servers and the nodes, and the relays between them and from their clients.
type site struct {
	dir      string
	rec      *recorder
	postgres *launch.Postgres
	minio    *launch.MinIO
	servers  map[target]*victim
	nodes    []*node
	relays   []*launch.Relay

	stopSupervising context.CancelFunc
	supervising     sync.WaitGroup
}

// startSite returns before the nodes are ready.
func startSite(ctx context.Context, wal walKind, binary, dir string, rec *recorder) (*site, error) {
	supervised, stop := context.WithCancel(ctx)
	s := &site{dir: dir, rec: rec, stopSupervising: stop}
	database, err := s.startServers(ctx)
	for id := 1; id <= nodeCount && err == nil; id++ {
		err = s.addNode(id, wal, binary, database)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	for _, n := range s.nodes {
		s.supervising.Go(func() { n.supervise(supervised) })
	}
	return s, nil
}

func (s *site) startServers(ctx context.Context) (database string, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var starting errgroup.Group
	starting.Go(func() (err error) {
		if s.minio, err = launch.StartMinIO(ctx, s.dir); err != nil {
			return err
		}
		return s.minio.CreateBucket(ctx, bucket)
	})
	starting.Go(func() (err error) {
		// Connections that a relay holds open count too.
		if s.postgres, err = launch.StartPostgres(ctx, "max_connections=300"); err == nil {
			database, err = s.postgres.NewDatabase(ctx)
		}
		return err
	})
	err = starting.Wait()
	s.servers = map[target]*victim{postgresServer: s.serverVictim(postgresServer, s.postgres), minioServer: s.serverVictim(minioServer, s.minio)}
	return database, err
}

func (s *site) addNode(id int, wal walKind, binary, database string) error {
	pico, err := launch.NewPico(binary, s.dir, nodeFlags...)
	if err != nil {
		return err
	}
	relayTo := func(addr string) *launch.Relay {
		relay, failure := launch.StartRelay(addr)
		if err = errors.Join(err, failure); failure == nil {
			s.relays = append(s.relays, relay)
		}
		return relay
	}
	toPostgres, toS3, toKafka, toHTTP := relayTo(s.postgres.Addr), relayTo(s.minio.Addr), relayTo(pico.KafkaAddr), relayTo(pico.HTTPAddr)
	if err != nil {
		return err
	}
	n := &node{name: fmt.Sprint("node ", id), pico: pico, rec: s.rec, kafkaAddr: toKafka.Addr, url: toHTTP.Reroute(pico.URL(""))}
	if n.log, err = os.Create(filepath.Join(s.dir, fmt.Sprintf("node-%d.log", id))); err != nil {
		return err
	}
	s.nodes = append(s.nodes, n)

	storage := fmt.Sprintf("s3://%s?endpoint=%s&pathStyle=true", bucket, toS3.Reroute(s.minio.Endpoint()))
	pico.Log, pico.Env = n.log, append(s.minio.Env(), "PICO_META_URL="+toPostgres.Reroute(database))
	switch wal {
	case fileWAL:
		pico.Env = append(pico.Env, "PICO_WAL=file://"+filepath.Join(s.dir, "wal")) // Shared, so that peers can take over.
	case s3WAL:
		storage += "&batchInterval=100&maxInflightUploadCount=4"
	case postgresWAL:
		pico.Env = append(pico.Env, "PICO_WAL="+toPostgres.Reroute(database))
	}
	routing := "redirect"
	if id == nodeCount {
		routing = "local"
	}
	pico.Flags = slices.Concat(pico.Flags, []string{
		fmt.Sprint("--node-id=", id), "--storage=" + storage, "--kafka-advertise=" + n.kafkaAddr, "--http-address=" + n.url, "--routing=" + routing,
	})

	link := func(name target, relays ...*launch.Relay) *victim {
		return linkVictim(fmt.Sprintf("%s, %s", n.name, name), relays...)
	}
	postgres, s3 := link(postgresLink, toPostgres), link(s3Link, toS3)
	n.victims = map[target][]*victim{
		nodeProcess: {{name: n.name, suffer: n.suffer}}, clientLink: {link(clientLink, toKafka, toHTTP)},
		postgresLink: {postgres}, s3Link: {s3}, storageLinks: {postgres, s3},
	}
	return nil
}

func (s *site) kafkaAddrs() (addrs []string) {
	for _, n := range s.nodes {
		addrs = append(addrs, n.kafkaAddr)
	}
	return addrs
}

func (s *site) anyNode() *node { return s.nodes[rand.IntN(len(s.nodes))] }

// keep adds to a file that helps to explain a failure. The verdict does not depend on it.
func (s *site) keep(name string, content io.Reader) {
	file, err := os.OpenFile(filepath.Join(s.dir, name), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o644)
	if err == nil {
		_, err = io.Copy(file, content)
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		s.rec.note("cannot keep %s: %v", name, err)
	}
}

func (s *site) saveLog(name target, v server) {
	s.keep(strings.ToLower(string(name))+".log", strings.NewReader(v.Stderr()))
}

// saveGoroutines shows where each node that still answers is waiting.
func (s *site) saveGoroutines(ctx context.Context) {
	for i, n := range s.nodes {
		if reply, err := call(ctx, http.MethodGet, n.pico.AdminURL("/debug/pprof/goroutine?debug=2"), nil, ""); err == nil {
			s.keep(fmt.Sprintf("node-%d.goroutines", i+1), strings.NewReader(reply.body))
		}
	}
}

func (s *site) close() {
	s.stopSupervising()
	s.supervising.Wait()
	for _, n := range s.nodes {
		n.log.Close()
	}
	for _, relay := range s.relays {
		relay.Close()
	}
	if s.minio != nil {
		s.minio.Kill()
		s.saveLog(minioServer, s.minio)
	}
	if s.postgres != nil {
		s.postgres.Close()
		s.saveLog(postgresServer, s.postgres)
	}
}
