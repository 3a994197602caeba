package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/picokafka/picokafka/storage/codec"
	"github.com/picokafka/picokafka/storage/metalog"
)

const schemaVersion = 1

// The one row of pico_format is sealed with schemaVersion and holds the
// cluster's identity and a checksum of these definitions. Every later version
// must keep that table, so that this one can tell it is too old.
//
// The trigger is what lets one statement insert a row and advance the head.
const schema = `
CREATE TABLE pico_format (sealed BLOB NOT NULL) STRICT;
CREATE TABLE pico_head (
	idx            INTEGER NOT NULL,
	id             BLOB    NOT NULL,
	snapshot_idx   INTEGER NOT NULL,
	snapshot_id    BLOB    NOT NULL,
	snapshot_bytes INTEGER NOT NULL
) STRICT;
CREATE TABLE pico_log (
	idx      INTEGER PRIMARY KEY,
	id       BLOB NOT NULL,
	previous BLOB NOT NULL,
	data     BLOB NOT NULL
) STRICT;
CREATE TRIGGER pico_advance AFTER INSERT ON pico_log BEGIN
	UPDATE pico_head SET idx = NEW.idx, id = NEW.id;
END;
CREATE TABLE pico_chunks (
	snapshot_idx INTEGER NOT NULL,
	snapshot_id  BLOB    NOT NULL,
	number       INTEGER NOT NULL,
	data         BLOB    NOT NULL,
	PRIMARY KEY (snapshot_idx, snapshot_id, number)
) STRICT`

// prepareSchema creates the tables or checks them, and returns the identity.
func prepareSchema(ctx context.Context, tx *sql.Tx) (metalog.ID, error) {
	identity, err := identify(ctx, tx)
	if errors.Is(err, errEmpty) {
		return createSchema(ctx, tx)
	} else if err != nil {
		return metalog.ID{}, err
	}
	// No writer outlived the lock, so no half-written snapshot will be finished.
	// Both columns must differ, lest damage to one cost the real snapshot.
	_, err = tx.ExecContext(ctx, `DELETE FROM pico_chunks
		WHERE snapshot_idx > (SELECT snapshot_idx FROM pico_head) AND snapshot_id <> (SELECT snapshot_id FROM pico_head)`)
	return identity, err
}

var errEmpty = errors.New("it has no tables")

// identify checks the tables, and returns the identity.
func identify(ctx context.Context, tx *sql.Tx) (metalog.ID, error) {
	var all, ours int
	const census = `SELECT count(*), count(*) FILTER (WHERE name = 'pico_format') FROM sqlite_schema`
	switch err := tx.QueryRowContext(ctx, census).Scan(&all, &ours); {
	case err != nil:
		return metalog.ID{}, err
	case all == 0:
		return metalog.ID{}, errEmpty
	case ours == 0:
		return metalog.ID{}, errors.New("it holds the tables of another program")
	}
	identity, err := checkSchema(ctx, tx)
	if err != nil {
		return metalog.ID{}, fmt.Errorf("schema: %w", err)
	}
	return identity, nil
}

func createSchema(ctx context.Context, tx *sql.Tx) (metalog.ID, error) {
	identity := metalog.NewID()
	if _, err := tx.ExecContext(ctx, schema); err != nil {
		return identity, err
	}
	sum, err := schemaChecksum(ctx, tx)
	if err != nil {
		return identity, err
	}
	var e codec.Encoder
	e.Raw(identity[:])
	e.Fixed32(sum)
	if _, err := tx.ExecContext(ctx, `INSERT INTO pico_format VALUES (?)`, codec.Seal(schemaVersion, e.B)); err != nil {
		return identity, err
	}
	_, err = tx.ExecContext(ctx, `INSERT INTO pico_head VALUES (0, ?, 0, zeroblob(16), 0)`, identity[:])
	return identity, err
}

func checkSchema(ctx context.Context, tx *sql.Tx) (identity metalog.ID, err error) {
	var sealed []byte // A missing row reads as empty, which fails its checksum.
	if err := tx.QueryRowContext(ctx, `SELECT (SELECT sealed FROM pico_format)`).Scan(&sealed); err != nil {
		return identity, err
	}
	payload, err := codec.Unseal(schemaVersion, sealed)
	if err != nil {
		return identity, err
	}
	sum, err := schemaChecksum(ctx, tx)
	if err != nil {
		return identity, err
	}
	d := codec.NewDecoder(payload)
	copy(identity[:], d.Raw(len(identity)))
	if d.Fixed32() != sum {
		d.Fail(damaged(errors.New("the tables were altered")))
	}
	return identity, d.Finish()
}

// schemaChecksum leaves out other tables, since backup tools add their own.
func schemaChecksum(ctx context.Context, tx *sql.Tx) (uint32, error) {
	var definitions []byte
	const query = `SELECT group_concat(sql, ';' ORDER BY name) FROM sqlite_schema WHERE tbl_name GLOB 'pico_*'`
	err := tx.QueryRowContext(ctx, query).Scan(&definitions)
	return codec.Checksum(0, definitions), err
}
