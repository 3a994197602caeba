package main

import (
	"context"
	"fmt"
	"time"

	"github.com/picokafka/picokafka/compat/launch"
)

const (
	clusterNodes = 3
	// goalClusterBytes makes "much data" more than the three nodes' caches hold of it.
	goalClusterBytes = 2 * gib

	goalFailoverMs = 8000
	goalMoveMs     = 1000
)

// clusterSuite measures how long writes wait when partitions change hands.
func (r *rig) clusterSuite(ctx context.Context, s *sheet) error {
	for _, wal := range []setup{onS3WAL, onPostgresWAL} {
		if err := r.waitsOn(ctx, wal, s); err != nil {
			return fmt.Errorf("%s: %w", wal.name, err)
		}
	}
	s.note("The longest wait of any write, from when it was due. Three nodes with default flags, and one topic of %d partitions.", r.streams)
	s.note("One idempotent client, which retries and refreshes metadata after %s, writes %d bytes to each partition every %s, and to one %d times a second.",
		clientBackoff, smallRecordBytes, r.sweep(), time.Second/writerTick)
	s.note("Much data: %s over all partitions and %s in the one that is transferred, and %s more to the node in question just before each event.",
		byteSize(r.spreadBytes()), byteSize(r.spreadBytes()/2), byteSize(r.burstBytes()))
	s.note("kill -9 is of the node that runs maintenance. A join lasts until the node has its share.")
	return nil
}

// sweep is the time in which every partition is written to.
func (r *rig) sweep() time.Duration { return r.sample * 2 / 15 }

func (r *rig) spreadBytes() int64 { return int64(r.s3Size) / 4 }

// burstBytes is, by default, most of what a node lets its WAL hold before it flushes.
func (r *rig) burstBytes() int64 { return int64(r.s3Size) / 32 }

func (r *rig) waitsOn(ctx context.Context, wal setup, s *sheet) error {
	proxy, err := launch.StartProxy(r.minio.Addr, r.s3Delay)
	if err != nil {
		return err
	}
	defer proxy.Close()
	config := launch.ClusterConfig{MinIO: r.minio, S3Endpoint: proxy.Endpoint(), WALInPostgres: wal.postgresWAL}
	return r.withCluster(ctx, config, clusterNodes, nil, func(c *cluster) error {
		w, err := newWriter(ctx, c, int32(r.streams), r.sweep())
		if err != nil {
			return err
		}
		defer w.client.Close()
		d := drill{cluster: c, writer: w, sheet: s, name: wal.name + ", little data", large: r.streams >= goalStreams}
		if err := w.fill(ctx, w.all(), smallRecordBytes, 0); err != nil {
			return err
		}
		if err := d.run(ctx); err != nil {
			return err
		}

		d.name, d.burstBytes, d.large = wal.name+", much data", r.burstBytes(), d.large && r.s3Size >= goalClusterBytes
		if err := d.rejoin(ctx); err != nil {
			return err
		}
		if err := w.fill(ctx, w.all(), bulkRecordBytes, r.spreadBytes()); err != nil {
			return err
		}
		if err := w.fill(ctx, []int32{hotPartition}, bulkRecordBytes, r.spreadBytes()/2); err != nil {
			return err
		}
		if err := d.run(ctx); err != nil {
			return err
		}
		return w.checkEnds(ctx)
	})
}

// drill takes a cluster through each event in which partitions change hands. It leaves one node dead.
type drill struct {
	*cluster
	writer     *writer
	sheet      *sheet
	name       string
	burstBytes int64
	large      bool // Enough so for a verdict.
}

func (d *drill) run(ctx context.Context) error {
	calm, err := d.writer.longestWait(ctx, func() error { return nil })
	if err != nil {
		return err
	}
	d.sheet.add(d.name+": no event", inMs(calm), wholeMilliseconds)

	leaders, err := d.writer.leaders(ctx)
	if err != nil {
		return err
	}
	source := leaders[hotPartition]
	err = d.measure(ctx, "a transfer", source, goalMoveMs, func() error { return d.transfer(ctx, writerTopic, hotPartition, d.after(source)) })
	if err != nil {
		return err
	}

	leaver := d.after(source)
	if err := d.measure(ctx, "a clean stop", leaver, goalMoveMs, func() error { return d.stop(ctx, leaver) }); err != nil {
		return err
	}
	if err := d.measure(ctx, "a join", source, goalMoveMs, func() error { return d.rejoin(ctx) }); err != nil {
		return err
	}

	victim, err := d.maintainer(ctx)
	if err != nil {
		return err
	}
	return d.measure(ctx, "kill -9", victim, goalFailoverMs, func() error { d.Node(victim).Kill(); return nil })
}

// measure times the writes around an event, which takes partitions from the node source.
func (d *drill) measure(ctx context.Context, name string, source int32, limitMs float64, event func() error) error {
	leaders, err := d.writer.leaders(ctx)
	if err != nil {
		return err
	}
	var led []int32
	for partition, leader := range leaders {
		if leader == source {
			led = append(led, int32(partition))
		}
	}
	if d.burstBytes > 0 {
		if err := d.writer.fill(ctx, led, bulkRecordBytes, d.burstBytes); err != nil {
			return err
		}
	}
	longest, err := d.writer.longestWait(ctx, event)
	if err != nil {
		return fmt.Errorf("%s, %s: %w", d.name, name, err)
	}
	d.sheet.judge("  "+name, inMs(longest), wholeMilliseconds, atMost(limitMs, "fixed").provided(d.large && len(led) > 0))
	return nil
}

func (d *drill) stop(ctx context.Context, id int32) error {
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	return d.Node(id).Terminate(ctx)
}

func (d *drill) rejoin(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	if err := d.Start(ctx); err != nil {
		return err
	}
	return d.awaitBalance(ctx)
}
