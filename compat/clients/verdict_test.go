package clients

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

// gaveUpChecking is what franz-go's ETL tests log when they pass without comparing the records.
const gaveUpChecking = "skipping validation"

type testResult struct {
	outcome string // "pass", "fail" or "skip", or empty if the test never ended.
	output  string
}

// parseResults reads the output of test2json, and returns each test and subtest by name.
func parseResults(events string) (map[string]testResult, error) {
	results := map[string]testResult{}
	for line := range strings.Lines(events) {
		var event struct{ Action, Test, Output string }
		if err := json.Unmarshal([]byte(line), &event); err != nil {
			return nil, err
		}
		result := results[event.Test]
		result.output += event.Output
		if slices.Contains([]string{"pass", "fail", "skip"}, event.Action) {
			result.outcome = event.Action
		}
		results[event.Test] = result
	}
	delete(results, "") // The package as a whole.
	return results, nil
}

// objections returns what is wrong with a run, by test. Each wanted test must be
// there, and all that is there must have passed, unless it may skip and did.
func objections(results map[string]testResult, wanted, maySkip []string) map[string]string {
	found := map[string]string{}
	for _, name := range slices.Concat(wanted, maySkip) {
		if _, ran := results[name]; !ran {
			found[name] = "did not run"
		}
	}
	for name, result := range results {
		switch {
		case result.outcome == "":
			found[name] = "did not end"
		case result.outcome == "fail":
			found[name] = "failed"
		case result.outcome == "skip" && !slices.Contains(maySkip, name):
			found[name] = "skipped"
		case strings.Contains(result.output, gaveUpChecking):
			found[name] = "passed without its checks"
		}
	}
	return found
}

func TestOnlyAWholeRunDrawsNoObjection(t *testing.T) {
	event := func(action, test, output string) string {
		return fmt.Sprintf("{\"Action\":%q,\"Test\":%q,\"Output\":%q}\n", action, test, output)
	}
	a, share := event("pass", "A", ""), event("skip", "Share", "")
	for _, tc := range []struct {
		name, events string
		want         map[string]string
	}{
		{"whole", a + share + event("pass", "", ""), nil},
		{"a test that may skip passes", a + event("pass", "Share", ""), nil},
		{"a test that may skip fails", a + event("fail", "Share", ""), map[string]string{"Share": "failed"}},
		{"nothing ran", event("pass", "", ""), map[string]string{"A": "did not run", "Share": "did not run"}},
		{"a skip", event("skip", "A", "") + share, map[string]string{"A": "skipped"}},
		{"a subtest skips", event("skip", "A/848", "") + a + share, map[string]string{"A/848": "skipped"}},
		{"cut short", event("run", "A", "") + share, map[string]string{"A": "did not end"}},
		{"no checks", event("output", "A", "stale commit, "+gaveUpChecking) + a + share, map[string]string{"A": "passed without its checks"}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			results, err := parseResults(tc.events)
			check(t, err)
			if got := objections(results, []string{"A"}, []string{"Share"}); !maps.Equal(got, tc.want) {
				t.Fatalf("got %v, want %v", got, tc.want)
			}
		})
	}
}
