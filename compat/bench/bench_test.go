package main

import (
	"bytes"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestVerifyNoticesEveryKindOfDifference(t *testing.T) {
	l := newLoad("", "t", mib)
	flipped := bytes.Clone(l.value(3, 7))
	flipped[recordBytes-1] ^= 1
	for _, tc := range []struct {
		name       string
		record     kgo.Record
		wantOffset int64
		ok         bool
	}{
		{"as written", kgo.Record{Offset: 7, Value: l.value(3, 7)}, 7, true},
		{"one bit", kgo.Record{Offset: 7, Value: flipped}, 7, false},
		{"the record before", kgo.Record{Offset: 7, Value: l.value(3, 6)}, 7, false},
		{"another partition's", kgo.Record{Offset: 7, Value: l.value(4, 7)}, 7, false},
		{"a key", kgo.Record{Offset: 7, Key: []byte{}, Value: l.value(3, 7)}, 7, false},
		{"after a gap", kgo.Record{Offset: 7, Value: l.value(3, 7)}, 6, false},
		{"past the end", kgo.Record{Offset: l.perPartition, Value: l.value(3, l.perPartition)}, l.perPartition, false},
	} {
		tc.record.Partition = 3
		if err := l.verify(&tc.record, tc.wantOffset); (err == nil) != tc.ok {
			t.Errorf("%s: got %v", tc.name, err)
		}
	}
}

func TestASmallRun(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs Linux")
	}
	opts, err := parseOptions([]string{"-suites=versus", "-rounds=1", "-size=8MiB", "-warm-up=1MiB", "-sample=1s", "-streams=10", "-targets=disk,picokafka", "-dir", t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	if err := run(t.Context(), opts, &out); err != nil {
		t.Fatal(err)
	}
	if !regexp.MustCompile(`(?s)against the disk +\d+ MiB/s +\d+ MiB/s.*idle RSS +[1-9]`).MatchString(out.String()) {
		t.Fatalf("figures are missing:\n%s", &out)
	}
}
