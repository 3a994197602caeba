package compat

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestThePathOfARecordNamesRealFunctions(t *testing.T) {
	page, err := os.ReadFile("../docs/architecture.md")
	check(t, err)
	for _, mention := range []string{
		"(?m)^\\| \\d+ \\| `(?P<file>\\S+)` \\| `(?P<functions>[^|]+)` \\|",
		"`(?P<functions>\\w+)` in `(?P<file>\\S+\\.go)`",
	} {
		pattern := regexp.MustCompile(mention)
		matches := pattern.FindAllStringSubmatch(string(page), -1)
		if len(matches) == 0 {
			t.Errorf("nothing matches %s", mention)
		}
		for _, match := range matches {
			file := match[pattern.SubexpIndex("file")]
			source, err := os.ReadFile(filepath.Join("..", file))
			check(t, err)
			for function := range strings.SplitSeq(match[pattern.SubexpIndex("functions")], "`, `") {
				if !regexp.MustCompile(`(?m)^func (\(.*?\) )?` + function + `\(`).Match(source) {
					t.Errorf("docs/architecture.md names %s, which is not in %s", function, file)
				}
			}
		}
	}
}
