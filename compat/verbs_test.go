package compat

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/picokafka/picokafka/compat/launch"
)

// person runs the client verbs in a folder and with profiles of their own.
type person struct {
	dir, binary string
	endpoint    string
	admin       string   // The admin listener.
	env         []string // More variables, which win.
}

func newPerson(t *testing.T, n *node) *person {
	return &person{dir: t.TempDir(), binary: n.Binary, endpoint: n.url(""), admin: "http://" + n.AdminAddr}
}

func (p *person) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = p.dir
	cmd.Env = append([]string{
		"PATH=" + filepath.Dir(p.binary) + string(os.PathListSeparator) + os.Getenv("PATH"), "HOME=" + p.dir,
		"PICO_ENDPOINT=" + p.endpoint, "PICO_ADMIN_ENDPOINT=" + p.admin, "PICO_RETRY_FOR=" + patience.String(), "GORACE=atexit_sleep_ms=0",
	}, p.env...)
	return cmd
}

func (p *person) start(t *testing.T, cmd *exec.Cmd) *launch.Process {
	t.Helper()
	process, err := launch.Start(cmd)
	check(t, err)
	t.Cleanup(process.Kill)
	return process
}

func (p *person) try(t *testing.T, input string, args ...string) (*launch.Process, error) {
	t.Helper()
	cmd := p.command(p.binary, args...)
	cmd.Stdin = strings.NewReader(input)
	process := p.start(t, cmd)
	return process, process.Wait(deadline(t))
}

// run returns the standard output of a verb that must succeed.
func (p *person) run(t *testing.T, input string, args ...string) string {
	t.Helper()
	process, err := p.try(t, input, args...)
	check(t, err)
	return process.Stdout()
}

// expectFailure looks for exit status 1, and for wants in the last line of standard error.
func (p *person) expectFailure(t *testing.T, input string, args []string, wants ...string) {
	t.Helper()
	process, err := p.try(t, input, args...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 1 {
		t.Fatalf("%q: got %v, want exit status 1", args, err)
	}
	notes := strings.Split(strings.TrimSuffix(process.Stderr(), "\n"), "\n")
	expectContains(t, fmt.Sprintf("the error of %q", args), notes[len(notes)-1], append(wants, "picokafka: ")...)
}

// The manual's console blocks are one session. In their output, ... stands for anything.
func TestTheManualsCommandsWork(t *testing.T) {
	t.Parallel()
	for _, page := range []string{"cli.md", "schemas.md"} {
		t.Run(page, func(t *testing.T) {
			t.Parallel()
			followManual(t, page)
		})
	}
}

// followManual runs each command of a page and compares its output, in which ... stands for anything.
func followManual(t *testing.T, page string) {
	n := startNode(t)
	p := newPerson(t, n)
	manual, err := os.ReadFile("../docs/" + page)
	check(t, err)
	if _, err := exec.LookPath("curl"); err != nil && strings.Contains(string(manual), "$ curl") && os.Getenv("CI") == "" {
		t.Skip("needs curl")
	}
	text := strings.NewReplacer("127.0.0.1:4437", n.HTTPAddr, "127.0.0.1:9092", n.KafkaAddr).Replace(string(manual))
	for _, file := range regexp.MustCompile("(?s)`([\\w.-]+)`:\n\n```json\n(.*?\n)```").FindAllStringSubmatch(text, -1) {
		check(t, os.WriteFile(filepath.Join(p.dir, file[1]), []byte(file[2]), 0o600))
		text = strings.Replace(text, file[0], "", 1)
	}
	blocks := regexp.MustCompile("(?s)```console(\n.*?)\n```").FindAllStringSubmatch(text, -1)
	if len(blocks) == 0 || 2*len(blocks) != strings.Count(text, "```") {
		t.Fatal("every example must be a console block")
	}
	for _, block := range blocks {
		for _, example := range strings.Split(block[1], "\n$ ")[1:] {
			command, want, _ := strings.Cut(example+"\n", "\n")
			shell := p.start(t, p.command("sh", "-c", "exec 2>&1; "+command))
			err := shell.Wait(deadline(t))
			pattern := strings.NewReplacer("\n"+`\.\.\.`+"\n", "\n(?s:.*)", `\.\.\.`, ".*").Replace(regexp.QuoteMeta("\n" + want))
			got := strings.TrimSuffix("\n"+shell.Stdout(), "\n") + "\n" // A reply's body may have no line end.
			if !regexp.MustCompile("^"+pattern+"$").MatchString(got) || (err != nil) != strings.Contains(want, "picokafka: ") {
				t.Fatalf("$ %s\ngot (%v):\n%s\nwant:\n%s", command, err, shell.Stdout(), want)
			}
		}
	}
}

func TestVerbsNameTheCauseOfAFailure(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	p := newPerson(t, n)
	p.run(t, "", "create", "/wide", "--partitions=3")
	p.run(t, "", "create", "/done", "--closed")
	p.run(t, "", "create", "/trimmed")
	p.run(t, "a\nb\n", "append", "/trimmed")
	p.run(t, "", "trim", "/trimmed", "--seq=1")
	expectEqual(t, "what is left", p.run(t, "", "read", "/trimmed"), "1\tb\n")
	expectEqual(t, "what is left", p.run(t, "", "read", "/trimmed", "--protocol=ds", "-o", "raw"), "b\n")
	unused, err := launch.FreeAddrs(1)
	check(t, err)
	for args, want := range map[string]string{
		"head /absent":                                  "there is no stream /absent",
		"append /absent":                                "there is no stream /absent",
		"tail -f /absent --protocol ds":                 "there is no stream /absent",
		"append /done":                                  "closed",
		"append /wide":                                  "has 3 partitions: choose one with --partition",
		"append /wide --protocol ds":                    "has several partitions: choose one with --partition",
		"read /wide --partition 3":                      "partition",
		"read /trimmed --from 0":                        "status 410",
		"read /trimmed --from 9":                        "status 400",
		"create /wide":                                  "status 409",
		"create /new --partitions 2 --protocol ds":      "--partitions is not part of Durable Streams",
		"append /trimmed --batch 2 --protocol ds":       "--batch must be 1",
		"append /trimmed missing.txt":                   "missing.txt",
		"head /a/../trimmed":                            "is not a stream's name",
		"head /_reserved":                               "/_",
		"ls --protocol kafka --endpoint " + unused[0]:   "only bench speaks Kafka",
		"ls --endpoint http://" + unused[0]:             "no answer from http://" + unused[0],
		"ls --endpoint http://" + n.KafkaAddr:           "no answer from http://" + n.KafkaAddr,
		"ls --endpoint http://" + n.AdminAddr:           "check --endpoint",
		"delete /wide --endpoint http://" + n.AdminAddr: "check --endpoint",
		"bench --protocol kafka":                        "must be a Kafka listener",
		"bench --connections 2":                         "--connections needs --http2",
		"bench --duration NaN":                          "--duration",
	} {
		p.expectFailure(t, "a\n", strings.Fields(args), want)
	}
}

func TestVerbsKeepNamesAndRecordsAsText(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	p := newPerson(t, n)
	const name, value = "/日本 語/50%?a#b", "one\n1\tforged \x1b[2J é"
	p.run(t, "", "create", name)
	url := n.url("/%E6%97%A5%E6%9C%AC%20%E8%AA%9E/50%25%3Fa%23b")
	call(t, http.MethodPost, url, value, "Pico-Key: k").expect(t, http.StatusOK)
	p.run(t, "\xff\r\n", "append", name[1:], "--encoding=binary")
	expectEqual(t, "ls", p.run(t, "", "ls"), `"`+name+`" start=0 next=2 closed=false`+"\n")
	expectEqual(t, "text", p.run(t, "", "read", name), "0\tone\\n1\tforged \\x1b[2J é\n1\t<2 bytes>\n")
	expectEqual(t, "raw", p.run(t, "", "read", name, "-o", "raw"), value+"\n\xff\r\n")

	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip(err)
	}
	const complete = `source <(picokafka completion bash); COMP_LINE=$1 COMP_POINT=${#1}; _picokafka picokafka; eval "printf '%s\n' ${COMPREPLY[*]}"`
	for typed, want := range map[string]string{"picokafka read ": name, `picokafka --endpoint ` + p.endpoint + ` tail 日本\ `: name[1:], "picokafka ls --protocol=d": "ds"} {
		got, err := launch.Run(deadline(t), p.command("bash", "-c", complete, "bash", typed))
		check(t, err)
		expectEqual(t, "the completion of "+typed, got, want+"\n")
	}
}

