package main

import (
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/picokafka/picokafka/compat/chaos/internal/history"
)

func deal(seed, round uint64, atLeast int) (faults []fault) {
	for p := newPlanner(seed, round); len(faults) < atLeast; {
		faults = append(faults, p.episode()...)
	}
	return faults
}

func TestASeedFixesTheFaults(t *testing.T) {
	faults := deal(7, 0, 100)
	if !slices.Equal(faults, deal(7, 0, 100)) {
		t.Error("one seed gave two plans")
	}
	if slices.Equal(faults, deal(8, 0, 100)) || slices.Equal(faults, deal(7, 1, 100)) {
		t.Error("another seed or another round gave the same plan")
	}
}

func TestEveryKindOfFaultComesSoon(t *testing.T) {
	faults := deal(7, 0, len(fullDeck())+5) // Five kills may each bring a cut.
	for _, kind := range fullDeck() {
		if !slices.ContainsFunc(faults, func(f fault) bool { return f.faultKind == kind }) {
			t.Errorf("%s is not among the first %d", kind, len(faults))
		}
	}
}

func TestOnlyFaultsMayEndANode(t *testing.T) {
	const serving = "level=INFO msg=serving\n"
	for _, tc := range []struct {
		status           int
		log              string
		terminated, fair bool
	}{
		{-1, serving, false, true},
		{0, serving, true, true},
		{0, serving, false, false},
		{1, serving + "picokafka: session is fenced\n", false, true},
		{1, "picokafka: connect:\n\tconnection refused\n", false, true},
		{1, "picokafka: --storage: http: server closed idle connection\n", false, true},
		{1, serving + "picokafka: connection refused\n", false, false},
		{1, "level=WARN err=\"connection refused\"\npicokafka: checksum mismatch\n", false, false},
		{2, serving + "fatal error: all goroutines are asleep\n", false, false},
		{-1, serving + "level=ERROR msg=\"recovered from a panic\"\n", false, false},
	} {
		if got := isFairExit(tc.status, tc.log, tc.terminated); got != tc.fair {
			t.Errorf("%+v: got %t", tc, got)
		}
	}
}

func TestAValueNamesItsWriteOnlyIfItIsWhole(t *testing.T) {
	value := valueOf(1234)
	for text, want := range map[string]history.WriteID{value: 1234, value[:len(value)-1]: 0, value + value: 0, "": 0, "-5": 0} {
		if got := writeIn(text); got != want {
			t.Errorf("%q: got %d, want %d", text, got, want)
		}
	}
}

func TestBadOptionsAreNamed(t *testing.T) {
	for args, want := range map[string]string{"-wals=s3,disk": `"disk"`, "-wals=s3,s3": "at most once", "-duration=0": "-duration", "10m": `"10m"`} {
		if err := run(t.Context(), []string{args}, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %s", args, err, want)
		}
	}
}
