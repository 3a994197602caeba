package main

import (
	"regexp"
	"runtime"
	"strings"
	"testing"
)

func TestASmallRunWithSchemas(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs Linux")
	}
	opts, err := parseOptions([]string{"-suites=schemas", "-rounds=1", "-size=8MiB", "-dir", t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	if err := run(t.Context(), opts, &out); err != nil {
		t.Fatal(err)
	}
	if !regexp.MustCompile(`(?s)Avro, validated +\d.*not measured.*Protobuf, validated +\d.*JSON Schema, validated +\d`).MatchString(out.String()) {
		t.Fatalf("figures are missing:\n%s", &out)
	}
}
