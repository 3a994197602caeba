//go:build realtools

package ecosystem

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/picokafka/picokafka/compat/launch"
)

// workerConfig leaves the internal topics at Connect's defaults, three replicas included.
// Its second half only shortens waits.
const workerConfig = `group.id=workers
config.storage.topic=connect-configs
offset.storage.topic=connect-offsets
status.storage.topic=connect-status
key.converter=org.apache.kafka.connect.storage.StringConverter
value.converter=org.apache.kafka.connect.storage.StringConverter

plugin.discovery=service_load
scheduled.rebalance.max.delay.ms=0
offset.flush.interval.ms=500
session.timeout.ms=6000
heartbeat.interval.ms=500
consumer.session.timeout.ms=6000
consumer.heartbeat.interval.ms=500
`

// connect is a distributed Connect cluster. Its workers end with the test that made it, and not with a subtest.
type connect struct {
	owner   *testing.T
	jars    launch.Jars
	config  string
	workers map[string]*launch.Process // Those that run, by the address of their REST API, which is also their id.
}

// connectorConfig is the configuration of one connector.
type connectorConfig map[string]string

// with returns a copy that has more settings.
func (c connectorConfig) with(more connectorConfig) connectorConfig {
	merged := maps.Clone(c)
	maps.Copy(merged, more)
	return merged
}

// newConnect prepares a cluster with no workers. Each property is a line of their configuration.
func newConnect(t *testing.T, seeds string, properties ...string) *connect {
	t.Helper()
	plugins := t.TempDir()
	check(t, os.Symlink(string(fetch(t, launch.DebeziumBundle)), filepath.Join(plugins, "debezium")))
	config := strings.Join(append(properties, "bootstrap.servers="+seeds, "plugin.path="+plugins, workerConfig), "\n")
	return &connect{owner: t, jars: fetch(t, launch.ConnectBundle), config: config, workers: map[string]*launch.Process{}}
}

// addWorkers starts n workers at once, and returns when each has joined the cluster.
func (c *connect) addWorkers(t *testing.T, n int) {
	t.Helper()
	for range n {
		addr := freeAddr(t)
		config := writeFile(t, "worker.properties", c.config+"listeners=http://"+addr)
		worker, err := launch.Start(c.jars.Command(launch.ConnectDistributed, config))
		check(t, err)
		watch(c.owner, "worker "+addr, worker)
		c.workers[addr] = worker
	}
	for addr, worker := range c.workers {
		eventually(t, func(ctx context.Context) error {
			if !worker.Running() {
				t.Fatalf("worker %s has exited", addr)
			}
			_, err := request(ctx, http.MethodGet, "http://"+addr+"/health", nil)
			return err
		})
	}
}

// remove returns a worker's process, and asks nothing more of it.
func (c *connect) remove(id string) *launch.Process {
	defer delete(c.workers, id)
	return c.workers[id]
}

func (c *connect) workerIDs() []string { return slices.Sorted(maps.Keys(c.workers)) }

func (c *connect) url(path string) string { return "http://" + c.workerIDs()[0] + path }

// configure creates or changes a connector. Connect refuses while it rebalances.
func (c *connect) configure(t *testing.T, name string, config connectorConfig) {
	t.Helper()
	body, err := json.Marshal(config)
	check(t, err)
	eventually(t, func(ctx context.Context) error {
		_, err := request(ctx, http.MethodPut, c.url("/connectors/"+name+"/config"), body)
		return err
	})
}

// awaitTasks waits until the connectors are just those named, each with one task on a live worker.
// It returns the worker of each task.
func (c *connect) awaitTasks(t *testing.T, names ...string) map[string]string {
	t.Helper()
	type task struct {
		State, Trace string
		Worker       string `json:"worker_id"`
	}
	workerOf := map[string]string{}
	eventually(t, func(ctx context.Context) error {
		connectors, err := getJSON[map[string]struct{ Status struct{ Tasks []task } }](ctx, c.url("/connectors?expand=status"))
		if err != nil {
			return err
		}
		for name, connector := range connectors {
			tasks := connector.Status.Tasks
			if len(tasks) == 1 && tasks[0].State == "FAILED" {
				t.Fatalf("the task of %s failed: %s", name, tasks[0].Trace)
			}
			if len(tasks) != 1 || tasks[0].State != "RUNNING" || c.workers[tasks[0].Worker] == nil {
				return fmt.Errorf("tasks of %s: %+v", name, tasks)
			}
			workerOf[name] = tasks[0].Worker
		}
		return sameList("connectors", slices.Sorted(maps.Keys(connectors)), sorted(names))
	})
	return workerOf
}

// storedOffset returns a field of the one offset that Connect has stored for a connector.
func (c *connect) storedOffset(ctx context.Context, name, field string) (int64, error) {
	stored, err := getJSON[struct {
		Offsets []struct{ Offset map[string]int64 }
	}](ctx, c.url("/connectors/"+name+"/offsets"))
	if err != nil {
		return 0, err
	}
	if len(stored.Offsets) != 1 {
		return 0, fmt.Errorf("offsets of %s: %v", name, stored.Offsets)
	}
	return stored.Offsets[0].Offset[field], nil
}

func getJSON[T any](ctx context.Context, url string) (decoded T, err error) {
	body, err := request(ctx, http.MethodGet, url, nil)
	if err == nil {
		err = json.Unmarshal(body, &decoded)
	}
	return decoded, err
}

// request sends JSON, and returns the body of a successful response.
func request(ctx context.Context, method, url string, body []byte) ([]byte, error) {
	return requestWith(ctx, http.DefaultClient, http.Header{}, method, url, body)
}

func requestWith(ctx context.Context, client *http.Client, header http.Header, method, url string, body []byte) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header = header
	req.Header.Set("Content-Type", "application/json")
	resp, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s: %s: %s", method, url, resp.Status, answer)
	}
	return answer, err
}
