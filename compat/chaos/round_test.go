//go:build realtools

package main

import (
	"errors"
	"os"
	"os/exec"
	"testing"

	"github.com/picokafka/picokafka/compat/launch"
)

// The first episode of this seed kills a node, Postgres and MinIO, pauses a node and spoils links.
func TestOneEpisodeFindsNothing(t *testing.T) {
	err := run(t.Context(), []string{"-duration=1ms", "-wals=postgres", "-seed=2592"}, t.Output())
	if missing := errors.Is(err, launch.ErrNoMinIO) || errors.Is(err, exec.ErrNotFound); missing && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
}
