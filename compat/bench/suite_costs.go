package main

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/picokafka/picokafka/compat/launch"
)

const (
	// crowdNodes is the larger of the two clusters whose difference is the cost of following the log.
	crowdNodes = 9
	// costFlushMs stands for the default of 30 s, and is long enough for a round of writes to share a flush.
	costFlushMs = 100
	costPoll    = 2 * time.Millisecond
)

// The parts of a cost.
const (
	costCPU = iota // Microseconds.
	costStatements
	costSent
	costReceived
	costWAL // Bytes of Postgres's own.
	costRows
	costSeconds
	costParts
)

// cost is what a Postgres server has done, or does for one thing.
type cost [costParts]float64

func (c cost) minus(d cost) cost {
	for i := range c {
		c[i] -= d[i]
	}
	return c
}

func (c cost) times(factor float64) cost {
	for i := range c {
		c[i] *= factor
	}
	return c
}

func (s *sheet) noteCost(name string, c cost) {
	s.note("%s\t%.0f\t%.1f\t%.0f\t%.0f\t%.0f\t%.1f", name, c[costCPU], c[costStatements], c[costSent], c[costReceived], c[costWAL], c[costRows])
}

// gauge is a cluster that is alone on its Postgres, and reaches it through a meter.
// Its data and WAL are in a folder, so that Postgres sees only metadata.
type gauge struct {
	*cluster
	meter   *pgMeter
	conn    *pgx.Conn // Around the meter.
	span    time.Duration
	idle    cost // For each second.
	created atomic.Int64
}

func (r *rig) withGauge(ctx context.Context, nodes int, flags []string, work func(*gauge) error) error {
	server, err := r.postgresServer(ctx)
	if err != nil {
		return err
	}
	g := &gauge{span: r.sample / 10}
	if g.meter, err = startPGMeter(server.Addr); err != nil {
		return err
	}
	defer g.meter.close()
	reroute := func(c *launch.PicoCluster) {
		for _, node := range c.Nodes {
			node.Env = append(node.Env, "PICO_META_URL="+strings.Replace(c.MetaURL, server.Addr, g.meter.addr, 1))
		}
	}
	flags = append([]string{fmt.Sprint("--wal-upload-interval-ms=", costFlushMs)}, flags...)
	return r.withCluster(ctx, launch.ClusterConfig{Flags: flags}, nodes, reroute, func(c *cluster) (err error) {
		g.cluster = c
		if g.conn, err = pgx.Connect(ctx, c.MetaURL); err != nil {
			return err
		}
		defer func() { _ = g.conn.Close(ctx) }()
		// The first use of each connection and statement is dearer than the rest.
		if _, err := g.each(ctx, g.create); err != nil {
			return err
		}
		spent, err := g.during(ctx, func() error { return pause(ctx, 3*g.span) })
		if err != nil {
			return err
		}
		g.idle = spent.times(1 / spent[costSeconds])
		return work(g)
	})
}

// during leaves its own queries out of the CPU time.
func (g *gauge) during(ctx context.Context, work func() error) (spent cost, err error) {
	const positions = `SELECT (pg_current_wal_insert_lsn() - '0/0')::float8, idx::float8 FROM pico_head`
	var before cost
	if err := g.conn.QueryRow(ctx, positions).Scan(&before[costWAL], &before[costRows]); err != nil {
		return spent, err
	}
	began := time.Now()
	if err := g.readCounters(&before); err != nil {
		return spent, err
	}
	if err := work(); err != nil {
		return spent, err
	}
	if err := g.readCounters(&spent); err != nil {
		return spent, err
	}
	spent[costSeconds] = time.Since(began).Seconds()
	err = g.conn.QueryRow(ctx, positions).Scan(&spent[costWAL], &spent[costRows])
	return spent.minus(before), err
}

func (g *gauge) readCounters(into *cost) error {
	cpu, err := g.Postgres.CPU()
	into[costCPU], into[costStatements] = float64(cpu.Microseconds()), float64(g.meter.statements.Load())
	into[costSent], into[costReceived] = float64(g.meter.sent.Load()), float64(g.meter.received.Load())
	return err
}

// each repeats an operation, one at a time, and returns the cost of one beyond that of the idle cluster.
func (g *gauge) each(ctx context.Context, op operation) (cost, error) {
	var n int
	spent, err := g.during(ctx, func() error {
		for began := time.Now(); n < 3 || time.Since(began) < g.span; n++ {
			if err := op(ctx, n); err != nil {
				return err
			}
			// Followers would otherwise read several rows at once, which costs less for each.
			if err := pause(ctx, time.Duration(len(g.Nodes))*costPoll); err != nil {
				return err
			}
		}
		return nil
	})
	return spent.minus(g.idle.times(spent[costSeconds])).times(1 / float64(n)), err
}

func (g *gauge) create(ctx context.Context, _ int) error {
	return g.createStream(ctx, g.Node(1), g.created.Add(1))
}

func (c *cluster) createStream(ctx context.Context, through *launch.Pico, n int64) error {
	return call(ctx, c.http, http.MethodPut, fmt.Sprintf("http://%s/created/%d", through.HTTPAddr, n), nil)
}

