// Package launch runs brokers and client tools as child processes, for tests and benchmarks.
//
// Invariants:
//   - Every server listens on loopback only, on ports that were free when it was made.
//   - Kill returns once the child is gone. On Linux the kernel also kills it if this process dies first.
//   - What a child prints is kept, so that a failure can show it.
package launch

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
	"time"
)

const (
	// maxOutputBytes bounds what is kept of each output stream. The rest is dropped.
	maxOutputBytes = 64 << 20
	// errorTailBytes is how much of a child's standard error an error message quotes.
	errorTailBytes = 4 << 10
	pollInterval   = 5 * time.Millisecond
)

// Process is a running or finished child.
type Process struct {
	Started time.Time

	cmd            *exec.Cmd
	stdout, stderr output
	done           chan struct{}
	err            error // Set before done is closed.
}

// Usage is what a process has consumed since it started.
type Usage struct {
	CPU          time.Duration // User and system time of all its threads.
	RSSBytes     int64
	PeakRSSBytes int64
}

// Start starts cmd and captures its output. If cmd.Stderr is set, it gets a copy of that stream.
func Start(cmd *exec.Cmd) (*Process, error) {
	p := &Process{Started: time.Now(), cmd: cmd, done: make(chan struct{})}
	p.stderr.copyTo = cmd.Stderr
	cmd.Stdout, cmd.Stderr = &p.stdout, &p.stderr
	cmd.SysProcAttr = dieWithParent()
	started := make(chan error)
	go func() {
		// The death signal follows the thread that forked, so that thread must outlive the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			p.err = cmd.Wait()
			close(p.done)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// Run runs cmd to its end and returns its standard output.
func Run(ctx context.Context, cmd *exec.Cmd) (string, error) {
	p, err := Start(cmd)
	if err != nil {
		return "", err
	}
	defer p.Kill()
	err = p.Wait(ctx)
	return p.Stdout(), err
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Done is closed once the process has exited.
func (p *Process) Done() <-chan struct{} { return p.done }

// Running reports whether the process has started and not yet exited. A nil one has not started.
func (p *Process) Running() bool {
	if p == nil {
		return false
	}
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// Wait returns nil if the process exits with status 0 before ctx ends.
// Otherwise the error quotes the end of its standard error.
func (p *Process) Wait(ctx context.Context) error {
	select {
	case <-p.done:
		return p.explain(p.err)
	case <-ctx.Done():
		return p.explain(fmt.Errorf("still running: %w", ctx.Err()))
	}
}

// Kill sends SIGKILL and waits for the exit. It does nothing to a finished process.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // Fails only if the process is gone already.
	<-p.done
}

// RequestStop sends SIGTERM.
func (p *Process) RequestStop() {
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // If the process is gone, Wait says how it ended.
}

// Pause sends SIGSTOP. The process keeps its sockets and locks, and does nothing until Resume.
func (p *Process) Pause() error { return p.cmd.Process.Signal(syscall.SIGSTOP) }

// Resume sends SIGCONT.
func (p *Process) Resume() error { return p.cmd.Process.Signal(syscall.SIGCONT) }

// Terminate sends SIGTERM and then behaves as Wait.
func (p *Process) Terminate(ctx context.Context) error {
	p.RequestStop()
	return p.Wait(ctx)
}

// Stdout returns what the process has written to standard output so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns what the process has written to standard error so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// Usage measures a process that is still running. It works on Linux only.
func (p *Process) Usage() (Usage, error) { return usageOf(p.cmd.Process.Pid) }

// await polls until ready reports true. If the process exits or ctx ends first, it is killed.
func (p *Process) await(ctx context.Context, ready func() bool) error {
	tick := time.NewTicker(pollInterval)
	defer tick.Stop()
	for !ready() {
		select {
		case <-tick.C:
		case <-p.done:
			return p.explain(fmt.Errorf("ended before it was ready: %s", p.cmd.ProcessState))
		case <-ctx.Done():
			p.Kill()
			return p.explain(fmt.Errorf("not ready: %w", ctx.Err()))
		}
	}
	return nil
}

func (p *Process) explain(err error) error {
	if err == nil {
		return nil
	}
	stderr := p.Stderr()
	return fmt.Errorf("%s: %w\n%s", filepath.Base(p.cmd.Path), err, stderr[max(0, len(stderr)-errorTailBytes):])
}

// output collects a stream that is read while the child still writes it.
type output struct {
	copyTo io.Writer // May be nil.

	mu  sync.Mutex
	buf bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	if o.copyTo != nil {
		_, _ = o.copyTo.Write(p) // A failure here must not break the child's pipe.
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.buf.Write(p[:min(len(p), maxOutputBytes-o.buf.Len())])
	return len(p), nil
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.String()
}
