package compat

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/picokafka/picokafka/compat/launch"
)

// samples are a scrape's values, by the series as it is written.
type samples map[string]float64

func parseSamples(t *testing.T, text string) samples {
	t.Helper()
	found := samples{}
	for line := range strings.Lines(text) {
		if cut := strings.LastIndexByte(line, ' '); line[0] != '#' {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[cut:]), 64)
			check(t, err)
			found[line[:cut]] = value
		}
	}
	return found
}

func (v visitor) scrape(t *testing.T, p *launch.Pico) samples {
	t.Helper()
	return parseSamples(t, v.get(t, p.AdminURL("/metrics")).expect(t, http.StatusOK).body)
}

// awaitFigure returns the first scrape in which a series is there, with at least the value.
func (v visitor) awaitFigure(t *testing.T, p *launch.Pico, series string, least float64) (found samples) {
	t.Helper()
	eventually(t, fmt.Sprintf("%s reaches %v", series, least), func() bool {
		found = v.scrape(t, p)
		value, ok := found[series]
		return ok && value >= least
	})
	return found
}

func (s samples) expectPositive(t *testing.T, series ...string) {
	t.Helper()
	for _, name := range series {
		if s[name] <= 0 {
			t.Errorf("%s is %v", name, s[name])
		}
	}
}

func commitOffset(t *testing.T, p *launch.Pico, group, topic string, partition int32, offset int64) {
	t.Helper()
	admin, offsets := kadm.NewClient(newClient(t, p.KafkaAddr, impatient(rootDialing(p)...)...)), kadm.Offsets{}
	defer admin.Close()
	offsets.AddOffset(topic, partition, offset, -1)
	check(t, admin.CommitAllOffsets(deadline(t), group, offsets))
}

func TestMetricsFollowTheLoadOnBothProtocols(t *testing.T) {
	s := inParallel(t).newSite(t, walInDataBucket)
	n := s.newNode(t, "--wal-upload-interval-ms=0", "--kafka-list-limit=0")
	n.start(t)
	v, topic := visit(t, n.Pico), createTopic(t, n.KafkaAddr, 1)
	commitOffset(t, n.Pico, "g", topic, 0, 4)
	idle := v.scrape(t, n.Pico)
	expectEqual(t, "clients' bytes after a group's write", idle["pico_appended_bytes_total"], 0)

	produce(t, n.KafkaAddr, sampleRecords(topic, "a", 9))
	v.do(t, http.MethodPost, n.URL("/"+topic), "tenth").expect(t, http.StatusOK)
	v.do(t, http.MethodPut, n.URL("/unlisted"), "").expect(t, http.StatusCreated)
	stored, err := fetchResult(dial(t, n.KafkaAddr).roundTrip(t, fetchRequest(topic, 0, 0)))
	check(t, err)
	v.get(t, n.URL("/"+topic)).expect(t, http.StatusOK)
	v.awaitFigure(t, n.Pico, `pico_kafka_requests_total{api="Fetch"}`, 1)
	v.awaitFigure(t, n.Pico, "pico_kafka_unlisted_topics", 1)
	busy := v.awaitFigure(t, n.Pico, "pico_read_records_total", 20)
	for series, want := range (samples{
		"pico_appended_records_total": 10, "pico_appended_bytes_total": float64(len(stored)),
		"pico_read_records_total": 20, "pico_read_bytes_total": 2 * float64(len(stored)),
		`pico_group_lag_records{group="g"}`: 6, "pico_groups": 1, "pico_groups_without_lag": 0,
		"pico_ready": 1, `pico_nodes{state="serving"}`: 1, "pico_metadata_lag_rows": 0, "pico_wal_flushes_total": 0,
		`pico_http_requests_total{listener="streams",method="POST",route="/*",status="200"}`: 1,
	}) {
		got, ok := busy[series]
		expectEqual(t, series, fmt.Sprint(got, ok), fmt.Sprint(want, true))
	}
	busy.expectPositive(t, "pico_append_duration_seconds_sum", "pico_wal_writes_total", "pico_wal_written_bytes_total", "pico_wal_unflushed_bytes",
		`pico_cache_hits_total{cache="wal"}`, `pico_cache_bytes{cache="wal"}`, "pico_metadata_commit_duration_seconds_count", "pico_kafka_connections",
		`pico_kafka_request_duration_seconds_sum{api="Produce"}`, `pico_http_request_duration_seconds_sum{listener="streams",method="POST"}`,
		`pico_s3_sent_bytes_total{operation="PutObject"}`, "go_goroutines", "process_cpu_seconds_total")
	expectEqual(t, "failed puts, though the probe met a taken key", busy[`pico_s3_errors_total{operation="PutObject"}`], 0)

	own := v.get(t, n.AdminURL("/admin/nodes/1/metrics")).expect(t, http.StatusOK).body
	expectEqual(t, "the node's own route", parseSamples(t, own)["pico_appended_records_total"], 10)
	expectEqual(t, "it has groups", strings.Contains(own, "pico_group"), false)
	v.get(t, n.AdminURL("/admin/nodes/2/metrics")).expect(t, http.StatusNotFound)

	n.stop(t)
	n.Flags = append(n.Flags, "--wal-upload-interval-ms=50")
	n.start(t)
	v.get(t, n.URL("/"+topic)).expect(t, http.StatusOK)
	v.do(t, http.MethodPost, n.URL("/"+topic), "eleventh").expect(t, http.StatusOK)
	cold := v.awaitFigure(t, n.Pico, "pico_wal_flushes_total", 1)
	expectEqual(t, "records read, though the group was loaded too", cold["pico_read_records_total"], 10)
	cold.expectPositive(t, "pico_wal_flushed_bytes_total", `pico_cache_misses_total{cache="wal"}`, `pico_cache_misses_total{cache="block"}`,
		`pico_cache_bytes{cache="block"}`, `pico_s3_received_bytes_total{operation="GetObject"}`)
	s.expectNoSecret(t, "the metrics", v.get(t, n.AdminURL("/metrics")).body)
}

