package compat

import (
	"archive/tar"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/klauspost/compress/zstd"
)

// fixturesDir has a folder for each release, which never changes once it is committed.
const fixturesDir = "testdata/formats"

// fixture is all that a killed node left, by name. data/ and objects/ are its own
// folders, bucket/ is its S3 bucket, and database.sql its Postgres database.
type fixture map[string][]byte

// fixtureFacts is what a fixture's clients knew, in its facts.json.
type fixtureFacts struct {
	KilledAtMs int64
	Tokens     map[string]string // By id. They open nothing but the fixture.
}

func eachRelease(t *testing.T, test func(t *testing.T, dir string)) {
	releases, err := os.ReadDir(fixturesDir)
	if check(t, err); len(releases) == 0 {
		t.Fatal("there are no fixtures")
	}
	for _, release := range releases {
		t.Run(release.Name(), func(t *testing.T) { test(t, filepath.Join(fixturesDir, release.Name())) })
	}
}

func readFixture(t *testing.T, dir, name string) fixture {
	t.Helper()
	packed, err := os.ReadFile(filepath.Join(dir, name+".tar.zst"))
	check(t, err)
	unpacked, err := zstd.NewReader(bytes.NewReader(packed))
	check(t, err)
	defer unpacked.Close()
	for f, archive := (fixture{}), tar.NewReader(unpacked); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return f
		}
		check(t, err)
		f[header.Name], err = io.ReadAll(archive)
		check(t, err)
	}
}

func (f fixture) facts(t *testing.T) (facts fixtureFacts) {
	t.Helper()
	check(t, json.Unmarshal(f["facts.json"], &facts))
	return facts
}

// stillFlags keep a node from changing what it shows: no upkeep, and no member's session ends.
var stillFlags = []string{"--upkeep-interval-sec=86400", "--group-consumer-session-timeout-ms=3600000"}

// install prepares a node on the fixture's files and, if s is not nil, its bucket.
func (f fixture) install(t *testing.T, s *site) *node {
	t.Helper()
	n := newNode(t)
	if s != nil {
		n = s.newNode(t)
	}
	for name, data := range f {
		if key, inBucket := strings.CutPrefix(name, "bucket/"); inBucket {
			_, err := s.client.PutObject(deadline(t), &s3.PutObjectInput{Bucket: &s.bucket, Key: &key, Body: bytes.NewReader(data)})
			check(t, err)
		} else if strings.Contains(name, "/") {
			check(t, os.MkdirAll(filepath.Join(n.Dir, filepath.Dir(name)), 0o755))
			check(t, os.WriteFile(filepath.Join(n.Dir, name), data, 0o600))
		}
	}
	return n
}

// expectWhole opens a fixture, compares all that clients can see with the release's
// expectation, and shows that what it found can be written to and checked.
func (f fixture) expectWhole(t *testing.T, dir string, n *node) {
	t.Helper()
	n.expectSound(t)
	expectGolden(t, filepath.Join(dir, "expected.txt"), f.describe(t, n))

	n.start(t)
	added := produce(t, n.KafkaAddr, sampleRecords("large", "new", 1))
	expectEqual(t, "the offset after the old records", added[0].Offset, 2)
	n.stop(t)
	n.expectSound(t)
}

func expectGolden(t *testing.T, path string, got []string) {
	t.Helper()
	want, err := os.ReadFile(path)
	check(t, err)
	expectSameLines(t, got, strings.Split(strings.TrimSuffix(string(want), "\n"), "\n"))
}

const localDatabase = "sqlite:./data/meta.db"

func TestFixturesOnSQLiteOpenWhole(t *testing.T) {
	v := inParallel(t)
	eachRelease(t, func(t *testing.T, dir string) {
		t.Run("files", func(t *testing.T) {
			t.Parallel()
			f := readFixture(t, dir, "files-sqlite")
			f.expectWhole(t, dir, f.install(t, nil))
		})
		t.Run("S3", func(t *testing.T) {
			t.Parallel()
			f, s := readFixture(t, dir, "s3-sqlite"), v.newSite(t, walInDataBucket)
			s.meta = localDatabase
			f.expectWhole(t, dir, f.install(t, s))
		})
	})
}

// The small objects are sealed as: version u8 | payload | crc32c u32.
func TestAnUnknownVersionStopsAStart(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	createTopic(t, n.KafkaAddr, 1)
	n.crash(t)
	for _, pattern := range []string{"objects/cluster", "objects/sessions/*", "objects/wal/*/header"} {
		path := n.files(t, pattern)[0]
		sealed, err := os.ReadFile(path)
		check(t, err)
		newer := append([]byte{200}, sealed[1:len(sealed)-4]...)
		check(t, os.WriteFile(path, binary.BigEndian.AppendUint32(newer, crc32.Checksum(newer, crc32.MakeTable(crc32.Castagnoli))), 0o600))
		n.expectRefusal(t, filepath.Base(path), "version 200", "newer picokafka")
		expectContains(t, "check's reason", n.runCheck(t, 1).Stderr(), filepath.Base(path), "version 200")
		check(t, os.WriteFile(path, sealed, 0o600))
	}
	n.start(t)
}
