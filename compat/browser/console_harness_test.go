//go:build realtools

package browser

import (
	_ "embed"
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

//go:embed testdata/console.mjs
var consoleScript string

// operator is a person at the console.
type operator struct {
	*chromium
	t   *testing.T
	url string
}

func (o operator) do(words ...string) string {
	o.t.Helper()
	return command[string](o.t, o.chromium, words...)
}

func (o operator) want(want string, words ...string) {
	o.t.Helper()
	if got := o.do(words...); got != want {
		o.t.Fatalf("%q: got %q, want %q", words, got, want)
	}
}

func (o operator) visit(address string) {
	o.t.Helper()
	o.do("open", o.url+"/#/"+address)
}

// see waits until the page has each text, in which any white space is one space.
func (o operator) see(texts ...string) {
	o.t.Helper()
	o.do(append([]string{"see"}, quoted(texts)...)...)
}

// miss waits until it has none of them.
func (o operator) miss(texts ...string) {
	o.t.Helper()
	o.do(append([]string{"miss"}, quoted(texts)...)...)
}

func quoted(texts []string) (patterns []string) {
	for _, text := range texts {
		patterns = append(patterns, regexp.QuoteMeta(text))
	}
	return patterns
}

func (o operator) push(button string) {
	o.t.Helper()
	o.do("click", "button", button)
}

func (o operator) follow(link string) {
	o.t.Helper()
	o.do("click", "link", link)
}

// fill takes labels, each followed by its text.
func (o operator) fill(pairs ...string) {
	o.t.Helper()
	for ; len(pairs) > 0; pairs = pairs[2:] {
		o.do("fill", pairs[0], pairs[1])
	}
}

// tabTo presses Tab until the focus is on what has this name.
func (o operator) tabTo(name string) {
	o.t.Helper()
	for range 30 {
		if o.do("focus") == name {
			return
		}
		o.do("press", "Tab")
	}
	o.t.Fatalf("Tab does not lead to %s", name)
}

func (o operator) signIn(token string) {
	o.t.Helper()
	o.fill("Token", token)
	o.do("press", "Enter")
}

// shoot checks that the page fits its window and that no markup has come alive, and may save its picture.
func (o operator) shoot(name string) {
	o.t.Helper()
	o.miss("Loading ")
	o.want("0", "overflow")
	o.want("0", "count", "body :is(script, b, img:not(.brand img))")
	if folder := os.Getenv("CONSOLE_SCREENSHOTS"); folder != "" {
		o.do("screenshots", filepath.Join(folder, name))
	}
}
