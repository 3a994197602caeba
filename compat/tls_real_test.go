//go:build realtools

package compat

import (
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/picokafka/picokafka/compat/launch"
)

func TestCurlSpeaksBothVersionsOverTLS(t *testing.T) {
	t.Parallel()
	needTools(t, "curl")
	n := startNodeWithTLS(t)
	visit(t, n.Pico).do(t, http.MethodPut, n.URL("/s"), "").expect(t, http.StatusCreated)
	for option, want := range map[string]string{"--http2": "200 2", "--http1.1": "200 1.1", "--no-alpn": "200 1.1"} {
		curl := exec.Command("curl", "-sS", "--noproxy", "*", "--cacert", n.Certificate.CAFile, option, "-w", "%{http_code} %{http_version}", "-d", "x", n.URL("/s"))
		expectEqual(t, option, run(t, curl), want)
	}
}

func TestAClusterForwardsAndSurveysOverTLSWithTokens(t *testing.T) {
	postgres := inParallel(t).postgres
	binary, err := binaryPath()
	check(t, err)
	c, err := launch.StartCluster(deadline(t), launch.ClusterConfig{
		Binary: binary, Dir: t.TempDir(), Postgres: postgres, WALInPostgres: true, Certificate: makeCertificate(t), RootToken: launch.NewRootToken(),
		// The timeout is long enough for a scrape to meet a paused node that still counts as running.
		Flags: []string{"--routing=local", "--heartbeat-interval-sec=0.25", "--node-timeout-sec=6", "--wal-upload-interval-ms=200"},
	}, 2)
	check(t, err)
	t.Cleanup(func() {
		if c.Close(); t.Failed() {
			t.Log(c.Logs())
		}
	})
	one, two := c.Node(1), c.Node(2)
	v := visit(t, one)
	eventually(t, "the nodes are balanced", func() bool {
		return strings.Contains(v.get(t, one.AdminURL("/admin/cluster")).body, `"rebalancing":false,"pendingTransferCount":0`) &&
			v.scrape(t, two)["pico_owned_streams"] >= 24 && v.scrape(t, one)["pico_owned_streams"] >= 24
	})
	const partitions = 16
	v.do(t, http.MethodPost, one.AdminURL("/admin/topics"), fmt.Sprintf(`{"name":"wide","partitions":%d}`, partitions)).expect(t, http.StatusCreated)
	for p := range partitions {
		v.do(t, http.MethodPost, one.URL(fmt.Sprint("/wide?partition=", p)), "x").expect(t, http.StatusOK)
	}
	there := parseSamples(t, v.get(t, one.AdminURL("/admin/nodes/2/metrics")).expect(t, http.StatusOK).body)
	there.expectPositive(t, `pico_node_info{cluster_id="picomq",node="2"}`, "pico_appended_records_total")
	here := v.scrape(t, one)
	expectEqual(t, "records on both nodes", here["pico_appended_records_total"]+there["pico_appended_records_total"], partitions)
	expectEqual(t, "records in a survey", strings.Count(v.get(t, two.AdminURL("/admin/topics/wide/partitions")).body, `"endOffset":1`), partitions)
	top, bytes := v.overview(t, one), here["pico_appended_bytes_total"]+there["pico_appended_bytes_total"]
	if len(top.ByRate) != 1 || len(top.Unavailable) != 0 || top.ByRate[0].BytesPerSecond < 0.7*bytes/10 || top.ByRate[0].BytesPerSecond > bytes/10+2 {
		t.Fatalf("after %v bytes the rates are %+v, and these nodes are missing: %v", bytes, top.ByRate, top.Unavailable)
	}

	var ownGroup string
	for i := 0; ownGroup == ""; i++ {
		group := fmt.Sprint("g", i)
		commitOffset(t, one, group, "wide", 0, 0)
		if _, here := v.scrape(t, one)[fmt.Sprintf("pico_group_members{group=%q}", group)]; here {
			ownGroup = group
		}
	}
	v.do(t, http.MethodPost, two.AdminURL("/admin/groups/"+ownGroup+"/offsets/reset"), `{"topic":"wide","to":"earliest"}`).expect(t, http.StatusOK)
	lag := fmt.Sprintf("pico_group_lag_records{group=%q}", ownGroup)
	expectEqual(t, "lag over both nodes", v.scrape(t, one)[lag], partitions)

	check(t, two.Pause())
	began := time.Now()
	blind := v.scrape(t, one)
	if _, known := blind[lag]; known || blind["pico_groups_without_lag"] != 1 || time.Since(began) > 5*time.Second {
		t.Fatalf("with a paused peer a scrape took %v, and has the lag: %t", time.Since(began), known)
	}
	missing := v.overview(t, one).Unavailable
	expectEqual(t, "the overview names the paused node", slices.Equal(missing, []struct{ NodeID int32 }{{2}}), true)
	v.get(t, one.AdminURL("/admin/nodes/2/metrics")).expect(t, http.StatusServiceUnavailable)
	v.awaitFigure(t, one, "pico_failovers_total", 1)
	v.awaitFigure(t, one, lag, partitions)
	expectNoTokenIn(t, "the logs", c.Logs(), one.RootToken)
}