func TestSeriesDoNotGrowWithStreamsPathsOrMethods(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--meta-url=sqlite::memory:", "--storage=mem://")
	v := visit(t, n.Pico)
	round := func(i int) []string {
		name := fmt.Sprint("name", i)
		v.do(t, http.MethodPut, n.URL("/"+name), "").expect(t, http.StatusCreated)
		v.do(t, http.MethodPost, n.URL("/"+name), "x").expect(t, http.StatusOK)
		for _, url := range []string{
			n.URL("/" + name), n.URL("/_" + name), n.URL("/_registry/" + name),
			n.AdminURL("/" + name), n.AdminURL("/admin/topics/" + name), n.AdminURL("/admin/" + name + "/x"), n.AdminURL("/debug/pprof/" + name),
		} {
			v.get(t, url)
			v.do(t, strings.ToUpper(name), url, "")
		}
		v.scrape(t, n.Pico) // It is a series too, from the next on.
		return slices.Collect(maps.Keys(v.scrape(t, n.Pico)))
	}
	round(0)
	first := round(1)
	for i := 2; i < 10; i++ {
		expectSameLines(t, round(i), first)
	}
}

func TestEveryMetricIsDocumentedAndEveryDocumentedOneExists(t *testing.T) {
	s := inParallel(t).newSite(t, walInDataBucket)
	n := s.newNode(t)
	n.UseTLS(makeCertificate(t))
	n.start(t)
	v := visit(t, n.Pico)
	v.do(t, http.MethodPut, n.URL("/s"), "").expect(t, http.StatusCreated)
	commitOffset(t, n.Pico, "g", "s", 0, 0)
	_, err := kadm.NewClient(newClient(t, n.KafkaAddr, rootDialing(n.Pico)...)).CreateTopic(deadline(t), 1, -1, nil, "s")
	expectContains(t, "an error to be counted", fmt.Sprint(err), "TOPIC_ALREADY_EXISTS")
	manual, err := os.ReadFile("../docs/operations.md")
	check(t, err)
	names := func(pattern, text string) (found []string) {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
			found = append(found, match[1])
		}
		return found
	}
	served := names(`(?m)^# TYPE (pico_\w+)`, v.get(t, n.AdminURL("/metrics")).body)
	expectSameLines(t, served, names("(?m)^\\| `(pico_\\w+)", string(manual)))
	for _, name := range names(`(pico_\w+?)(?:_bucket|_sum|_count)?\b`, string(manual)) {
		expectEqual(t, name+", which the manual mentions, exists", slices.Contains(served, name), true)
	}
}

type topTopics struct {
	BySize, ByRate []struct {
		Stream, Name                string
		StoredBytes, BytesPerSecond float64
	}
	Unavailable []struct{ NodeID int32 }
}

func (v visitor) overview(t *testing.T, p *launch.Pico) (top topTopics) {
	t.Helper()
	check(t, json.Unmarshal([]byte(v.get(t, p.AdminURL("/admin/overview")).expect(t, http.StatusOK).body), &top))
	return top
}

func (top topTopics) String() string {
	var text []string
	for _, topic := range top.BySize {
		text = append(text, topic.Stream)
	}
	text = append(text, "|")
	for _, topic := range top.ByRate {
		text = append(text, topic.Name)
	}
	return strings.Join(text, " ")
}

