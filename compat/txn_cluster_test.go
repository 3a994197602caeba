//go:build realtools

package compat

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/picokafka/picokafka/compat/launch"
)

func TestTxnTransfersKeepTheirTotalThroughFailovers(t *testing.T) {
	t.Parallel()
	if *reference {
		t.Skip("needs picokafka")
	}
	binary, err := binaryPath()
	check(t, err)
	c, err := launch.StartCluster(deadline(t), launch.ClusterConfig{
		Binary: binary, Dir: t.TempDir(), Flags: []string{"--group-initial-rebalance-delay-ms=0"}, Env: []string{"GORACE=halt_on_error=1 atexit_sleep_ms=0"},
	}, 3)
	if errors.Is(err, exec.ErrNotFound) && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	check(t, err)
	t.Cleanup(func() {
		if c.Close(); t.Failed() {
			t.Log(c.Logs())
		}
	})
	expectNoFault := func() {
		t.Helper()
		if logs := c.Logs(); strings.Contains(logs, "panic") || strings.Contains(logs, "DATA RACE") {
			t.Fatal("a node logged a panic or a race")
		}
	}

	b := openBank(t, c.KafkaAddrs()...)
	for round, disturb := range []func(){
		func() { c.Node(1).Kill(); b.awaitOrders(t) }, // Its peers take over.
		func() { c.Node(2).Kill() },                   // It recovers by itself.
		func() { check(t, c.Node(3).Terminate(deadline(t))) },
	} {
		b.getBusy(t)
		b.killTeller(round)
		b.getBusy(t)
		disturb()
		expectNoFault()
		check(t, c.Start(deadline(t)))
	}
	b.getBusy(t)
	b.audit(t)
	expectNoFault()
}
