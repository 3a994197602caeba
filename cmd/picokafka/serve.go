package main

import (
	"context"
	"io"
	"log/slog"
	"os"

	"github.com/picokafka/picokafka/cmd/picokafka/internal/gcpace"
	"github.com/picokafka/picokafka/storage/vfs"
)

func serve(ctx context.Context, flags *serveFlags, stderr io.Writer) error {
	logger := flags.newLogger(stderr)
	slog.SetDefault(logger) // For what libraries log.
	go gcpace.Run(ctx)
	err := runNode(ctx, flags, logger)
	if err != nil && flags.LogFormat == logJSON {
		// The plain line that main prints would be the one that a collector cannot parse.
		logger.Error("stopped by a failure", "err", err)
		os.Exit(1)
	}
	return err
}

func runNode(ctx context.Context, flags *serveFlags, logger *slog.Logger) error {
	if err := flags.check(); err != nil {
		return err
	}
	n, err := startNode(ctx, flags, vfs.OS{}, logger)
	if err != nil {
		if ctx.Err() != nil {
			return nil // Asked to stop while starting.
		}
		return err
	}
	return n.serve(ctx)
}
