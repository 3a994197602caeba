//go:build realtools

package compat

import (
	"crypto/sha256"
	"debug/elf"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/picokafka/picokafka/compat/launch"
)

const installedVersion = "v0.0.1"

// runIn has no deadline but the test binary's, since a build may start from a cold cache.
func runIn(t *testing.T, dir string, env []string, line ...string) string {
	t.Helper()
	cmd := exec.Command(line[0], line[1:]...)
	cmd.Dir, cmd.Env = dir, env
	out, err := launch.Run(t.Context(), cmd)
	check(t, err)
	return out
}

// freshClone commits and tags the working tree in a repository of its own, and clones that.
// So it has the edits that are not committed yet, and nothing that git ignores.
func freshClone(t *testing.T) string {
	t.Helper()
	root, err := launch.ModuleRoot()
	check(t, err)
	origin, clone := t.TempDir(), t.TempDir()
	env := []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
	runIn(t, origin, env, "git", "init", "--bare")
	for _, step := range [][]string{{"add", "--all"}, {"commit", "--message", "Release"}, {"tag", installedVersion}} {
		git := []string{"git", "--git-dir", origin, "--work-tree", root, "-c", "user.name=Test", "-c", "user.email=test@example.com"}
		runIn(t, root, env, append(git, step...)...)
	}
	runIn(t, clone, env, "git", "clone", origin, ".")
	return clone
}

// It is not parallel: its builds would starve the tests that have timeouts.
func TestInstalledBinariesServeFromAnEmptyDirectory(t *testing.T) {
	if *reference {
		t.Skip("needs picokafka")
	}
	needTools(t, "git", "make", "tar")
	clone := freshClone(t)
	env := append(os.Environ(), "CGO_ENABLED=0") // As make build has it, whose cache this then shares.

	t.Run("go install", func(t *testing.T) {
		bin := t.TempDir()
		runIn(t, clone, append(env, "GOBIN="+bin), "go", "install", "-buildvcs=true", "./cmd/picokafka")
		expectInstalled(t, filepath.Join(bin, "picokafka"))
	})

	t.Run("make dist", func(t *testing.T) {
		const secrets = "docs/examples/compose/.env"
		check(t, os.WriteFile(filepath.Join(clone, secrets), []byte("ROOT_TOKEN=secret"), 0o600))
		runIn(t, clone, env, "make", "dist", "PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH)

		name := strings.Join([]string{"picokafka", installedVersion, runtime.GOOS, runtime.GOARCH}, "-")
		archive := filepath.Join(clone, "dist", name+".tar.gz")
		data, err := os.ReadFile(archive)
		check(t, err)
		sums, err := os.ReadFile(filepath.Join(clone, "dist", "SHA256SUMS"))
		check(t, err)
		expectEqual(t, "checksums", string(sums), fmt.Sprintf("%x  %s.tar.gz\n", sha256.Sum256(data), name))

		unpacked := t.TempDir()
		runIn(t, unpacked, env, "tar", "-xzf", archive)
		for _, file := range []string{"README.md", "docs/install.md", "third-party/modernc.org/sqlite/LICENSE"} {
			_, err := os.Stat(filepath.Join(unpacked, name, file))
			check(t, err)
		}
		_, err = os.Stat(filepath.Join(unpacked, name, secrets))
		expectError(t, secrets, err, os.ErrNotExist)
		binary := filepath.Join(unpacked, name, "picokafka")
		if runtime.GOOS == "linux" {
			expectStatic(t, binary)
		}
		expectInstalled(t, binary)
	})
}

func expectStatic(t *testing.T, binary string) {
	t.Helper()
	file, err := elf.Open(binary)
	check(t, err)
	defer file.Close()
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_INTERP {
			t.Error("the binary needs a dynamic loader")
		}
	}
}

func expectInstalled(t *testing.T, binary string) {
	t.Helper()
	expectContains(t, "the version", run(t, exec.Command(binary, "--version")), "picokafka "+installedVersion+" ", runtime.GOOS+"/"+runtime.GOARCH)

	pico, err := launch.NewPico(binary, t.TempDir())
	check(t, err)
	n := &node{Pico: pico}
	n.start(t)
	defer func() { n.Kill() }()
	topic := createTopic(t, n.KafkaAddr, 1)
	sent := produceOneByOne(t, n.KafkaAddr, topic, 3)
	n.crash(t)
	n.start(t)
	expectTopic(t, n.KafkaAddr, topic, sent)
	expectSameRecords(t, n.readOverHTTP(t, "/"+topic, 0), sent)
	expectContains(t, "the console", call(t, http.MethodGet, n.AdminURL("/"), "").expect(t, http.StatusOK).body, "<html")
	n.stop(t)
}
