package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	goalCommits = 3
	lowLoadRest = 5 * time.Millisecond
)

// otherWALs measures the Postgres WAL and the file WAL, with data on S3.
func (r *rig) otherWALs(ctx context.Context, s *sheet) error {
	s.note("Appends of %d bytes take turns with the bare writes, %s apart. Bulk loads are on one partition.", smallRecordBytes, lowLoadRest)
	for _, wal := range []struct {
		setup
		latency func(context.Context, *node, *sheet) error
	}{{onPostgresWAL, r.postgresLatency}, {onFileWAL, r.fileLatency}} {
		err := r.withLiveNode(ctx, wal.setup, func(ctx context.Context, n *node) error { return wal.latency(ctx, n, s) })
		if err != nil {
			return fmt.Errorf("%s: %w", wal.name, err)
		}
		size := int64(r.s3Size) / 4
		run, err := r.writeAndReadCold(ctx, wal.setup, tunedProducer, size, 0, nil)
		if err != nil {
			return fmt.Errorf("%s: %w", wal.name, err)
		}
		s.add(fmt.Sprintf("%s, produce %s, %s", wal.name, byteSize(size), tunedProducer.name), run.produced.rate(), mibPerSecond)
		s.note("%s:\t%s", wal.name, run.produced)
	}
	return nil
}

func (r *rig) postgresLatency(ctx context.Context, n *node, s *sheet) error {
	conn, err := pgx.Connect(ctx, n.database)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	if _, err := conn.Exec(ctx, "CREATE TABLE bare (value bytea)"); err != nil {
		return err
	}
	appends, commits, err := r.atLowLoad(ctx, n, func(ctx context.Context, n int) error {
		_, err := conn.Exec(ctx, "INSERT INTO bare VALUES ($1)", nthValue(n, smallRecordBytes))
		return err
	})
	if err != nil {
		return err
	}
	s.add("bare commit, median", commits.median(), milliseconds)
	s.judge("Postgres WAL, append, median", appends.median(), milliseconds,
		atMost(inMs(postgresBatchInterval)+goalCommits*commits.median(), "the batch interval + 3 bare commits"))
	s.add("  p99", appends.quantile(0.99), milliseconds)
	return nil
}

func (r *rig) fileLatency(ctx context.Context, n *node, s *sheet) error {
	file, err := os.Create(filepath.Join(n.Dir, "bare"))
	if err != nil {
		return err
	}
	defer file.Close()
	appends, syncs, err := r.atLowLoad(ctx, n, func(_ context.Context, n int) error {
		if _, err := file.Write(nthValue(n, smallRecordBytes)); err != nil {
			return err
		}
		return file.Sync()
	})
	if err != nil {
		return err
	}
	s.add("bare write and fsync, median", syncs.median(), milliseconds)
	s.add("file WAL, append, median", appends.median(), milliseconds)
	s.add("  p99", appends.quantile(0.99), milliseconds)
	return nil
}

func (r *rig) atLowLoad(ctx context.Context, n *node, reference operation) (appends, ofReference latencies, err error) {
	one, err := newSenders(ctx, n.KafkaAddr, "bench", 1)
	if err != nil {
		return nil, nil, err
	}
	defer one.close()
	syscall.Sync()
	return alternate(ctx, lowLoadRest, r.sample/2, one.send, reference)
}