// untilApplied runs work, and waits until the first node has applied that many more rows. Asking costs no SQL.
func (g *gauge) untilApplied(ctx context.Context, rows int64, work func() error) error {
	before, err := g.ask(ctx, g.Node(1), "/ready")
	if err != nil {
		return err
	}
	if err := work(); err != nil {
		return err
	}
	return await(ctx, "the command is applied", costPoll, func() (bool, error) {
		now, err := g.ask(ctx, g.Node(1), "/ready")
		return now.AppliedIndex >= before.AppliedIndex+rows, err
	})
}

// flushes notes the cost of a flush of each number of streams.
func (g *gauge) flushes(ctx context.Context, s *sheet, sizes []int, suffix string) error {
	w, err := newWriter(ctx, g.cluster, int32(slices.Max(sizes)), 0)
	if err != nil {
		return err
	}
	defer w.client.Close()
	for _, streams := range sizes {
		// Waiting for a row instead would take one of upkeep's for the flush.
		flush := func(ctx context.Context, _ int) error {
			if err := w.fill(ctx, w.all()[:streams], smallRecordBytes, 0); err != nil {
				return err
			}
			return pause(ctx, 2*costFlushMs*time.Millisecond)
		}
		if err := flush(ctx, 0); err != nil {
			return err
		}
		one, err := g.each(ctx, flush)
		if err != nil {
			return err
		}
		s.noteCost(fmt.Sprintf("a flush of %d streams%s", streams, suffix), one)
	}
	return nil
}

// moves returns the cost of moving one stream, which takes a row to ask and a row to finish.
func (g *gauge) moves(ctx context.Context) (cost, error) {
	w, err := newWriter(ctx, g.cluster, 1, 0)
	if err != nil {
		return cost{}, err
	}
	defer w.client.Close()
	leaders, err := w.leaders(ctx)
	if err != nil {
		return cost{}, err
	}
	owner := leaders[0]
	return g.each(ctx, func(ctx context.Context, _ int) error {
		owner = g.after(owner)
		return g.untilApplied(ctx, 2, func() error { return g.requestTransfer(ctx, writerTopic, 0, owner) })
	})
}

// postgresCosts measures what nodes and their commands cost the database.
func (r *rig) postgresCosts(ctx context.Context, s *sheet) error {
	s.note("What Postgres does for each of these. An idle node is one heartbeat a second and its polls of the log; the others are net of that.")
	s.note("\tCPU, µs\tstatements\tbytes in\tbytes out\tbytes of its WAL\trows of the log")
	noUpkeep := []string{"--upkeep-interval-sec=3600"}
	var createAlone cost
	err := r.withGauge(ctx, 1, noUpkeep, func(g *gauge) (err error) {
		s.noteCost("a second of an idle node, alone, with the server's own upkeep", g.idle)
		if createAlone, err = g.each(ctx, g.create); err != nil {
			return err
		}
		s.noteCost("creating a stream, on one node", createAlone)
		return g.flushes(ctx, s, []int{1, max(r.streams/100, 1), r.streams}, "")
	})
	if err != nil {
		return err
	}
	// Upkeep runs three times for each flush, as with the defaults.
	busyUpkeep := []string{fmt.Sprint("--upkeep-interval-sec=", 2*costFlushMs/3000.0), fmt.Sprint("--delete-grace-sec=", 2*costFlushMs/500.0)}
	err = r.withGauge(ctx, 1, busyUpkeep, func(g *gauge) error {
		g.span *= 4
		return g.flushes(ctx, s, []int{max(r.streams/10, 1)}, ", with its share of merges and deletions")
	})
	if err != nil {
		return err
	}
	err = r.withGauge(ctx, crowdNodes, noUpkeep, func(g *gauge) error {
		s.noteCost(fmt.Sprintf("a second of an idle node, among %d", crowdNodes), g.idle.times(1.0/crowdNodes))
		create, err := g.each(ctx, g.create)
		if err != nil {
			return err
		}
		s.noteCost(fmt.Sprintf("creating a stream, on %d nodes", crowdNodes), create)
		s.noteCost("  so one more node that follows a row", create.minus(createAlone).times(1.0/(crowdNodes-1)))
		move, err := g.moves(ctx)
		s.noteCost(fmt.Sprintf("moving a stream, on %d nodes", crowdNodes), move)
		return err
	})
	if err != nil {
		return err
	}
	return r.withCluster(ctx, launch.ClusterConfig{}, clusterNodes, nil, func(c *cluster) error { return c.commandRates(ctx, s, r.sample/5) })
}

// commandRates creates streams through every node, as fast as some clients can. No meter is in the way.
func (c *cluster) commandRates(ctx context.Context, s *sheet, span time.Duration) error {
	var created atomic.Int64
	for _, clients := range []int{1, httpConnections} {
		before, err := c.ask(ctx, c.Node(1), "/ready")
		if err != nil {
			return err
		}
		group, groupCtx := errgroup.WithContext(ctx)
		began, earlier := time.Now(), created.Load()
		for i := range clients {
			group.Go(func() (err error) {
				for err == nil && time.Since(began) < span {
					err = c.createStream(groupCtx, c.Nodes[i%len(c.Nodes)], created.Add(1))
				}
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
		seconds := time.Since(began).Seconds()
		after, err := c.ask(ctx, c.Node(1), "/ready")
		if err != nil {
			return err
		}
		s.add(fmt.Sprintf("commands on %d nodes, %d at a time", len(c.Nodes), clients), float64(created.Load()-earlier)/seconds, wholePerSecond)
		s.add("  rows of the log", float64(after.AppliedIndex-before.AppliedIndex)/seconds, wholePerSecond)
	}
	return nil
}
