package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/picokafka/picokafka/storage/metalog"
)

// Beat implements metalog.SharedDB. It waits for no row but its own, so a
// paused node holds up nobody's heartbeat.
func (db *DB) Beat(ctx context.Context, own metalog.Heartbeat) (others []metalog.Heartbeat, now time.Time, err error) {
	const statement = `WITH
		stored AS (INSERT INTO pico_heartbeats VALUES ($1, $2, $3, $4, $5, $6, now())
			ON CONFLICT (node, epoch) DO UPDATE SET count = $3, timeout_ms = $4, stalled = $5, applied = $6, at = now() RETURNING *),
		dropped AS (DELETE FROM pico_heartbeats WHERE (node, epoch) IN (SELECT node, epoch FROM pico_heartbeats
			WHERE at < now() - interval '1 hour' AND (node, epoch) <> ($1, $2) FOR UPDATE SKIP LOCKED))
		SELECT node, epoch, count, timeout_ms, stalled, applied, now() FROM pico_heartbeats WHERE (node, epoch) <> ($1, $2)
		UNION ALL SELECT node, epoch, count, timeout_ms, stalled, applied, now() FROM stored`
	err = db.beats.Use(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		// ForEachRow returns Query's error.
		rows, _ := conn.Query(ctx, statement, own.Node, own.Epoch, own.Count, own.Timeout.Milliseconds(), own.Stalled, own.Applied)
		var beat metalog.Heartbeat
		var timeoutMs int64
		_, err := pgx.ForEachRow(rows, []any{&beat.Node, &beat.Epoch, &beat.Count, &timeoutMs, &beat.Stalled, &beat.Applied, &now}, func() error {
			if beat.Timeout = time.Duration(timeoutMs) * time.Millisecond; beat.Node != own.Node || beat.Epoch != own.Epoch {
				others = append(others, beat)
			}
			return nil
		})
		return err
	})
	return others, now, err
}
