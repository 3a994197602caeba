//go:build realtools && linux

package main

import (
	"errors"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/picokafka/picokafka/compat/launch"
)

func TestASmallRunOnS3(t *testing.T) {
	opts, err := parseOptions([]string{
		"-suites=bulk,latency,wals,requests,soak", "-s3-size=4MiB", "-s3-delay=0", "-sample=1s", "-watch=1s", "-streams=10", "-dir", t.TempDir(),
	})
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	err = run(t.Context(), opts, &out)
	if missing := errors.Is(err, launch.ErrNoMinIO) || errors.Is(err, exec.ErrNotFound); missing && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	if err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	for _, row := range []string{
		`cold read, default consumer: .* GET data [1-9]`, `cold read, lean reader: .* GET data [1-9]`, `append to an idle node, median +\d`, `Postgres WAL, append, median +\d`,
		`file WAL, produce .* \d+ MiB/s`, `The trickle.*: PUT wal [1-9]`, `objects in the bucket, second third +[1-9]`,
	} {
		if !regexp.MustCompile(row).MatchString(out.String()) {
			t.Errorf("no row like %q in:\n%s", row, &out)
		}
	}
}
