package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/cmd/picokafka/internal/report"
)

// restoreCommand's own flags have no variables, so that nothing is given up but by a command that says so.
type restoreCommand struct {
	storageFlags  `embed:""`
	DiscardNewer  bool `env:"-" help:"Required. Agrees to lose all that the database does not show as flushed: the WALs, and newer objects."`
	DespiteDamage bool `env:"-" help:"Go on although objects are damaged or missing. Their records stay unreadable."`
}

// Help is the long part of --help.
func (*restoreCommand) Help() string {
	return `Stop every node, put the database and the bucket back, and give it the storage flags or variables of serve. It runs check first. A backup of stopped nodes does not need it. Example:

    picokafka restore --discard-newer --meta-url postgres://pico@db/pico --storage s3://pico-data`
}

func (c *restoreCommand) run(ctx context.Context, console report.Console) error {
	if !c.DiscardNewer {
		return errors.New("restore deletes the WALs, and all that is newer than the database: see what check says, and agree with --discard-newer")
	}
	// Opened for writing, a wrong path would be created.
	if err := c.withStores(ctx, true, func(broker.CheckConfig) error { return nil }); err != nil {
		return err
	}
	return c.withStores(ctx, false, func(stores broker.CheckConfig) error {
		lines := newCheckLines(console, &stores)
		done, err := broker.Restore(ctx, stores, c.DespiteDamage)
		switch lines.finish(done.CheckSummary, err); {
		case errors.Is(err, broker.ErrDamaged):
			return fmt.Errorf("nothing was changed, since %w", err)
		case err == nil:
			fmt.Fprintf(console.Out, "restored changed=%t aborted_transactions=%d\n", done.Changed, done.AbortedTransactions)
		}
		return err
	})
}
