package clients

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/picokafka/picokafka/compat/launch"
)

// Of franz-go, the broker uses only the message types and error codes. Its client is there for picokafka bench.
var onlyForTests = []string{
	"github.com/IBM/sarama",
	"github.com/johannesboyne/gofakes3",
	"github.com/linkedin/goavro",
	"github.com/picokafka/picokafka/compat",
	"github.com/segmentio/kafka-go",
	"github.com/twmb/franz-go/pkg/kadm",
	"github.com/twmb/franz-go/pkg/kfake",
	"github.com/twmb/franz-go/pkg/sr",
	"go.uber.org/goleak",
	"pgregory.net/rapid",
	"testing",
}

func TestTheBinaryLinksNothingThatIsOnlyForTests(t *testing.T) {
	const binary = "github.com/picokafka/picokafka/cmd/picokafka"
	linked, err := launch.Run(t.Context(), exec.Command("go", "list", "-deps", "-f", "{{.ImportPath}} {{.Dir}}", binary))
	check(t, err)
	if !strings.Contains(linked, "\n"+binary+" ") {
		t.Fatalf("go list did not name the binary:\n%s", linked)
	}
	for line := range strings.Lines(linked) {
		pkg, dir, _ := strings.Cut(strings.TrimSpace(line), " ")
		_, err := os.ReadDir(dir) // So that the go command does not reuse this result after the package changes.
		check(t, err)
		for _, banned := range onlyForTests {
			if strings.HasPrefix(pkg+"/", banned+"/") {
				t.Errorf("the binary links %s", pkg)
			}
		}
	}
}

func TestOnlyBenchUsesTheKafkaClient(t *testing.T) {
	const module = "github.com/picokafka/picokafka"
	linked, err := launch.Run(t.Context(), exec.Command("go", "list", "-deps", "-f", "{{.ImportPath}} {{.Imports}}", module+"/cmd/picokafka"))
	check(t, err)
	var users []string
	for line := range strings.Lines(linked) {
		if pkg, imports, _ := strings.Cut(line, " "); strings.HasPrefix(pkg, module) && strings.Contains(imports, "franz-go/pkg/kgo") {
			users = append(users, pkg)
		}
	}
	if len(users) != 1 || users[0] != module+"/cmd/picokafka/internal/bench" {
		t.Errorf("kgo is imported by %q", users)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
