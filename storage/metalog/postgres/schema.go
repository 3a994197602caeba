package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/picokafka/picokafka/storage/codec"
	"github.com/picokafka/picokafka/storage/internal/pgconnect"
	"github.com/picokafka/picokafka/storage/metalog"
)

const schemaVersion = 1

// The one row of pico_format is the cluster's identity, sealed with
// schemaVersion. Every later version must keep that table, so that this one can
// tell it is too old.
//
// The snapshot has a row apart from the head, so that deleting what it covers
// holds up no append. Each "previous" lets an UPDATE return the value it replaced.
const schema = `
CREATE TABLE pico_format (
	one    boolean PRIMARY KEY DEFAULT true CHECK (one),
	sealed bytea NOT NULL
);
CREATE TABLE pico_head (
	one      boolean PRIMARY KEY DEFAULT true CHECK (one),
	idx      bigint NOT NULL,
	id       uuid NOT NULL,
	previous uuid
);
CREATE TABLE pico_snapshot (
	one      boolean PRIMARY KEY DEFAULT true CHECK (one),
	idx      bigint NOT NULL,
	id       uuid NOT NULL,
	bytes    bigint NOT NULL,
	previous bigint
);
CREATE TABLE pico_log (
	idx      bigint PRIMARY KEY,
	id       uuid NOT NULL,
	previous uuid NOT NULL,
	data     bytea NOT NULL
);
CREATE TABLE pico_chunks (
	snapshot_idx bigint,
	snapshot_id  uuid,
	number       integer,
	data         bytea NOT NULL,
	PRIMARY KEY (snapshot_idx, snapshot_id, number)
);
CREATE UNLOGGED TABLE pico_heartbeats (
	node       integer,
	epoch      bigint,
	count      bigint NOT NULL,
	timeout_ms bigint NOT NULL,
	stalled    boolean NOT NULL,
	applied    bigint NOT NULL,
	at         timestamptz NOT NULL,
	PRIMARY KEY (node, epoch)
);
INSERT INTO pico_format (sealed) VALUES (decode('%x', 'hex'));
INSERT INTO pico_head (idx, id) VALUES (0, '%x');
INSERT INTO pico_snapshot (idx, id, bytes) VALUES (0, '%x', 0)`

// prepareSchema checks the tables, or creates them.
func (db *DB) prepareSchema(ctx context.Context) error {
	if err := db.checkFormat(ctx); !pgconnect.HasCode(err, pgconnect.UndefinedTable) {
		return err
	}
	identity := metalog.NewID()
	script := fmt.Sprintf(schema, codec.Seal(schemaVersion, identity[:]), identity, metalog.ID{})
	err := db.pool.Use(ctx, pgconnect.Script(script))
	// A node that loses the race waits for the winner, and then fails in one of these ways.
	lost := pgconnect.HasCode(err, pgconnect.DuplicateTable, pgconnect.DuplicateObject, pgconnect.UniqueViolation, pgconnect.LockNotAvailable)
	if lost {
		if checked := db.checkFormat(ctx); !pgconnect.HasCode(checked, pgconnect.UndefinedTable) {
			return checked
		}
	}
	if err != nil {
		return fmt.Errorf("creating the tables: %w", err)
	}
	return nil
}

func (db *DB) checkFormat(ctx context.Context) error {
	var sealed []byte // A missing row reads as empty, which fails its checksum.
	err := db.pool.Use(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		return conn.QueryRow(ctx, `SELECT (SELECT sealed FROM pico_format)`).Scan(&sealed)
	})
	if err == nil {
		_, err = identityIn(sealed)
	}
	return err
}

func identityIn(sealed []byte) (identity metalog.ID, err error) {
	payload, err := codec.Unseal(schemaVersion, sealed)
	if err != nil {
		return identity, fmt.Errorf("table pico_format: %w", err)
	}
	d := codec.NewDecoder(payload)
	copy(identity[:], d.Raw(len(identity)))
	return identity, d.Finish()
}
