//go:build realtools

package compat

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// Each "$ " line of a console block runs in turn, against one node. The lines shown below it must be in its output, in order.
func TestTheExamplesOfTheHTTPReferenceWork(t *testing.T) {
	t.Parallel()
	needTools(t, "curl")
	n := startNode(t, "--long-poll-timeout-sec=0.1", "--sse-max-duration-sec=0.1")
	page, err := os.ReadFile("../docs/http.md")
	check(t, err)
	blocks := regexp.MustCompile("(?s)```console(\n.*?\n)```").FindAllStringSubmatch(string(page), -1)
	if len(blocks) == 0 || 2*len(blocks) != strings.Count(string(page), "```") {
		t.Fatal("every example must be a console block, so that it runs")
	}
	ofTheMoment := regexp.MustCompile(`\b\d{13}\b|"streamCursor":"\d+"|\r`)
	localize := func(text string) []string {
		return lines(ofTheMoment.ReplaceAllString(strings.ReplaceAll(text, "localhost:4437", n.HTTPAddr), "") + "\n")
	}
	for _, block := range blocks {
		for _, example := range strings.Split(strings.ReplaceAll(block[1], "\\\n", ""), "\n$ ")[1:] {
			shown := localize(strings.TrimSpace(example))
			shell := exec.Command("sh", "-c", shown[0])
			shell.Env = []string{"PATH=" + os.Getenv("PATH")} // No proxy and no configuration files.
			output := run(t, shell)
			if len(shown) == 1 && output != "" {
				t.Fatalf("%s\nprints what the page does not show:\n%s", shown[0], output)
			}
			rest := localize(output)
			for _, line := range shown[1:] {
				at := slices.Index(rest, line)
				if at < 0 {
					t.Fatalf("%s\ndoes not print %q in its place:\n%s", shown[0], line, output)
				}
				rest = rest[at+1:]
			}
		}
	}
}
