package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/picokafka/picokafka/compat/launch"
)

// rig is the servers that the suites on S3 share.
type rig struct {
	options
	work, binary string
	minio        *launch.MinIO
	buckets      atomic.Int32

	startingPostgres sync.Mutex
	postgres         *launch.Postgres // Nil until a suite needs it.
}

func startRig(ctx context.Context, opts options, work string) (r *rig, err error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	r = &rig{options: opts, work: work}
	if r.binary, err = launch.BuildPico(ctx, work, false); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(work, "minio-")
	if err != nil {
		return nil, err
	}
	r.minio, err = launch.StartMinIO(ctx, dir)
	return r, err
}

func (r *rig) close() {
	r.minio.Kill()
	if r.postgres != nil {
		r.postgres.Close()
	}
}

// postgresServer has Postgres's default settings, fsync among them.
func (r *rig) postgresServer(ctx context.Context) (_ *launch.Postgres, err error) {
	r.startingPostgres.Lock()
	defer r.startingPostgres.Unlock()
	if r.postgres == nil {
		r.postgres, err = launch.StartPostgres(ctx)
	}
	return r.postgres, err
}

func (r *rig) newDatabase(ctx context.Context) (url string, err error) {
	server, err := r.postgresServer(ctx)
	if err != nil {
		return "", err
	}
	return server.NewDatabase(ctx)
}

// bucket has a proxy of its own, so that its requests are counted apart.
type bucket struct {
	name  string
	proxy *launch.Proxy
}

func (r *rig) newBucket(ctx context.Context) (b bucket, err error) {
	b.name = fmt.Sprintf("bench-%d", r.buckets.Add(1))
	if err := r.minio.CreateBucket(ctx, b.name); err != nil {
		return b, err
	}
	b.proxy, err = launch.StartProxy(r.minio.Addr, r.s3Delay)
	return b, err
}

// setup is how a node differs from the defaults. Its data is always on S3.
type setup struct {
	name                          string
	bucketParams                  string
	fileWAL                       bool
	postgresWAL, postgresMetadata bool
	flags                         []string
}

var (
	onS3WAL       = setup{name: "S3 WAL"}
	onSlowS3WAL   = setup{name: "S3 WAL, batchInterval=1000", bucketParams: "&batchInterval=1000"}
	onPostgresWAL = setup{name: "Postgres WAL", postgresWAL: true, postgresMetadata: true}
	onFileWAL     = setup{name: "file WAL", fileWAL: true}
)

// The WALs' default batch intervals, on which limits are based.
const (
	s3BatchInterval       = 250 * time.Millisecond
	postgresBatchInterval = time.Millisecond
)

type node struct {
	*launch.Pico
	bucket
	database string // Its URL, if the node uses Postgres.
}

// withNode runs work against a new node in a new bucket.
func (r *rig) withNode(ctx context.Context, s setup, work func(context.Context, *node) error) error {
	b, err := r.newBucket(ctx)
	if err != nil {
		return err
	}
	defer b.proxy.Close()
	n, err := r.newNode(ctx, s, b)
	if err != nil {
		return err
	}
	if err := n.start(ctx); err != nil {
		return err
	}
	defer func() { n.Kill() }() // Whichever process is the latest.
	return work(ctx, n)
}

// withLiveNode is for work that does not restart the node.
func (r *rig) withLiveNode(ctx context.Context, s setup, work func(context.Context, *node) error) error {
	return r.withNode(ctx, s, func(ctx context.Context, n *node) error {
		return whileAlive(ctx, n.Process, func(ctx context.Context) error { return work(ctx, n) })
	})
}

func (r *rig) newNode(ctx context.Context, s setup, b bucket) (n *node, err error) {
	n = &node{bucket: b}
	dir := filepath.Join(r.work, b.name)
	if err := os.Mkdir(dir, 0o755); err != nil {
		return nil, err
	}
	uri := fmt.Sprintf("s3://%s?region=%s&endpoint=%s&pathStyle=true%s", b.name, launch.MinIORegion, b.proxy.Endpoint(), s.bucketParams)
	if n.Pico, err = launch.NewPico(r.binary, dir, "--storage", uri); err != nil {
		return nil, err
	}
	if s.postgresWAL || s.postgresMetadata {
		if n.database, err = r.newDatabase(ctx); err != nil {
			return nil, err
		}
	}
	if s.postgresMetadata {
		n.Flags = append(n.Flags, "--meta-url", n.database)
	}
	if s.postgresWAL {
		n.Flags = append(n.Flags, "--wal", n.database)
	}
	if s.fileWAL {
		n.Flags = append(n.Flags, "--wal", "file://./wal")
	}
	n.Flags, n.Env = append(append(n.Flags, s.flags...), r.picoFlags...), r.minio.Env()
	return n, nil
}

func (n *node) start(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	return n.Start(ctx)
}

// restart flushes the WAL and empties the caches.
func (n *node) restart(ctx context.Context, moreFlags ...string) error {
	if err := n.Terminate(ctx); err != nil {
		return errors.Join(errors.New("the broker did not stop cleanly"), err)
	}
	n.Flags = append(n.Flags, moreFlags...)
	return n.start(ctx)
}
