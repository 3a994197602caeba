//go:build realtools

package compat

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.yaml.in/yaml/v3"

	"github.com/picokafka/picokafka/compat/launch"
)

type composeService struct {
	Environment map[string]string
	Ports       []string
	Entrypoint  []string
	Healthcheck struct{ Test []string }
}

// readCompose returns the example's services, with the variables of a .env file filled in.
func readCompose(t *testing.T, dotEnv map[string]string) map[string]composeService {
	t.Helper()
	text, err := os.ReadFile("../docs/examples/compose/compose.yaml")
	check(t, err)
	filled := os.Expand(string(text), func(reference string) string {
		name, _, _ := strings.Cut(reference, ":?")
		if dotEnv[name] == "" {
			t.Fatalf("the Compose file needs %s", name)
		}
		return dotEnv[name]
	})
	var file struct{ Services map[string]composeService }
	check(t, yaml.Unmarshal([]byte(filled), &file))
	return file.Services
}

// composeNetwork maps each HOST:PORT of the Compose file to the loopback address that stands for it.
type composeNetwork map[string]string

func (n composeNetwork) join(name string, service composeService, p *launch.Pico) {
	n[name+":9092"], n[name+":4437"], n[name+":9090"] = p.KafkaAddr, p.HTTPAddr, p.AdminAddr
	for _, mapping := range service.Ports {
		cut := strings.LastIndex(mapping, ":")
		n[mapping[:cut]] = n[name+mapping[cut:]]
	}
}

func (n composeNetwork) environment(t *testing.T, service composeService) (env []string) {
	t.Helper()
	for name, value := range service.Environment {
		env = append(env, name+"="+regexp.MustCompile(`[\w.]+:\d+`).ReplaceAllStringFunc(value, func(address string) string {
			if n[address] == "" {
				t.Fatalf("%s names %s, where no service listens", name, address)
			}
			return n[address]
		}))
	}
	return env
}

// provide sets up a database and a bucket as the images of the two services would.
func (n composeNetwork) provide(t *testing.T, v *servers, postgres, s3 composeService) {
	t.Helper()
	env := postgres.Environment
	check(t, v.postgres.Exec(deadline(t),
		fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD '%s'", env["POSTGRES_USER"], env["POSTGRES_PASSWORD"]),
		fmt.Sprintf("CREATE DATABASE %s OWNER %s", env["POSTGRES_DB"], env["POSTGRES_USER"])))
	t.Cleanup(func() {
		check(t, v.postgres.Exec(deadline(t), "DROP DATABASE "+env["POSTGRES_DB"]+" WITH (FORCE)", "DROP ROLE "+env["POSTGRES_USER"]))
	})

	minio := *v.minio // Another server of the same program, since the bucket must be there before its first start.
	minio.Dir, minio.AccessKey, minio.SecretKey = t.TempDir(), s3.Environment["MINIO_ROOT_USER"], s3.Environment["MINIO_ROOT_PASSWORD"]
	addrs, err := launch.FreeAddrs(1)
	check(t, err)
	minio.Addr = addrs[0]
	bucket := regexp.MustCompile(`mkdir -p (/data/\w+)`).FindStringSubmatch(strings.Join(s3.Entrypoint, " "))
	if bucket == nil {
		t.Fatalf("%q makes no bucket", s3.Entrypoint)
	}
	check(t, os.MkdirAll(filepath.Join(minio.Dir, bucket[1]), 0o755))
	check(t, minio.Start(deadline(t)))
	t.Cleanup(minio.Kill)
	n["postgres:5432"], n["s3:9000"] = v.postgres.Addr, minio.Addr
}

// No container runs here: the nodes are processes, which have the file's variables and loopback for its network.
func TestTheComposeExamplesVariablesMakeACluster(t *testing.T) {
	v := inParallel(t)
	token := launch.NewRootToken()
	services := readCompose(t, map[string]string{"ROOT_TOKEN": token, "POSTGRES_PASSWORD": rand.Text(), "S3_SECRET_KEY": rand.Text()})
	network := composeNetwork{}
	network.provide(t, v, services["postgres"], services["s3"])
	var nodes []*node
	for _, name := range []string{"node1", "node2", "node3"} {
		n, service := newNode(t), services[name]
		network.join(name, service, n.Pico)
		n.Env = append(n.Env, network.environment(t, service)...)
		n.Env = append(n.Env, "AWS_SESSION_TOKEN=", "AWS_PROFILE=", "AWS_CONFIG_FILE="+os.DevNull, "AWS_SHARED_CREDENTIALS_FILE="+os.DevNull,
			fmt.Sprint("PICO_NODE_TIMEOUT_SEC=", patience.Seconds()), fmt.Sprint("PICO_SHUTDOWN_TIMEOUT_SEC=", patience.Seconds())) // For a busy machine.
		n.start(t)
		health := exec.Command(n.Binary, service.Healthcheck.Test[2:]...)
		health.Env = append([]string{"PICO_ADMIN_ENDPOINT=" + n.AdminURL("")}, n.Env...)
		run(t, health)
		n.RootToken = token // Only now, so that the node has it from the file alone.
		nodes = append(nodes, n)
	}

	first := nodes[0]
	client := newClient(t, first.KafkaAddr, rootDialing(first.Pico, impatient(kgo.RecordPartitioner(kgo.ManualPartitioner()))...)...)
	admin := kadm.NewClient(client)
	_, err := admin.CreateTopic(deadline(t), 3, -1, nil, "orders")
	check(t, err)
	for partition := range int32(3) {
		check(t, client.ProduceSync(deadline(t), &kgo.Record{Topic: "orders", Partition: partition, Value: fmt.Append(nil, "order-", partition)}).FirstErr())
	}
	cluster, err := admin.BrokerMetadata(deadline(t))
	check(t, err)
	var advertised []string
	for _, b := range cluster.Brokers {
		advertised = append(advertised, fmt.Sprintf("%s:%d", b.Host, b.Port))
	}
	expectSameLines(t, advertised, []string{nodes[0].KafkaAddr, nodes[1].KafkaAddr, nodes[2].KafkaAddr})

	for _, n := range nodes {
		root := visit(t, n.Pico)
		root.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
		for partition := range 3 {
			read := root.get(t, n.URL(fmt.Sprint("/orders?partition=", partition))).expect(t, http.StatusOK)
			expectContains(t, "a read", read.body, fmt.Sprint("order-", partition))
		}
		root.holding("").get(t, n.URL("/orders?partition=0")).expect(t, http.StatusUnauthorized)
		root.holding("").get(t, n.AdminURL("/admin/nodes")).expect(t, http.StatusUnauthorized)
		if _, err := kadm.NewClient(newClient(t, n.KafkaAddr, kgo.RequestRetries(0))).ListTopics(deadline(t)); err == nil {
			t.Error("Kafka served a client with no token")
		}
	}
}
