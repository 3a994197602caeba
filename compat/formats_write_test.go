//go:build realtools

package compat

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"flag"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/picokafka/picokafka/compat/launch"
)

var newRelease = flag.String("write-fixtures", "", "write this build's fixtures, into a new folder of this `name` in "+fixturesDir)

func TestWriteFixtures(t *testing.T) {
	if *newRelease == "" {
		t.Skip("needs -write-fixtures")
	}
	dir := filepath.Join(fixturesDir, *newRelease)
	if _, err := os.Stat(dir); err == nil {
		t.Fatalf("%s exists, and a release's fixtures never change", dir)
	}
	v, files := useShared(t), map[string][]byte{}

	// A session's WAL is named in the metadata, and this path is the same on every machine.
	files["files-sqlite.tar.zst"] = captureFixture(t, newNode(t, "--storage=file:///proc/self/cwd/objects"), nil).pack(t)

	s := v.newSite(t, walInDataBucket)
	s.meta = localDatabase
	files["s3-sqlite.tar.zst"] = captureFixture(t, s.newNode(t), s).pack(t)

	s = v.newSite(t, walInPostgres)
	f := captureFixture(t, s.newNode(t), s)
	files["s3-postgres.tar.zst"] = f.pack(t)

	// These say what this build shows. Read them against formats_story_test.go before you commit them.
	files["expected.txt"] = []byte(strings.Join(f.describe(t, f.installInPostgres(t, v, decadesLater)), "\n") + "\n")
	files["short-lived.txt"] = []byte(strings.Join(describeShortLived(t, f.installInPostgres(t, v, f.momentOfTheKill(t))), "\n") + "\n")

	check(t, os.MkdirAll(fixturesDir, 0o755))
	check(t, os.Mkdir(dir, 0o755))
	for name, data := range files {
		check(t, os.WriteFile(filepath.Join(dir, name), data, 0o644))
	}
}

// captureFixture tells n the story, and returns what is left of it there and, unless that is nil, in s.
func captureFixture(t *testing.T, n *node, s *site) fixture {
	t.Helper()
	facts, err := json.Marshal(tellStory(t, n))
	check(t, err)
	f := fixture{"facts.json": facts}
	for name, data := range readTree(t, n.Dir) {
		if data != nil && !strings.HasSuffix(name, ".lock") {
			f[name] = data
		}
	}
	private := []string{n.Dir, scratch}
	if s != nil {
		for name, data := range s.objects(t) {
			f["bucket"+strings.TrimPrefix(name, s.bucket)] = data
		}
		if private = append(private, s.secrets...); s.kind == walInPostgres {
			f["database.sql"] = dumpAsSQL(t, s.meta)
		}
	}
	for _, text := range private {
		if names := holding(f, text); len(names) > 0 {
			t.Fatalf("%s hold %s", names, text)
		}
	}
	inData := func(name string) bool {
		return strings.HasPrefix(name, "objects/data/") || strings.HasPrefix(name, "bucket/data/")
	}
	for _, era := range eras {
		expectEqual(t, "records of the era "+era+" are flushed", slices.ContainsFunc(holding(f, era+" last"), inData), era != "wal")
	}
	return f
}

// dumpAsSQL leaves out what only psql, or only this version of Postgres, would take.
func dumpAsSQL(t *testing.T, url string) []byte {
	t.Helper()
	programs, err := launch.FindPostgres()
	check(t, err)
	dump := run(t, exec.Command(filepath.Join(programs, "pg_dump"), "--no-owner", "--no-privileges", "--inserts", url))
	return regexp.MustCompile(`(?m)^(--|SET |\\).*\n`).ReplaceAll([]byte(dump), nil)
}

func (f fixture) pack(t *testing.T) []byte {
	t.Helper()
	var packed bytes.Buffer
	packer, err := zstd.NewWriter(&packed, zstd.WithEncoderLevel(zstd.SpeedBestCompression))
	check(t, err)
	archive := tar.NewWriter(packer)
	for _, name := range slices.Sorted(maps.Keys(f)) {
		check(t, archive.WriteHeader(&tar.Header{Name: name, Size: int64(len(f[name])), Mode: 0o644}))
		_, err := archive.Write(f[name])
		check(t, err)
	}
	check(t, archive.Close())
	check(t, packer.Close())
	return packed.Bytes()
}