func TestLsGoesThroughEveryPage(t *testing.T) {
	t.Parallel()
	p := newPerson(t, startNode(t))
	p.run(t, "", "bench", "--streams=1005", "--keep", "--no-read", "--duration=0.5", "--in-flight=1")
	for limit, want := range map[string]int{"0": 1005, "1002": 1002, "3": 3} {
		expectEqual(t, "streams with --limit "+limit, strings.Count(p.run(t, "", "ls", "--prefix=bench-", "--limit="+limit), "\n"), want)
	}
}

func TestBenchCountsWhatTheNodeStored(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	p := newPerson(t, n)
	for _, flags := range []string{
		"--batch=3 --producer --http2 --connections=2", "--protocol=ds", "--protocol=kafka --batch=3 --connections=2 --endpoint=" + n.KafkaAddr,
	} {
		args := append(strings.Fields(flags), "--output=json", "--duration=0.5", "--streams=2", "--in-flight=4", "--record-size=100")
		var result struct{ Write, Read struct{ Records int } }
		check(t, json.Unmarshal([]byte(p.run(t, "", append([]string{"bench", "--keep"}, args...)...)), &result))
		stored := 0
		for line := range strings.Lines(p.run(t, "", "ls")) {
			var name string
			var next int
			_, err := fmt.Sscanf(line, "%s start=0 next=%d", &name, &next)
			check(t, err)
			stored += next
			call(t, http.MethodDelete, n.url(name), "").expect(t, http.StatusNoContent)
		}
		if stored == 0 || result.Write.Records != stored || result.Read.Records != stored {
			t.Errorf("%s: %d records are stored, and it counted %+v", flags, stored, result)
		}
		p.run(t, "", append([]string{"bench"}, args...)...)
		expectEqual(t, "what a run leaves", p.run(t, "", "ls"), "")
	}
}