func TestFiguresShowOnlyWhatTheTokenMaySee(t *testing.T) {
	t.Parallel()
	n := newNode(t, "--wal-upload-interval-ms=50")
	n.RequireTokens(launch.NewRootToken())
	n.start(t)
	root := visit(t, n.Pico)
	expectEqual(t, "an empty overview", root.get(t, n.AdminURL("/admin/overview")).body, `{"bySize":[],"byRate":[],"unavailable":[]}`+"\n")
	for i, path := range strings.Fields("/a/0 /a/1 /b/0 /b/1 /b/2 /b/3 /b/4 /b/5 /b/6 /b/7 /b/8 /b/9") {
		root.do(t, http.MethodPut, n.URL(path), "").expect(t, http.StatusCreated)
		root.do(t, http.MethodPost, n.URL(path), strings.Repeat("x", 100<<i)).expect(t, http.StatusOK)
	}
	commitOffset(t, n.Pico, "a-group", "a.0", 0, 0)
	commitOffset(t, n.Pico, "b-group", "b.0", 0, 0)
	eventually(t, "all is flushed", func() bool { return strings.HasPrefix(root.overview(t, n.Pico).String(), "/b/9 ") })
	expectEqual(t, "root's overview", root.overview(t, n.Pico).String(), "/b/9 /b/8 /b/7 /b/6 /b/5 /b/4 /b/3 /b/2 /b/1 /b/0 | b.9 b.8 b.7 b.6 b.5 b.4 b.3 b.2 b.1 b.0")

	narrow := root.holding(root.issue(t, n.Pico, "a",
		`{"streams":[{"prefix":"/a/"}],"consumerGroups":[{"prefix":"a-"}],"ops":["head","cluster_read"],"audiences":["admin"]}`))
	expectEqual(t, "a narrow overview", narrow.overview(t, n.Pico).String(), "/a/1 /a/0 | a.1 a.0")
	seen := narrow.get(t, n.AdminURL("/metrics")).body
	expectContains(t, "a narrow scrape", seen, `pico_group_lag_records{group="a-group"} 1`+"\n", "pico_groups 1\n")
	expectEqual(t, "it names another's group", strings.Contains(seen, "b-group"), false)
	narrow.get(t, n.AdminURL("/debug/pprof/heap")).expect(t, http.StatusForbidden)

	scraper := root.holding(root.issue(t, n.Pico, "prometheus", `{"consumerGroups":[{"prefix":""}],"ops":["cluster_read","stream_inspect"],"audiences":["admin"]}`))
	expectEqual(t, "lag for the manual's token", scraper.scrape(t, n.Pico)[`pico_group_lag_records{group="b-group"}`], 1)
}

func TestProfilesAreServedWithinTheirLimits(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	v := visit(t, n.Pico)
	expectContains(t, "the index", v.get(t, n.AdminURL("/debug/pprof/")).expect(t, http.StatusOK).body, "/debug/pprof/heap")
	expectContains(t, "stacks", v.get(t, n.AdminURL("/debug/pprof/goroutine?debug=2")).body, "runWriters")
	for _, name := range []string{"heap", "profile?seconds=1", "mutex?seconds=1"} {
		const gzipMagic = "\x1f\x8b"
		expectEqual(t, "the start of "+name, v.get(t, n.AdminURL("/debug/pprof/"+name)).expect(t, http.StatusOK).body[:2], gzipMagic)
	}
	v.get(t, n.AdminURL("/debug/pprof/cmdline")).expect(t, http.StatusNotFound)
	for _, seconds := range []string{"0", "121", "-1", "1e9"} {
		expectContains(t, "the refusal", v.get(t, n.AdminURL("/debug/pprof/trace?seconds="+seconds)).expect(t, http.StatusBadRequest).body, "1 to 120")
	}

	// A stop ends a profile, and does not wait it out.
	n.stop(t)
	n.Flags = []string{"--shutdown-timeout-sec=600"}
	n.start(t)
	ended := make(chan error)
	go func() {
		resp, err := v.client.Get(n.AdminURL("/debug/pprof/profile?seconds=120"))
		if err == nil {
			resp.Body.Close()
		}
		ended <- err
	}()
	eventually(t, "the profile is being taken", func() bool {
		return strings.Contains(v.get(t, n.AdminURL("/debug/pprof/goroutine?debug=1")).body, "pprof.Profile+")
	})
	v.get(t, n.AdminURL("/debug/pprof/profile")).expect(t, http.StatusConflict)
	n.stop(t)
	check(t, <-ended)
}
