//go:build realtools

package compat

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/picokafka/picokafka/compat/launch"
)

// backupSteps returns a function for each shell block under a heading of the manual.
// It runs the block as written, in the folder and with the variables of a node.
func backupSteps(t *testing.T, heading string, count int, env ...string) (steps []func(*node) string) {
	t.Helper()
	page, err := os.ReadFile("../docs/backup.md")
	check(t, err)
	_, section, _ := strings.Cut(string(page), "\n### "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n##")
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(section, -1) {
		steps = append(steps, func(n *node) string {
			t.Helper()
			shell := exec.Command("sh", "-euc", `PATH="$PICOKAFKA_DIR:$PATH"`+"\n"+block[1])
			shell.Dir, shell.Env = n.Dir, append(append(n.Command().Env, env...), "PICOKAFKA_DIR="+filepath.Dir(n.Binary))
			return run(t, shell)
		})
	}
	expectEqual(t, "steps under "+heading, len(steps), count)
	return steps
}

// onlyLargeRecordsFlush lets a test decide what a backup finds in the bucket.
var onlyLargeRecordsFlush = []string{"--wal-upload-interval-ms=0", "--wal-upload-threshold=64KiB", "--upkeep-interval-sec=0.1", "--delete-grace-sec=3600"}

// produceFlushed returns once the metadata points to one more object.
func (n *node) produceFlushed(t *testing.T, topic string, objects int) []*kgo.Record {
	t.Helper()
	sent := producePlain(t, n.KafkaAddr, []*kgo.Record{{Topic: topic, Value: noise(100 << 10)}})
	eventually(t, "the record is flushed", func() bool { return strings.Contains(n.expectSound(t), fmt.Sprintf(" objects=%d ", objects)) })
	return sent
}

// expectRestored starts n, which must hold just these records and take more.
func (n *node) expectRestored(t *testing.T, topic string, kept []*kgo.Record) {
	t.Helper()
	n.start(t)
	expectTopic(t, n.KafkaAddr, topic, append(kept, produce(t, n.KafkaAddr, sampleRecords(topic, "after the restore", 2))...))
	n.stop(t)
	n.expectSound(t)
}

func TestABackupOfAStoppedNodeLosesNothing(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*node, *testing.T){"stopped": (*node).stop, "killed": (*node).crash} {
		t.Run(name, func(t *testing.T) {
			steps := backupSteps(t, "Files, with the node stopped", 2, "BACKUP="+filepath.Join(t.TempDir(), "backup"))
			n := startNode(t, onlyLargeRecordsFlush...)
			topic := createTopic(t, n.KafkaAddr, 1)
			sent := append(n.produceFlushed(t, topic, 1), produce(t, n.KafkaAddr, sampleRecords(topic, "in the WAL", 2))...)
			end(n, t)
			steps[0](n)
			check(t, os.RemoveAll(n.Dir))

			restored := newNode(t)
			steps[1](restored)
			restored.expectRestored(t, topic, sent)
		})
	}
}

// backUpMidway takes a backup in two steps, with a flush between them, and kills n. It returns what the backup holds.
func (n *node) backUpMidway(t *testing.T, database, bucket func(*node) string) (topic string, flushed []*kgo.Record) {
	t.Helper()
	n.start(t)
	topic = createTopic(t, n.KafkaAddr, 1)
	flushed = n.produceFlushed(t, topic, 1)
	produce(t, n.KafkaAddr, sampleRecords(topic, "in the WAL", 2))
	database(n)
	n.produceFlushed(t, topic, 2)
	n.flushByRestart(t)
	n.produceFlushed(t, topic, 3)
	check(t, n.Pause()) // Or the copy could meet a temporary file, and report that it has vanished.
	defer n.crash(t)
	bucket(n)
	return topic, flushed
}

func TestABackupOfARunningNodeHoldsWhatWasFlushed(t *testing.T) {
	t.Parallel()
	needTools(t, "sqlite3")
	steps := backupSteps(t, "Files, with the node running", 3, "BACKUP="+filepath.Join(t.TempDir(), "backup"))
	n := newNode(t, onlyLargeRecordsFlush...)
	topic, flushed := n.backUpMidway(t, steps[0], steps[1])

	restored := newNode(t)
	expectContains(t, "the report", steps[2](restored), "restored changed=true")
	restored.expectRestored(t, topic, flushed)
}

func TestABackupOfS3AndPostgres(t *testing.T) {
	needTools(t, "aws")
	v := inParallel(t)
	programs, err := launch.FindPostgres()
	check(t, err)
	// Not every version of the CLI takes its endpoint from a variable, and none takes an empty profile for no profile.
	aws, err := exec.LookPath("aws")
	check(t, err)
	wrapper := t.TempDir()
	check(t, os.WriteFile(filepath.Join(wrapper, "aws"), fmt.Appendf(nil, "#!/bin/sh\nunset AWS_PROFILE\nexec '%s' --endpoint-url '%s' \"$@\"\n", aws, v.endpoint), 0o700))
	path := "PATH=" + strings.Join([]string{wrapper, programs, os.Getenv("PATH")}, string(os.PathListSeparator))
	nodeOf := func(t *testing.T, s *site) *node {
		n := s.newNode(t, onlyLargeRecordsFlush...)
		n.Env = append(n.Env, "PICO_META_URL="+s.meta, "PICO_STORAGE="+s.storage, "PICO_WAL="+s.wal, "BUCKET="+s.bucket)
		return n
	}
	for name, kind := range map[string]walKind{"all is lost": walInPostgres, "only the database is lost": walInDataBucket} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := v.newSite(t, kind)
			steps := backupSteps(t, "S3 and Postgres", 5, path, "BACKUP="+t.TempDir(), "BACKUP_BUCKET="+s.newBucket(t))
			topic, flushed := nodeOf(t, s).backUpMidway(t, steps[0], steps[1])

			if s.meta = s.newDatabase(t); kind == walInPostgres {
				s = v.newSite(t, kind)
			}
			restored := nodeOf(t, s)
			steps[2](restored)
			if kind == walInPostgres {
				steps[3](restored)
			}
			restored.expectRefusal(t, "the database is older than the data")
			restored.runCheck(t, 3)
			expectContains(t, "the report", steps[4](restored), "restored changed=true")
			restored.expectRestored(t, topic, flushed)
		})
	}
}
