package kprotocol

import (
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestDocsListTheAPIsThatAreServed(t *testing.T) {
	page, err := os.ReadFile("../docs/kafka.md")
	must(t, err)
	var listed, served []string
	for _, row := range regexp.MustCompile(`(?m)^\| (\d+) \| (\w+) \| (\d+(?:–\d+)?) \|`).FindAllStringSubmatch(string(page), -1) {
		listed = append(listed, strings.Join(row[1:], " "))
	}
	apis := newAPITable()
	for _, key := range slices.Sorted(maps.Keys(apis)) {
		row := fmt.Sprintf("%d %s %d", key, key.Name(), apis[key].minVersion)
		if apis[key].maxVersion > apis[key].minVersion {
			row += fmt.Sprint("–", apis[key].maxVersion)
		}
		served = append(served, row)
	}
	// Kafka and kmsg differ in how they spell "Id" and "Acls".
	wantSame(t, "APIs", strings.ToLower(strings.Join(listed, "\n")), strings.ToLower(strings.Join(served, "\n")))
}
