package sqlite

import (
	"context"
	"database/sql"
	"errors"

	"github.com/picokafka/picokafka/storage/metalog"
)

// Head implements metalog.DB.
func (db *DB) Head(ctx context.Context) (metalog.Head, error) {
	head, found := metalog.Head{Identity: db.identity}, 0
	err := db.query(ctx, func(rows *sql.Rows) (bool, error) {
		found++
		last, s := &head.Last, &head.Snapshot
		return true, rows.Scan(&last.Index, (*idColumn)(&last.ID), &s.Index, (*idColumn)(&s.ID), &s.Bytes)
	}, `SELECT idx, id, snapshot_idx, snapshot_id, snapshot_bytes FROM pico_head
		WHERE NOT EXISTS (SELECT 1 FROM pico_log WHERE pico_log.idx > pico_head.idx)`)
	if err == nil && found != 1 {
		err = damaged(errors.New("the head is missing, repeated or behind the log"))
	}
	return head, err
}

// Append implements metalog.DB.
func (db *DB) Append(ctx context.Context, id metalog.ID, data []byte) error {
	// With VALUES, unlike INSERT ... SELECT, SQLite does not stage the data in a temporary table.
	return db.exec(ctx, `INSERT INTO pico_log
		VALUES ((SELECT idx + 1 FROM pico_head), ?, (SELECT id FROM pico_head), ?)`, id[:], data)
}

// Rows implements metalog.DB.
func (db *DB) Rows(ctx context.Context, after uint64, maxBytes int) ([]metalog.Row, error) {
	var page []metalog.Row
	err := db.query(ctx, func(rows *sql.Rows) (bool, error) {
		var row metalog.Row
		err := rows.Scan(&row.Index, (*idColumn)(&row.ID), (*idColumn)(&row.Previous), &row.Data)
		page = append(page, row)
		maxBytes -= len(row.Data)
		return maxBytes > 0, err
	}, `SELECT idx, id, previous, data FROM pico_log WHERE idx > ? ORDER BY idx`, after)
	return page, err
}

// PutChunk implements metalog.DB.
func (db *DB) PutChunk(ctx context.Context, of metalog.Snapshot, n int, data []byte) error {
	return db.exec(ctx, `INSERT INTO pico_chunks VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING`, of.Index, of.ID[:], n, data)
}

// Chunk implements metalog.DB.
func (db *DB) Chunk(ctx context.Context, of metalog.Snapshot, n int) ([]byte, error) {
	var data []byte
	err := db.query(ctx, func(rows *sql.Rows) (bool, error) {
		return false, rows.Scan(&data)
	}, `SELECT data FROM pico_chunks WHERE snapshot_idx = ? AND snapshot_id = ? AND number = ?`, of.Index, of.ID[:], n)
	return data, err
}

// CommitSnapshot implements metalog.DB.
func (db *DB) CommitSnapshot(ctx context.Context, s metalog.Snapshot) error {
	return db.transact(ctx, func(ctx context.Context, tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `
			DELETE FROM pico_log WHERE idx <= (SELECT snapshot_idx FROM pico_head WHERE snapshot_idx < :idx AND :idx <= idx);
			UPDATE pico_head SET snapshot_idx = :idx, snapshot_id = :id, snapshot_bytes = :bytes
				WHERE snapshot_idx < :idx AND :idx <= idx;
			DELETE FROM pico_chunks
				WHERE snapshot_idx <= (SELECT snapshot_idx FROM pico_head) AND snapshot_id <> (SELECT snapshot_id FROM pico_head)`,
			sql.Named("idx", s.Index), sql.Named("id", s.ID[:]), sql.Named("bytes", s.Bytes))
		return err
	})
}

// prepare compiles a statement once, and not for each row of the log.
func (db *DB) prepare(ctx context.Context, statement string) (*sql.Stmt, error) {
	db.preparing.Lock()
	defer db.preparing.Unlock()
	if prepared := db.prepared[statement]; prepared != nil {
		return prepared, nil
	}
	prepared, err := db.pool.PrepareContext(ctx, statement)
	if err != nil {
		return nil, err
	}
	if db.prepared == nil {
		db.prepared = map[string]*sql.Stmt{}
	}
	db.prepared[statement] = prepared
	return prepared, nil
}

// exec runs one autocommit statement.
func (db *DB) exec(ctx context.Context, statement string, args ...any) error {
	return db.use(ctx, func(ctx context.Context) error {
		prepared, err := db.prepare(ctx, statement)
		if err == nil {
			_, err = prepared.ExecContext(ctx, args...)
		}
		return err
	})
}

// query hands rows to scan while it wants more. A value that does not scan is damage.
func (db *DB) query(ctx context.Context, scan func(*sql.Rows) (more bool, err error), statement string, args ...any) error {
	return db.use(ctx, func(ctx context.Context) error {
		prepared, err := db.prepare(ctx, statement)
		if err != nil {
			return err
		}
		rows, err := prepared.QueryContext(ctx, args...)
		if err != nil {
			return err
		}
		defer rows.Close()
		for more := true; more && rows.Next(); {
			if more, err = scan(rows); err != nil {
				return damaged(err)
			}
		}
		return rows.Err()
	})
}

// idColumn scans a metalog.ID.
type idColumn metalog.ID

func (c *idColumn) Scan(value any) error {
	raw, _ := value.([]byte)
	if len(raw) != len(c) {
		return errors.New("it is not a 16-byte id")
	}
	copy(c[:], raw)
	return nil
}
