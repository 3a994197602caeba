package console

import (
	"path"
	"regexp"
	"strings"
	"testing"
)

var reference = regexp.MustCompile(`(?m)^import (?:.* from )?"([^"]+)";|import\("([^"]+)"\)|(?:href|src)="console/([^"]+)"`)

// No build step would notice a file that is missing, or one that nothing loads.
func TestTheIndexLeadsToJustTheFilesThatThereAre(t *testing.T) {
	reached := map[string]bool{Index: true}
	for queue := []string{Index}; len(queue) > 0; queue = queue[1:] {
		file, _ := Find(queue[0])
		for _, match := range reference.FindAllStringSubmatch(string(file.Body), -1) {
			name := path.Join(path.Dir(queue[0]), strings.Join(match[1:], ""))
			if _, ok := Find(name); !ok {
				t.Errorf("%s refers to %s, which is missing", queue[0], name)
			} else if !reached[name] {
				reached[name], queue = true, append(queue, name)
			}
		}
	}
	for name, file := range files() {
		if !reached[name] || file.ContentType == "" {
			t.Errorf("%s: reached is %t, and its type is %q", name, reached[name], file.ContentType)
		}
	}
}

// Browsers without Trusted Types would not refuse these.
func TestNoFileParsesTextAsMarkupOrCode(t *testing.T) {
	sink := regexp.MustCompile(`innerHTML|outerHTML|insertAdjacentHTML|setHTML|srcdoc|DOMParser|createContextualFragment|document\.write|\beval\(|new Function`)
	for name, file := range files() {
		if found := sink.Find(file.Body); found != nil {
			t.Errorf("%s uses %s", name, found)
		}
	}
}
