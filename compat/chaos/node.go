package main

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/picokafka/picokafka/compat/chaos/internal/history"
	"github.com/picokafka/picokafka/compat/launch"
)

const restartPause = 200 * time.Millisecond

var (
	// A node that serves may end only because it was replaced.
	replaced = regexp.MustCompile(`session is fenced|taken over by another session`)
	// One that is starting or stopping may also give up on a server, or on a WAL that a peer is replaying.
	unreachable = regexp.MustCompile(`connection refused|connection reset|broken pipe|EOF|conn closed|no answer within|deadline exceeded|` +
		`server closed idle connection|use of closed network connection|the database system is|locked by another process`)
)

// node is a picokafka that is started again whenever it ends, as under a supervisor.
type node struct {
	name           string
	pico           *launch.Pico
	kafkaAddr, url string // By way of its relays.
	victims        map[target][]*victim
	log            *os.File
	rec            *recorder

	mayStart            sync.Mutex // Held by a fault that keeps the node down.
	process, terminated atomic.Pointer[launch.Process]
}

func (n *node) supervise(ctx context.Context) {
	for ctx.Err() == nil {
		n.mayStart.Lock()
		process, err := launch.Start(n.pico.Command())
		if err == nil {
			n.process.Store(process)
		}
		n.mayStart.Unlock()
		if err != nil {
			n.rec.complain(history.Crash, "%s cannot be started: %v", n.name, err)
			return
		}
		select {
		case <-process.Done():
		case <-ctx.Done():
			process.Kill()
		}
		n.judgeExit(process)
		rest(ctx, restartPause)
	}
}

func (n *node) judgeExit(process *launch.Process) {
	status := 0
	if exit, ok := errors.AsType[*exec.ExitError](process.Wait(context.Background())); ok {
		status = exit.ExitCode()
	}
	log := process.Stderr()
	if status >= 0 {
		n.rec.note("%s: exit status %d: %s", n.name, status, lastWords(log))
	}
	if !isFairExit(status, log, n.terminated.Load() == process) {
		n.rec.complain(history.Crash, "%s ended with status %d: %s", n.name, status, lastWords(log))
	}
}

// isFairExit reports whether the faults explain a process's end. Status -1 is a signal.
func isFairExit(status int, log string, terminated bool) bool {
	switch serving := strings.Contains(log, "msg=serving") && !terminated; {
	case strings.Contains(log, "panic"):
		return false
	case status == 1:
		return replaced.MatchString(lastWords(log)) || !serving && unreachable.MatchString(lastWords(log))
	default:
		return status == -1 || status == 0 && terminated
	}
}

// lastWords returns the reason that a node gave for its end, or else its last line.
func lastWords(log string) string {
	log = "\n" + strings.TrimSpace(log)
	start := strings.LastIndex(log, "\npicokafka: ")
	if start < 0 {
		start = strings.LastIndex(log, "\n")
	}
	return log[start+1:]
}

// suffer takes no notice of a process that has ended by itself, since a fenced one does so at any time.
func (n *node) suffer(ctx context.Context, a action, d time.Duration) error {
	switch a {
	case pause:
		n.hold(func(p *launch.Process) {
			_ = p.Pause()
			rest(ctx, d)
			_ = p.Resume()
		})
	case terminate:
		n.hold(func(p *launch.Process) {
			n.terminate(ctx, p)
			rest(ctx, d)
		})
	case killAtStart:
		// The kills come ever later in a start, so that one is likely to meet the replay of the WAL.
		for life := d / 100; life < time.Second; life *= 2 {
			n.killAndAwaitStart(ctx)
			rest(ctx, life+10*time.Millisecond)
		}
	default:
		n.hold(func(p *launch.Process) {
			p.Kill()
			rest(ctx, d)
		})
	}
	return nil
}

// hold starts no process until do returns.
func (n *node) hold(do func(*launch.Process)) {
	n.mayStart.Lock()
	defer n.mayStart.Unlock()
	do(n.process.Load())
}

func (n *node) terminate(ctx context.Context, p *launch.Process) {
	n.terminated.Store(p)
	p.RequestStop()
	select {
	case <-p.Done():
	case <-ctx.Done():
	case <-time.After(patience):
		n.rec.complain(history.NoRecovery, "%s still runs %s after SIGTERM", n.name, patience)
		p.Kill()
	}
}

func (n *node) killAndAwaitStart(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	killed := n.process.Load()
	killed.Kill()
	for n.process.Load() == killed && ctx.Err() == nil {
		rest(ctx, 5*time.Millisecond)
	}
}
