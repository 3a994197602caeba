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
	t.Parallel()
	expectRows(t, []string{"-suites=bulk,latency,wals,requests,soak"},
		`cold read, default consumer: .* GET data [1-9]`, `cold read, lean reader: .* GET data [1-9]`, `append to an idle node, median +\d`, `Postgres WAL, append, median +\d`,
		`file WAL, produce .* \d+ MiB/s`, `The trickle.*: PUT wal [1-9]`, `objects in the bucket, second third +[1-9]`)
}

func TestASmallRunOfTheClusterSuites(t *testing.T) {
	t.Parallel()
	const events = `: no event +\d+ ms.*\n +a transfer +\d.*\n +a clean stop +\d.*\n +a join +\d.*\n +kill -9 +[1-9].* not measured`
	expectRows(t, []string{"-suites=cluster,metadata", "-picokafka-flags=--heartbeat-interval-sec=0.25 --node-timeout-sec=3"},
		`S3 WAL, little data`+events, `S3 WAL, much data`+events, `Postgres WAL, little data`+events, `Postgres WAL, much data`+events,
		`idle node, among 9 +[1-9]\d* +[1-9]`, `a flush of 10 streams +-?\d+ +[1-9]`, `moving a stream.* [12]\.\d\n`, `64 at a time +[1-9]`)
}

func TestASmallRunOfTheSSESuite(t *testing.T) {
	t.Parallel()
	expectRows(t, []string{"-suites=sse", "-readers=100"},
		`each of 100 readers, pico +\d.* not measured`, `each of 100 readers, ds +\d`, `to 10 readers, p99: @durable-streams/server, fdatasync +\d`, `p99: picokafka, ds +\d.* not measured`)
}

func TestASmallRunOfTheHTTPSuite(t *testing.T) {
	t.Parallel()
	expectRows(t, []string{"-suites=http", "-many-streams=500"}, `empty Echo handler +[1-9]\d*/s +[1-9].* not measured`, `on files +[1-9]\d*/s +[1-9]`)
}

func TestASmallRunBesideKafka(t *testing.T) {
	t.Parallel()
	expectRows(t, []string{"-suites=versus", "-size=4MiB", "-warm-up=0", "-targets=kafka,picokafka"},
		`against default Kafka +[1-9]\d*/s +[1-9]`, `at the tail +\d+ MiB/s`, `after a restart +\d+ MiB/s`, `first acknowledgement +[1-9].* not measured`, `write to each +[1-9]`)
}

func TestASmallRunOfTheGrowingSuites(t *testing.T) {
	t.Parallel()
	expectRows(t, []string{"-suites=streams,growth", "-many-streams=500", "-size=4MiB", "-warm-up=0"},
		`with a record in each +[1-9]`, `ready after kill -9 +[1-9].* not measured`, `slowest call +\d`, `an empty node +\d`, `for a GiB of that +\d`, `time to consume a GiB +[1-9].* not measured`)
}

// expectRows runs the benchmark at a small size, and looks for each pattern in what it prints.
func expectRows(t *testing.T, flags []string, rows ...string) {
	t.Helper()
	opts, err := parseOptions(append(flags, "-rounds=1", "-s3-size=4MiB", "-s3-delay=0", "-sample=1s", "-watch=1s", "-streams=10", "-dir", t.TempDir()))
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	err = run(t.Context(), opts, &out)
	if missing := errors.Is(err, launch.ErrNoMinIO) || errors.Is(err, launch.ErrNoWebTools) || errors.Is(err, exec.ErrNotFound); missing && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	if err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	for _, row := range rows {
		if !regexp.MustCompile(row).MatchString(out.String()) {
			t.Errorf("no row like %q in:\n%s", row, &out)
		}
	}
}
