package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/state"
	"github.com/picokafka/picokafka/cmd/picokafka/internal/certs"
	"github.com/picokafka/picokafka/cmd/picokafka/internal/metrics"
	"github.com/picokafka/picokafka/groups"
	"github.com/picokafka/picokafka/storage/vfs"
)

// node is a recovered broker with its listeners bound.
type node struct {
	flags       *serveFlags
	logger      *slog.Logger
	backends    *backends
	listeners   map[string]net.Listener // By flag.
	connections connections
	self        state.Node
	broker      *broker.Broker
	metrics     *metrics.Registry
	serving     atomic.Bool

	certs       *certs.Keeper // Nil with no TLS file.
	stopReloads func()
}

// startNode takes the database's lock and the ports before it touches any data,
// so that a second process changes nothing.
func startNode(ctx context.Context, f *serveFlags, disk vfs.FS, logger *slog.Logger) (_ *node, err error) {
	plan, err := planBackends(f, disk, logger)
	if err != nil {
		return nil, err
	}
	bootstrap, err := f.bootstrapToken()
	if err != nil {
		return nil, err
	}
	n := &node{flags: f, logger: logger, backends: plan, listeners: map[string]net.Listener{}, metrics: metrics.New(), stopReloads: func() {}}
	plan.observeS3 = n.metrics.ObserveS3
	defer func() {
		if err != nil {
			_ = n.release()
		}
	}()
	if err := n.loadCerts(ctx); err != nil {
		return nil, err
	}
	db, err := plan.db(ctx)
	if err != nil {
		return nil, err
	}
	if err := n.listen(); err != nil {
		return nil, err
	}
	bucket, err := plan.bucket(ctx)
	if err != nil {
		return nil, fmt.Errorf("--storage: %w", err)
	}
	wals, err := plan.wal(ctx)
	if err != nil {
		return nil, fmt.Errorf("--wal: %w", err)
	}
	schemaBucket, err := plan.schemas(ctx)
	if err != nil {
		return nil, fmt.Errorf("--schema-registry: %w", err)
	}
	n.broker, err = broker.Open(ctx, broker.Config{
		Settings: broker.Settings{
			ClusterID: f.ClusterID, AutoCreateTopics: f.AutoCreateTopics,
			DefaultPartitions: f.DefaultPartitions, ListLimit: f.KafkaListLimit,
			MaxStreams: f.MaxPartitions, MaxTxnTimeout: time.Duration(f.TransactionMaxTimeoutMs) * time.Millisecond,
		},
		Node: n.self, Epoch: f.NodeEpoch, DB: db, Bucket: bucket, WAL: wals, SchemaBucket: schemaBucket, Limits: f.limits(), Logger: logger,
		HeartbeatInterval: f.HeartbeatIntervalSec.duration(), NodeTimeout: f.NodeTimeoutSec.duration(), Bootstrap: bootstrap,
	})
	if err != nil {
		return nil, err
	}
	return n, nil
}

func (n *node) listen() error {
	f := n.flags
	if err := n.limitConnections(); err != nil {
		return err
	}
	for _, e := range f.endpoints() {
		listener, err := e.listen(f)
		if err != nil {
			return err
		}
		n.listeners[e.flag] = listener
	}
	n.self = state.Node{ID: f.NodeID, Slots: f.Slots, HTTPAddress: cmp.Or(f.HTTPAddress, f.scheme()+reachableAt(f.Listen, n.listeners[httpFlag]))}
	if !f.NoKafka {
		n.self.KafkaAddress = cmp.Or(f.KafkaAdvertise, reachableAt(f.KafkaListen, n.listeners[kafkaFlag]))
	}
	if !f.NoAdmin {
		n.self.AdminAddress = cmp.Or(f.AdminAddress, f.scheme()+reachableAt(f.AdminListen, n.listeners[adminFlag]))
	}
	return nil
}

func (n *node) release() error {
	n.stopReloads()
	for _, listener := range n.listeners {
		_ = listener.Close()
	}
	return n.backends.close()
}

// serve runs until ctx ends or something fails, and then stops everything.
func (n *node) serve(ctx context.Context) error {
	f := n.flags
	coordinator := groups.New(n.broker, groups.Config{
		InitialRebalanceDelay:     time.Duration(f.GroupInitialRebalanceDelayMs) * time.Millisecond,
		ConsumerHeartbeatInterval: time.Duration(f.GroupConsumerHeartbeatIntervalMs) * time.Millisecond,
		ConsumerSessionTimeout:    time.Duration(f.GroupConsumerSessionTimeoutMs) * time.Millisecond,
		MaxGroups:                 f.MaxGroups,
		Logger:                    n.logger,
	})
	servers := n.newServers(coordinator)
	failed := make(chan error, len(n.listeners))
	n.serving.Store(true)
	n.warnOfExposure(ctx)
	for _, e := range f.endpoints() {
		server, listener := servers[e.flag], n.secured(e)
		go func() { failed <- fmt.Errorf("%s: %w", e.flag, cmp.Or(server.Serve(listener), net.ErrClosed)) }()
	}
	n.backends.warn()
	n.logStart()

	var err error
	select {
	case <-ctx.Done():
		n.leave(ctx)
	case err = <-failed:
	case <-n.broker.Done():
		err = n.broker.Err()
	case <-coordinator.Done():
		err = coordinator.Err()
	}
	n.serving.Store(false)
	coordinator.StopTimers()
	n.withTimeout(ctx, func(ctx context.Context) {
		var stopping sync.WaitGroup
		for _, server := range servers {
			// One that runs out of time cuts its connections, which loses nothing acknowledged.
			stopping.Go(func() { _ = server.Shutdown(ctx) })
		}
		stopping.Wait()
	})
	coordinator.Close()
	n.withTimeout(ctx, func(ctx context.Context) { err = cmp.Or(err, n.broker.Close(ctx)) })
	return cmp.Or(err, n.release())
}

// leave gives the node's streams to its peers, and load balancers time to notice, while it still serves.
func (n *node) leave(ctx context.Context) {
	n.logger.Info("stopping")
	n.serving.Store(false)
	drained := time.After(n.flags.ShutdownDrainSec.duration())
	n.withTimeout(ctx, func(ctx context.Context) {
		if err := n.broker.Leave(ctx); err != nil {
			n.logger.Warn("could not hand over every stream, so peers will take the rest", "err", err)
		}
	})
	<-drained
}

func (n *node) withTimeout(ctx context.Context, step func(context.Context)) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), n.flags.ShutdownTimeoutSec.duration())
	defer cancel()
	step(ctx)
}

func (n *node) logStart() {
	logger := n.logger.With("node", n.self.ID, "http", n.self.HTTPAddress)
	if n.self.KafkaAddress != "" {
		logger = logger.With("kafka", n.self.KafkaAddress)
	}
	if admin := n.listeners[adminFlag]; admin != nil {
		logger = logger.With("admin", n.flags.scheme()+admin.Addr().String())
	}
	logger.Info("serving", "maxConnections", n.connections.maxClients)
}
