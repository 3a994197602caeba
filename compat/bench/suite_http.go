package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/picokafka/picokafka/compat/launch"
)

const (
	suiteHTTP = "http"

	targetEcho = "echo"
	// peerStreams is how many files the peer keeps open. With more streams it closes some in mid-append, and answers 404.
	peerStreams = 100
)

var httpContests = []contest{
	{"appends, against an empty Echo handler", "appends", wholePerSecond, measure{"appends", targetEcho}, 0.5, false},
	{"  server CPU for each", "CPU", microseconds, measure{"CPU", targetEcho}, 0, true},
	{"appends, against " + peerName + " on files", "appends", wholePerSecond, measure{"appends", peerName}, 10, false},
}

// appendTarget is a server, and what has been appended to it.
type appendTarget struct {
	name    string
	process *launch.Process
	flood   flood
	counts  []atomic.Int32 // For each stream.
}

// runHTTP spreads durable appends over many streams.
func runHTTP(ctx context.Context, opts options, work string, out io.Writer) error {
	streams := opts.manyStreams / fewShare
	return withPico(ctx, opts, work, func(n *launch.Pico) error {
		echo, echoURL, err := startEcho(ctx, work)
		if err != nil {
			return err
		}
		defer echo.Kill()
		dir, err := os.MkdirTemp(work, "peer-")
		if err != nil {
			return err
		}
		peer, peerURL, err := startPeer(ctx, dir)
		if err != nil {
			return err
		}
		defer peer.Kill()
		b, err := takeAppendTurns(ctx, opts, []*appendTarget{
			{targetEcho, echo, newFlood(echoURL), make([]atomic.Int32, streams)},
			{peerName, peer, newFlood(peerURL), make([]atomic.Int32, min(streams, peerStreams))},
			{targetPico, n.Process, newFlood("http://" + n.HTTPAddr + "/_ds"), make([]atomic.Int32, streams)},
		})
		if err != nil {
			return fmt.Errorf("%s: %w", suiteHTTP, err)
		}
		title := fmt.Sprintf("%s: %d B over %d streams, on %d connections", suiteHTTP, httpRecordBytes, streams, floodConnections)
		return printStandings(out, title, b.standings(httpContests), opts.manyStreams >= goalManyStreams)
	})
}

func takeAppendTurns(ctx context.Context, opts options, targets []*appendTarget) (board, error) {
	stores := targets[1:]
	for _, t := range stores {
		if err := t.flood.fill(ctx, 0, len(t.counts)); err != nil {
			return nil, fmt.Errorf("%s: %w", t.name, err)
		}
	}
	b := board{}
	for round := range opts.rounds {
		for i := range targets {
			t := targets[(round+i)%len(targets)]
			if err := t.appendFor(ctx, opts.sample, b); err != nil {
				return nil, fmt.Errorf("%s: %w", t.name, err)
			}
		}
	}
	for _, t := range stores {
		if err := t.readBack(ctx); err != nil {
			return nil, fmt.Errorf("%s: %w", t.name, err)
		}
	}
	return b, nil
}

func (t *appendTarget) appendFor(ctx context.Context, span time.Duration, b board) error {
	var appends int
	cost, err := timePhase(ctx, t.process, func(ctx context.Context) (err error) {
		began := time.Now()
		appends, err = t.flood.each(ctx, 0, func(int) bool { return time.Since(began) < span }, func(c *floodConn, n int) error {
			t.counts[n%len(t.counts)].Add(1)
			return c.append(n % len(t.counts))
		})
		return err
	})
	b.put("appends", t.name, float64(appends)/cost.elapsed.Seconds())
	b.put("CPU", t.name, float64(cost.brokerCPU.Microseconds())/float64(appends))
	return err
}

// readBack checks every stream, as far as one read goes.
func (t *appendTarget) readBack(ctx context.Context) error {
	const recordsInARead = 64 << 10 / httpRecordBytes
	_, err := t.flood.each(ctx, 0, func(n int) bool { return n < len(t.counts) }, func(c *floodConn, n int) error {
		got, err := c.send(http.MethodGet, n, nil)
		want := bytes.Repeat(nthValue(n, httpRecordBytes), 1+int(t.counts[n].Load()))
		if err == nil && (!bytes.HasPrefix(want, got) || len(got) < min(len(want), recordsInARead/2*httpRecordBytes)) {
			err = fmt.Errorf("stream %d has %d bytes that are not the %d written", n, len(got), len(want))
		}
		return err
	})
	return err
}

func startEcho(ctx context.Context, work string) (*launch.Process, string, error) {
	root, err := launch.ModuleRoot()
	if err != nil {
		return nil, "", err
	}
	binary := filepath.Join(work, targetEcho)
	build := exec.Command("go", "build", "-o", binary, "./compat/bench/echo")
	build.Dir, build.Env = root, append(os.Environ(), "CGO_ENABLED=0")
	if _, err := launch.Run(ctx, build); err != nil {
		return nil, "", err
	}
	return startListening(ctx, exec.Command(binary))
}
