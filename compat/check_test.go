package compat

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/picokafka/picokafka/compat/launch"
)

// checkCommand is picokafka check in the node's folder, with its storage flags and its variables.
func (n *node) checkCommand() *exec.Cmd {
	cmd := n.Command()
	cmd.Args = []string{n.Binary, "check"}
	for _, flag := range n.Flags {
		if name, _, _ := strings.Cut(flag, "="); slices.Contains([]string{"--meta-url", "--storage", "--wal"}, name) {
			cmd.Args = append(cmd.Args, flag)
		}
	}
	return cmd
}

func expectStatus(t *testing.T, cmd *exec.Cmd, status int) *launch.Process {
	t.Helper()
	process, err := launch.Start(cmd)
	check(t, err)
	defer process.Kill()
	err = process.Wait(deadline(t))
	if exit, failed := errors.AsType[*exec.ExitError](err); failed && exit.ExitCode() != status || !failed && (err != nil || status != 0) {
		t.Fatalf("got %v, want exit status %d; output:\n%s", err, status, process.Stdout())
	}
	return process
}

func (n *node) runCheck(t *testing.T, status int) *launch.Process {
	t.Helper()
	return expectStatus(t, n.checkCommand(), status)
}

// expectSound returns what check prints.
func (n *node) expectSound(t *testing.T) string {
	t.Helper()
	process := n.runCheck(t, 0)
	expectEqual(t, "standard error", process.Stderr(), "")
	expectContains(t, "the totals", process.Stdout(), " damaged=0 missing=0 mismatched=0 unreadable=0 ")
	return process.Stdout()
}

// readTree returns every file below dir, and every folder with nil for its bytes.
func readTree(t *testing.T, dir string) map[string][]byte {
	t.Helper()
	tree := map[string][]byte{}
	check(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if tree[name] = nil; err == nil && !entry.IsDir() {
			tree[name], err = os.ReadFile(filepath.Join(dir, name))
		}
		return err
	}))
	return tree
}

// expectUnchanged compares names, bytes and times. A folder's time gives away a file that came and went.
func expectUnchanged(t *testing.T, dir string, during func()) {
	t.Helper()
	read := func() (tree map[string][]byte, times []string) {
		tree = readTree(t, dir)
		for name := range tree {
			info, err := os.Stat(filepath.Join(dir, name))
			check(t, err)
			times = append(times, fmt.Sprint(name, " ", info.ModTime().UnixNano()))
		}
		return tree, times
	}
	before, timesBefore := read()
	during()
	after, timesAfter := read()
	expectSameLines(t, timesAfter, timesBefore)
	expectEqual(t, "every byte is the same", maps.EqualFunc(before, after, bytes.Equal), true)
}

// leaveRecordsEverywhere starts n, and gives it a flushed record and one that is only in the WAL.
func (n *node) leaveRecordsEverywhere(t *testing.T) {
	t.Helper()
	n.Flags = slices.Concat(n.Flags, stillFlags, []string{"--wal-upload-interval-ms=0"})
	n.start(t)
	topic := createTopic(t, n.KafkaAddr, 1)
	produceOneByOne(t, n.KafkaAddr, topic, 1)
	n.flushByRestart(t)
	produceOneByOne(t, n.KafkaAddr, topic, 1)
}

func TestCheckChangesNoFile(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	expectUnchanged(t, n.Dir, func() { expectContains(t, "the reason", n.runCheck(t, 1).Stderr(), "meta.db", "no such file") })

	n.leaveRecordsEverywhere(t)
	const inTheWAL = "records that are only in its WAL were not read"
	expectWALLeftOut := func() { expectContains(t, "the report", n.expectSound(t), inTheWAL, " partitions=1 objects=1 ") }
	func() {
		check(t, n.Pause()) // It keeps its locks, and changes nothing itself.
		defer n.crash(t)
		expectUnchanged(t, n.Dir, expectWALLeftOut)
	}()
	expectUnchanged(t, n.Dir, expectWALLeftOut)
	n.start(t)
	n.stop(t)
	expectUnchanged(t, n.Dir, func() { expectContains(t, "the report", n.expectSound(t), " objects=2 ", " unchecked=0\n") })

	n.Flags = append(n.Flags, "--storage=file://./elsewhere")
	expectUnchanged(t, n.Dir, func() { expectContains(t, "the reason", n.runCheck(t, 1).Stderr(), "--storage", "elsewhere") })
}

func TestCheckOnlyReadsFromS3(t *testing.T) {
	s := inParallel(t).newSite(t, walInDataBucket)
	n := s.newNode(t)
	n.leaveRecordsEverywhere(t)
	n.crash(t)
	var reads, others atomic.Int64
	s.breakS3(t, func(r launch.S3Request) launch.Fault {
		if r.Method == http.MethodGet || r.Method == launch.MethodList {
			reads.Add(1)
		} else {
			others.Add(1)
		}
		return launch.NoFault
	})
	before := s.objects(t)
	s.expectNoSecret(t, "the report", n.expectSound(t))
	if !maps.EqualFunc(before, s.objects(t), bytes.Equal) || others.Load() > 0 || reads.Load() == 0 {
		t.Fatalf("the bucket has changed, or it saw %d reads and %d other requests", reads.Load(), others.Load())
	}
}

func TestCheckNamesDamageAndGoesOn(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	var files []storedFile
	for _, name := range []string{"first", "with space"} {
		n.converse(t, exchange{line: "PUT /" + name, status: 201}, exchange{line: "POST /" + name, body: name + " value", status: 200})
		n.flushByRestart(t)
		files = append(files, n.fileHolding(t, dataObjects, []byte(name+" value")))
	}
	n.crash(t)
	check(t, os.WriteFile(files[0].path+".tmp", nil, 0o600))
	expectContains(t, "the report", n.expectSound(t), "orphan "+files[0].path+".tmp: ", " orphan=1 ")

	files[0].rewrite(t, flipValue)
	check(t, os.Remove(files[1].path))
	damaged := n.runCheck(t, 2)
	expectContains(t, "the report", damaged.Stdout(),
		"damaged "+files[0].path+": the block at byte 0: checksum mismatch\n  topic=first partition=0 offsets=0-0\n",
		"missing "+files[1].path+": the metadata points to it\n  path=\"/with space\" partition=0 offsets=0-0\n", " damaged=1 missing=1 ")
	expectContains(t, "the verdict", damaged.Stderr(), "picokafka: the stored data is damaged")

	for _, f := range files {
		check(t, os.WriteFile(f.path, f.data, 0o600))
	}
	check(t, os.RemoveAll(filepath.Join(n.Dir, "objects/wal")))
	expectContains(t, "the report", n.runCheck(t, 3).Stdout(), "mismatched ", "is not here")

	for _, path := range n.files(t, "data/meta.db-*") {
		check(t, os.Remove(path))
	}
	check(t, os.WriteFile(filepath.Join(n.Dir, "data/meta.db"), noise(8192), 0o600))
	expectContains(t, "the verdict", n.runCheck(t, 2).Stderr(), "meta.db")
}

func TestCheckRaisesNoAlarmBesideABusyNode(t *testing.T) {
	inParallel(t).eachWAL(t, func(t *testing.T, s *site) {
		n := s.startNode(t, busyUpkeep("--delete-grace-sec=0.01")...)
		producer := startLoad(t, n.KafkaAddr, createTopic(t, n.KafkaAddr, 4, "retention.bytes=20000"), smallBatches)
		for range 2 {
			producer.awaitMore(t, 1000)
			n.expectSound(t)
		}
		producer.finish(t)
	})
}
