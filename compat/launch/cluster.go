package launch

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

// ClusterConfig says what a cluster is made of. Only Binary and Dir are required.
type ClusterConfig struct {
	Binary string
	Dir    string // An empty folder, for those of the nodes.

	// Postgres gets a new database. If it is nil, the cluster starts a server of its own.
	Postgres *Postgres
	// MinIO gets a new bucket. If it is nil, the data is in a folder that the nodes share.
	MinIO *MinIO
	// S3Endpoint is the URL at which nodes reach MinIO, such as a Proxy's. By default it is MinIO's own.
	S3Endpoint string
	// WALInPostgres puts the WAL in the database. Otherwise it is beside the data.
	WALInPostgres bool

	// Certificate, if set, puts every listener behind TLS.
	Certificate *Certificate
	// RootToken, if set, is the bootstrap token, and every listener asks for tokens.
	RootToken string

	Flags []string // For every node. They can override what the cluster sets.
	Env   []string
}

// PicoCluster is picokafka nodes that share a database and a bucket.
// Kill, Terminate, Pause and Start a node through its Pico.
type PicoCluster struct {
	Nodes    []*Pico // The node with id n is at index n-1.
	Postgres *Postgres
	MetaURL  string // The database, with its password.

	binary, dir  string
	flags, env   []string
	ownsPostgres bool
	certificate  *Certificate
	rootToken    string
}

// StartCluster starts n nodes at once, and returns when all are ready.
func StartCluster(ctx context.Context, config ClusterConfig, n int) (*PicoCluster, error) {
	c, err := NewCluster(ctx, config, n)
	if err != nil {
		return nil, err
	}
	if err := c.Start(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// NewCluster makes the database and the bucket, and prepares n nodes without starting them.
func NewCluster(ctx context.Context, config ClusterConfig, n int) (_ *PicoCluster, err error) {
	c := &PicoCluster{Postgres: config.Postgres, binary: config.Binary, ownsPostgres: config.Postgres == nil}
	c.certificate, c.rootToken = config.Certificate, config.RootToken
	defer func() {
		if err != nil {
			c.Close()
		}
	}()
	if c.dir, err = filepath.Abs(config.Dir); err != nil {
		return nil, err
	}
	if c.ownsPostgres {
		if c.Postgres, err = StartPostgres(ctx); err != nil {
			return nil, err
		}
	}
	if err := c.provision(ctx, config); err != nil {
		return nil, err
	}
	for range n {
		if _, err := c.Add(); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (c *PicoCluster) provision(ctx context.Context, config ClusterConfig) (err error) {
	if c.MetaURL, err = c.Postgres.NewDatabase(ctx); err != nil {
		return err
	}
	// As variables, which keeps the password out of the list of processes.
	c.env = []string{"PICO_META_URL=" + c.MetaURL}
	if config.WALInPostgres {
		c.env = append(c.env, "PICO_WAL="+c.MetaURL)
	}
	storage := "file://" + filepath.Join(c.dir, "objects")
	if minio := config.MinIO; minio != nil {
		bucket, endpoint := "cluster-"+strings.ToLower(rand.Text()[:10]), cmp.Or(config.S3Endpoint, minio.Endpoint())
		if err := minio.CreateBucket(ctx, bucket); err != nil {
			return err
		}
		storage = fmt.Sprintf("s3://%s?endpoint=%s&pathStyle=true", bucket, endpoint)
		c.env = append(c.env, minio.Env()...)
	}
	c.env = append(c.env, config.Env...)
	c.flags = append([]string{"--storage=" + storage}, config.Flags...)
	return nil
}

// Add prepares a node with the next id. It does not start it.
func (c *PicoCluster) Add() (*Pico, error) {
	id := len(c.Nodes) + 1
	dir := filepath.Join(c.dir, fmt.Sprint("node-", id))
	if err := os.Mkdir(dir, 0o755); err != nil {
		return nil, err
	}
	node, err := NewPico(c.binary, dir, slices.Concat([]string{fmt.Sprint("--node-id=", id)}, c.flags)...)
	if err != nil {
		return nil, err
	}
	node.Env = slices.Clone(c.env)
	if c.certificate != nil {
		node.UseTLS(c.certificate)
	}
	if c.rootToken != "" {
		node.RequireTokens(c.rootToken)
	}
	c.Nodes = append(c.Nodes, node)
	return node, nil
}

// Node returns the node with an id, counted from 1.
func (c *PicoCluster) Node(id int32) *Pico { return c.Nodes[id-1] }

// KafkaAddrs returns every node's Kafka address, to seed a client with.
func (c *PicoCluster) KafkaAddrs() []string {
	addrs := make([]string, len(c.Nodes))
	for i, node := range c.Nodes {
		addrs[i] = node.KafkaAddr
	}
	return addrs
}

// Start starts, all at once, each node that is not running.
func (c *PicoCluster) Start(ctx context.Context) error {
	var starting errgroup.Group
	for i, node := range c.Nodes {
		if !node.Running() {
			starting.Go(func() error { return aboutNode(i, node.Start(ctx)) })
		}
	}
	return starting.Wait()
}

// Terminate sends SIGTERM to each running node, all at once, and returns nil if they exit with status 0.
func (c *PicoCluster) Terminate(ctx context.Context) error {
	var stopping []int
	for i, node := range c.Nodes {
		if node.Running() {
			node.RequestStop()
			stopping = append(stopping, i)
		}
	}
	var err error
	for _, i := range stopping {
		err = errors.Join(err, aboutNode(i, c.Nodes[i].Wait(ctx)))
	}
	return err
}

func aboutNode(index int, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("node %d: %w", index+1, err)
}

// Logs returns what each node has logged in its latest run.
func (c *PicoCluster) Logs() string {
	var logs strings.Builder
	for i, node := range c.Nodes {
		if node.Process != nil {
			fmt.Fprintf(&logs, "--- node %d\n%s", i+1, node.Stderr())
		}
	}
	return logs.String()
}

// Close kills the nodes, and the Postgres server if it is the cluster's own.
func (c *PicoCluster) Close() {
	for _, node := range c.Nodes {
		if node.Process != nil {
			node.Kill()
		}
	}
	if c.ownsPostgres && c.Postgres != nil {
		c.Postgres.Close()
	}
}
