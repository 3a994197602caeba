//go:build realtools

package clients

import (
	"context"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/picokafka/picokafka/compat/launch"
)

// franzTests are the tests of franz-go that need a broker and no logins. Each takes its
// address from KGO_SEEDS. Others in that package dial fixed ports, so only these may run.
var franzTests = []string{
	"Test848RegexBrokerResolves",
	"TestAddRemovePartitions",
	"TestClient_Produce",
	"TestClient_ProduceLargeMessages",
	"TestConsumeMaxDecompressBatchBytes",
	"TestConsumeRegex",
	"TestDirectPartitionPurge",
	"TestGroupETL",
	"TestGroupSimple",
	"TestHookPollStart",
	"TestIssue1034",
	"TestIssue325",
	"TestIssue337",
	"TestIssue434",
	"TestIssue523",
	"TestIssue648",
	"TestIssue769",
	"TestIssue810",
	"TestIssue831",
	"TestIssue865",
	"TestIssueFetchLargerThanBrokerMaxReadBytes",
	"TestIssueProduceBrokerTooOldFailsRecords",
	"TestIssueProduceSyncManualPartitionNegativeDoesNotPanic",
	"TestPauseIssue489",
	"TestPauseIssueOct2023",
	"TestPing",
	"TestPooling",
	"TestTxnEtl",
}

// franzShareTests skip, since picokafka advertises no share groups.
var franzShareTests = []string{
	"TestConsumeRegexShareSkipsInternal",
	"TestShareGroup",
	"TestShareGroupAckOnClose",
	"TestShareGroupETL",
	"TestShareGroupOffsetsAdmin",
}

// franzTimeout is for one run of all those tests. Some of them would wait for ever.
const franzTimeout = 8 * time.Minute

var franzBinary = sync.OnceValues(func() (string, error) {
	binary := filepath.Join(scratch, "kgo.test")
	_, err := launch.Run(context.Background(), goCommand("test", "-c", "-vet=off", "-o", binary, "github.com/twmb/franz-go/pkg/kgo"))
	return binary, err
})

func TestFranzGoPassesItsOwnTests(t *testing.T) {
	t.Parallel()
	binary, err := franzBinary()
	check(t, err)
	onEachCluster(t, func(t *testing.T, c *cluster) {
		results := runFranzTests(t, binary, c)
		found := objections(results, franzTests, franzShareTests)
		for _, name := range slices.Sorted(maps.Keys(found)) {
			t.Errorf("%s %s\n%s", name, found[name], results[name].output)
		}
	})
}

func runFranzTests(t *testing.T, binary string, c *cluster) map[string]testResult {
	t.Helper()
	if len(c.seeds) == 0 || c.seeds[0] == "" {
		t.Fatal("with no seeds, the tests would use whatever listens on port 9092")
	}
	names := slices.Concat(franzTests, franzShareTests)
	cmd := exec.Command(binary,
		"-test.v", // With =test2json, the clients' logs would be mixed into the results.
		"-test.run=^("+strings.Join(names, "|")+")$",
		"-test.parallel=8",
		"-test.timeout="+franzTimeout.String(),
	)
	cmd.Env = []string{"KGO_SEEDS=" + strings.Join(c.seeds, ","), "KGO_TEST_RF=1", "KGO_TEST_RECORDS=30000"}
	tests, err := launch.Start(cmd)
	check(t, err)
	defer tests.Kill()
	if err := tests.Wait(t.Context()); err != nil {
		t.Error(err)
	}
	check(t, os.WriteFile(filepath.Join(t.ArtifactDir(), "results.log"), []byte(tests.Stdout()), 0o644))
	check(t, os.WriteFile(filepath.Join(t.ArtifactDir(), "clients.log"), []byte(tests.Stderr()), 0o644))

	results, err := parseResults(run(t, goCommand("tool", "test2json"), tests.Stdout()))
	check(t, err)
	return results
}
