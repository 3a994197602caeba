package main

import (
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestReadingTransactionsBackNoticesEveryKindOfDifference(t *testing.T) {
	l := &txnLoad{committed: []int{2, 1}}
	misplaced := l.record(0, 1, 0)
	misplaced.Partition = partitions - 1
	for name, tc := range map[string]struct {
		record *kgo.Record
		ok     bool
	}{
		"the next":             {l.record(0, 1, 0), true},
		"its other half":       {l.record(0, 0, 1), true},
		"a repeat":             {l.record(0, 0, 0), false},
		"after a gap":          {l.record(0, 1, 1), false},
		"never committed":      {l.record(1, 1, 0), false},
		"of no producer":       {l.record(2, 0, 0), false},
		"in another partition": {misplaced, false},
	} {
		if got := l.isNext(tc.record, [][txnPartitions]int{{1, 0}, {1, 1}}); got != tc.ok {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestASmallRunOfTransactions(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs Linux")
	}
	opts, err := parseOptions([]string{"-suites=txn", "-sample=1s", "-targets=picokafka", "-dir", t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	if err := run(t.Context(), opts, &out); err != nil {
		t.Fatal(err)
	}
	if !regexp.MustCompile(`(?s)picokafka, 1 at a time +\d.*not measured.*picokafka, 64 at a time +\d`).MatchString(out.String()) {
		t.Fatalf("figures are missing:\n%s", &out)
	}
}
