package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/picokafka/picokafka/compat/launch"
)

const (
	// settleTimeout bounds each wait for a cluster, so that one that is stuck fails the run.
	settleTimeout = 2 * time.Minute
	settlePoll    = 20 * time.Millisecond
)

// cluster is running nodes, and the means to administer them.
type cluster struct {
	*launch.PicoCluster
	http *http.Client
}

// withCluster runs work against n new nodes on the rig's Postgres. If prepare is not nil, it sees them before they start.
func (r *rig) withCluster(ctx context.Context, config launch.ClusterConfig, n int, prepare func(*launch.PicoCluster), work func(*cluster) error) (err error) {
	if config.Postgres, err = r.postgresServer(ctx); err != nil {
		return err
	}
	if config.Dir, err = os.MkdirTemp(r.work, "cluster-"); err != nil {
		return err
	}
	defer os.RemoveAll(config.Dir)
	config.Binary, config.Flags = r.binary, slices.Concat(config.Flags, r.picoFlags)
	starting, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	nodes, err := launch.NewCluster(starting, config, n)
	if err != nil {
		return err
	}
	defer nodes.Close()
	if prepare != nil {
		prepare(nodes)
	}
	if err := nodes.Start(starting); err != nil {
		return err
	}
	c := &cluster{nodes, &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: httpConnections}, Timeout: settleTimeout}}
	defer c.http.CloseIdleConnections()
	if err = c.awaitBalance(ctx); err == nil {
		err = work(c)
	}
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("%w\n%s", err, c.Logs())
	}
	return err
}

func await(ctx context.Context, what string, poll time.Duration, holds func() (bool, error)) error {
	for end := time.Now().Add(settleTimeout); time.Now().Before(end); {
		if done, err := holds(); done || err != nil {
			return err
		}
		if err := pause(ctx, poll); err != nil {
			return err
		}
	}
	return errors.New("gave up waiting until " + what)
}

// status is what the suites need of the admin API's answers.
type status struct {
	AppliedIndex     int64             `json:"appliedIndex"`
	Maintains        bool              `json:"leaseHolder"`
	PendingTransfers []json.RawMessage `json:"pendingTransfers"`
	Rebalancing      bool              `json:"rebalancing"`
}

func (c *cluster) ask(ctx context.Context, node *launch.Pico, path string) (s status, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+node.AdminAddr+path, http.NoBody)
	if err != nil {
		return s, err
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return s, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return s, fmt.Errorf("GET %s: %s", req.URL, resp.Status)
	}
	return s, json.NewDecoder(resp.Body).Decode(&s)
}

// maintainer returns the id of the node that runs maintenance. Every node must be running.
func (c *cluster) maintainer(ctx context.Context) (id int32, err error) {
	err = await(ctx, "a node runs maintenance", settlePoll, func() (bool, error) {
		for id = 1; int(id) <= len(c.Nodes); id++ {
			if s, err := c.ask(ctx, c.Node(id), "/admin/cluster"); err != nil || s.Maintains {
				return true, err
			}
		}
		return false, nil
	})
	return id, err
}

// after returns the id that follows another, in a ring.
func (c *cluster) after(id int32) int32 { return id%int32(len(c.Nodes)) + 1 }

// awaitBalance waits until no stream is on the move or about to be. Every node must be running.
func (c *cluster) awaitBalance(ctx context.Context) error {
	return await(ctx, "the streams have settled", 5*settlePoll, func() (bool, error) {
		for _, node := range c.Nodes {
			if s, err := c.ask(ctx, node, "/admin/cluster"); err != nil || s.Rebalancing || len(s.PendingTransfers) > 0 {
				return false, err
			}
		}
		return true, nil
	})
}

// transfer returns once the partition has moved.
func (c *cluster) transfer(ctx context.Context, topic string, partition, to int32) error {
	if err := c.requestTransfer(ctx, topic, partition, to); err != nil {
		return err
	}
	return await(ctx, "the partition has moved", settlePoll, func() (bool, error) {
		s, err := c.ask(ctx, c.Node(to), "/admin/cluster")
		return len(s.PendingTransfers) == 0, err
	})
}

func (c *cluster) requestTransfer(ctx context.Context, topic string, partition, to int32) error {
	body := fmt.Sprintf(`{"topic":%q,"partition":%d,"toNode":%d}`, topic, partition, to)
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+c.Node(to).AdminAddr+"/admin/transfers", strings.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	return send(c.http, req)
}
