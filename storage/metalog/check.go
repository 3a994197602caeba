package metalog

import (
	"context"
	"errors"
	"fmt"

	"github.com/picokafka/picokafka/storage/codec"
)

// CheckRows verifies the checksum of every row that db keeps, and that each
// follows the one before. Unlike Open it also reads those that the snapshot
// covers, and goes on after a fault, which it hands to damaged. Logs may be
// writing meanwhile. It returns the number of rows.
func CheckRows(ctx context.Context, db DB, damaged func(error)) (count int, err error) {
	head, err := db.Head(ctx)
	for last := (Position{ID: head.Identity}); err == nil && last.Index < head.Last.Index; {
		var rows []Row
		if rows, err = db.Rows(ctx, last.Index, pageBytes); len(rows) == 0 {
			break // Open finds a log that ends too soon.
		}
		for i, row := range rows {
			_, _, fault := decodeRow(row.Data)
			switch follows := row.Index == last.Index+1; {
			case errors.Is(fault, codec.ErrVersion):
				return count, fmt.Errorf("row %d: %w", row.Index, fault)
			case fault != nil:
				damaged(fmt.Errorf("row %d: %w", row.Index, fault))
			case follows && row.Previous != last.ID:
				damaged(fmt.Errorf("row %d does not name the row before it", row.Index))
			// Between two pages a snapshot may have truncated the log. Open finds a gap that none covers.
			case !follows && i > 0:
				damaged(fmt.Errorf("rows %d to %d are missing", last.Index+1, row.Index-1))
			}
			last, count = row.Position, count+1
		}
	}
	return count, err
}
