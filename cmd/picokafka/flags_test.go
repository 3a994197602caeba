package main

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/picokafka/picokafka/storage/vfs"
	"github.com/picokafka/picokafka/storage/wal/pgwal"
)

var quiet = slog.New(slog.DiscardHandler)

func plan(args ...string) (*backends, error) {
	flags, err := parse(append([]string{"serve"}, args...))
	if err != nil {
		return nil, err
	}
	return planBackends(flags, vfs.NewMem(), quiet)
}

func TestFlagWinsOverItsVariable(t *testing.T) {
	t.Setenv("PICO_NODE_ID", "7")
	t.Setenv("PICO_WAL_CACHE_SIZE", "3MiB")
	t.Setenv("PICO_AUTO_CREATE_TOPICS", "false")
	t.Setenv("PICO_NO_ADMIN", "true")
	flags, err := parse([]string{"serve", "--node-id", "8", "--no-admin=false", "--storage", "-2@file://x"})
	if err != nil || flags.NodeID != 8 || flags.WALCacheSize != 3<<20 || flags.AutoCreateTopics || flags.NoAdmin || flags.Storage != "-2@file://x" {
		t.Fatalf("got %+v, %v", flags, err)
	}
}

func TestBadFlagsAreNamed(t *testing.T) {
	for args, want := range map[string]string{
		"--nonsense":                                                "--nonsense",
		"--node-id -1":                                              "--node-id",
		"--listen 0.0.0.0:0":                                        "--insecure-allow-remote",
		"--kafka-listen :0":                                         "--insecure-allow-remote",
		"--admin-listen [::]:0":                                     "--insecure-allow-remote",
		"--listen 127.0.0.1":                                        "--listen",
		"--kafka-advertise 0.0.0.0:9092":                            "--kafka-advertise",
		"--kafka-advertise broker":                                  "--kafka-advertise",
		"--http-address http://u:hunter2@node":                      "--http-address",
		"--http-address http://node/?a":                             "--http-address",
		"--admin-address http://0.0.0.0:9090":                       "--admin-address",
		"--admin-address node:9090":                                 "--admin-address",
		"--routing proxy":                                           "--routing",
		"--long-poll-timeout-sec 0":                                 "--long-poll-timeout-sec",
		"--sse-max-duration-sec -1":                                 "--sse-max-duration-sec",
		"--wal-cache-size 10MB":                                     "--wal-cache-size",
		"--wal-cache-size 1000":                                     "--wal-cache-size",
		"--block-cache-size 99999999999GiB":                         "--block-cache-size",
		"--wal-upload-threshold 201MiB":                             "--wal-upload-threshold",
		"--shutdown-drain-sec NaN":                                  "--shutdown-drain-sec",
		"--meta-url mysql://u:hunter2@db/x":                         "--meta-url",
		"--storage ./objects":                                       "SCHEME://PATH",
		"--storage 40000@file://x":                                  "32767",
		"--storage gs://x":                                          `not "gs"`,
		"--storage mem://":                                          "sqlite::memory:",
		"--storage file://x?region=eu":                              `"region"`,
		"--storage file://x?batchInterval=soon":                     "batchInterval",
		"--storage file://x?batchInterval=5 --wal file://y":         `--storage: the parameter "batchInterval"`,
		"--storage s3://key:hunter2@bucket":                         "AWS_*",
		"--storage s3://b?pathStyle=maybe":                          "pathStyle",
		"--wal postgres://u@db/x?batchInterval=5;password=hunter2":  "batchInterval",
		"--wal postgres://u@db/x?segmentBytes=5?password=hunter2":   "segmentBytes",
		"--wal postgres://u@db/x?allowUnsafe=true;password=hunter2": "allowUnsafe",
		"--wal s3://b?maxInflightUploadCount=0":                     "maxInflightUploadCount",
		"--wal postgres://u:hunter2@db/x?segments=1":                "segments",
	} {
		_, err := plan(strings.Fields(args)...)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v; want a mention of %s", args, err, want)
		}
	}
}

func TestRemoteListenerIsAllowedOnRequestOrWhenOff(t *testing.T) {
	for _, args := range []string{"--listen 0.0.0.0:0 --insecure-allow-remote", "--kafka-listen 0.0.0.0:0 --no-kafka", "--listen localhost:0"} {
		if _, err := plan(strings.Fields(args)...); err != nil {
			t.Errorf("%s: %v", args, err)
		}
	}
}

func TestWALTakesTheStorageURIsParameters(t *testing.T) {
	b, err := plan("--storage", "file://x?batchInterval=5&batchInterval=6&maxBytesInBatch=2MiB&maxUnflushedBytes=3145728")
	if err != nil {
		t.Fatal(err)
	}
	store, err := b.wal(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if got := store.Tuning(); got.BatchInterval != 5*time.Millisecond || got.MaxFrameBytes != 2<<20 || got.MaxUnflushedBytes != 3<<20 {
		t.Fatalf("got %+v", got)
	}
}

func TestPostgresWALPassesOnWhatIsNotItsOwn(t *testing.T) {
	url, got, err := splitPostgresWAL("postgres://u:p%40@db/x?sslmode=require&batchInterval=2&maxBytesInBatch=4096&maxInflight=3&maxUnflushedBytes=2MiB" +
		"&options=-c%20a%3Db&segments=4&segmentBytes=1MiB&synchronousCommit=local&allowUnsafe=true")
	want := pgwal.DefaultConfig()
	want.Tuning.BatchInterval, want.Tuning.MaxFrameBytes, want.Tuning.MaxInflight, want.Tuning.MaxUnflushedBytes = 2*time.Millisecond, 4096, 3, 2<<20
	want.Segments, want.SegmentBytes, want.SynchronousCommit, want.AllowUnsafe = 4, 1<<20, "local", true
	if err != nil || got != want || url != "postgres://u:p%40@db/x?sslmode=require&options=-c%20a%3Db" {
		t.Fatalf("got %s, %+v, %v", url, got, err)
	}
}
