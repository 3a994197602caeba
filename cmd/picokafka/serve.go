package main

import (
	"context"
	"io"
	"log/slog"

	"github.com/picokafka/picokafka/storage/vfs"
)

func serve(ctx context.Context, flags *serveFlags, stderr io.Writer) error {
	if err := flags.check(); err != nil {
		return err
	}
	n, err := startNode(ctx, flags, vfs.OS{}, slog.New(slog.NewTextHandler(stderr, nil)))
	if err != nil {
		if ctx.Err() != nil {
			return nil // Asked to stop while starting.
		}
		return err
	}
	return n.serve(ctx)
}
