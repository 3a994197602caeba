package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"time"

	"github.com/picokafka/picokafka/compat/launch"
)

const (
	suiteSSE = "sse"

	goalReaders     = 10_000
	goalReaderKiB   = 50
	goalShareOfPeer = 0.5
	// Delivery is timed to a tenth of the readers, and its p99 needs goalRounds.
	deliveryShare = 10
	goalRounds    = 20

	memoryRounds = 10
	deliveryRest = 20 * time.Millisecond

	// holdReaders spares the readers from connecting again. The peer never ends their events.
	holdReaders = "--sse-max-duration-sec=86400"
	peerName    = "@durable-streams/server"
)

// peerScript runs the peer with its defaults. Given a folder, it calls fdatasync before it acknowledges or delivers.
const peerScript = `
import { DurableStreamTestServer } from "@durable-streams/server";
const server = new DurableStreamTestServer({ host: "127.0.0.1", port: 0, dataDir: process.argv[1] });
console.log("listening on " + await server.start());`

// liveProtocol is how a reader asks for events from a stream's start.
type liveProtocol struct{ name, prefix, query string }

var (
	overPico = liveProtocol{"pico", "/_pico", "?live=sse&seq=0"}
	overDS   = liveProtocol{"ds", "/_ds", "?live=sse&offset=-1"}
)

// sseRig runs nodes that keep their data on the local disk, as the peer does.
type sseRig struct {
	options
	work, binary string
}

func runSSE(ctx context.Context, opts options, work string, out io.Writer) error {
	binary, err := launch.BuildPico(ctx, work, false)
	if err != nil {
		return err
	}
	r := &sseRig{opts, work, binary}
	var s sheet
	err = errors.Join(r.memory(ctx, overPico, &s), r.memory(ctx, overDS, &s), r.delivery(ctx, &s))
	s.note("Each reader has its own HTTP/1.1 connection, and must get every record once. %d CPUs for the servers and the readers.", runtime.NumCPU())
	return errors.Join(err, s.print(out, suiteSSE))
}

func (r *sseRig) startNode(ctx context.Context) (*launch.Pico, error) {
	dir, err := os.MkdirTemp(r.work, "sse-")
	if err != nil {
		return nil, err
	}
	n, err := launch.NewPico(r.binary, dir, append([]string{holdReaders}, r.picoFlags...)...)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	return n, n.Start(ctx)
}

func (p liveProtocol) streamOn(n *launch.Pico) string {
	return "http://" + n.HTTPAddr + p.prefix + "/" + p.name
}

// memory charges the readers with all that a new node's RSS ever grows by, garbage included.
func (r *sseRig) memory(ctx context.Context, protocol liveProtocol, s *sheet) error {
	n, err := r.startNode(ctx)
	if err != nil {
		return err
	}
	defer n.Kill()
	before, err := n.Usage()
	if err != nil {
		return err
	}
	readers, err := gather(ctx, protocol.streamOn(n), protocol.query, r.readers)
	if err != nil {
		return err
	}
	defer readers.close()
	for range memoryRounds {
		if _, err := readers.deliver(ctx); err != nil {
			return err
		}
	}
	after, err := n.Usage()
	if err != nil {
		return err
	}
	s.judge(fmt.Sprintf("memory for each of %d readers, %s", r.readers, protocol.name), float64(after.PeakRSSBytes-before.RSSBytes)/(1<<10)/float64(r.readers),
		unit{" KiB", 1}, atMost(goalReaderKiB, "the goal").provided(r.readers >= goalReaders))
	s.note("%s: RSS was %.0f MiB before the readers, and at most %.0f MiB while they connected and got %d records.",
		protocol.name, float64(before.RSSBytes)/mib, float64(after.PeakRSSBytes)/mib, memoryRounds)
	return nil
}

// startPeer keeps the data in memory if it is given no folder.
func startPeer(ctx context.Context, dir ...string) (*launch.Process, string, error) {
	cmd, err := launch.WebScript(peerScript, dir...)
	if err != nil {
		return nil, "", err
	}
	return startListening(ctx, cmd)
}

// startListening returns the URL that a server prints.
func startListening(ctx context.Context, cmd *exec.Cmd) (*launch.Process, string, error) {
	peer, err := launch.Start(cmd)
	if err != nil {
		return nil, "", err
	}
	for began := time.Now(); peer.Running() && time.Since(began) < startTimeout && pause(ctx, deliveryRest) == nil; {
		_, rest, _ := strings.Cut(peer.Stdout(), "listening on ")
		if url, _, whole := strings.Cut(rest, "\n"); whole {
			return peer, url, nil
		}
	}
	peer.Kill()
	return nil, "", fmt.Errorf("%s did not start: %s", cmd.Path, peer.Stderr())
}

// contender is one server's readers, and their delays so far.
type contender struct {
	name    string
	readers *audience
	took    latencies
}

func (r *sseRig) delivery(ctx context.Context, s *sheet) error {
	n, err := r.startNode(ctx)
	if err != nil {
		return err
	}
	defer n.Kill()
	dir, err := os.MkdirTemp(r.work, "peer-")
	if err != nil {
		return err
	}
	onDisk, onDiskURL, err := startPeer(ctx, dir)
	if err != nil {
		return err
	}
	defer onDisk.Kill()
	inMemory, inMemoryURL, err := startPeer(ctx)
	if err != nil {
		return err
	}
	defer inMemory.Kill()

	size := r.readers / deliveryShare
	var all []*contender
	for _, c := range []struct{ name, url, query string }{
		{peerName + ", fdatasync", onDiskURL + "/live", overDS.query},
		{peerName + ", in memory", inMemoryURL + "/live", overDS.query},
		{"picokafka, ds", overDS.streamOn(n), overDS.query},
		{"picokafka, pico", overPico.streamOn(n), overPico.query},
	} {
		readers, err := gather(ctx, c.url, c.query, size)
		if err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		defer readers.close()
		all = append(all, &contender{name: c.name, readers: readers})
	}
	if _, err := takeTurns(ctx, all, r.sample/2); err != nil { // Node compiles as it runs.
		return err
	}
	rounds, err := takeTurns(ctx, all, r.sample*2)
	if err != nil {
		return err
	}
	goal := atMost(goalShareOfPeer*all[0].took.quantile(0.99), "half the peer's with fdatasync").provided(r.readers >= goalReaders && rounds >= goalRounds)
	for _, c := range all {
		if name := fmt.Sprintf("delivery to %d readers, p99: %s", size, c.name); strings.HasPrefix(c.name, peerName) {
			s.add(name, c.took.quantile(0.99), milliseconds)
		} else {
			s.judge(name, c.took.quantile(0.99), milliseconds, goal)
		}
		s.add("  median", c.took.median(), milliseconds)
	}
	s.note("%d records of %d bytes to each server, in turns and one at a time, timed from the start of the append.", rounds, smallRecordBytes)
	return nil
}

// takeTurns replaces the contenders' delays. Only one is busy at a time, and all meet the same machine.
func takeTurns(ctx context.Context, all []*contender, span time.Duration) (rounds int, err error) {
	for _, c := range all {
		c.took = nil
	}
	for began := time.Now(); rounds == 0 || time.Since(began) < span; rounds++ {
		for _, c := range all {
			if err := pause(ctx, deliveryRest); err != nil {
				return 0, err
			}
			took, err := c.readers.deliver(ctx)
			if err != nil {
				return 0, fmt.Errorf("%s: %w", c.name, err)
			}
			c.took = append(c.took, took...)
		}
	}
	return rounds, nil
}
