package launch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

func TestAFailureQuotesStandardError(t *testing.T) {
	out, err := Run(t.Context(), exec.Command("sh", "-c", "echo result; echo reason >&2; exit 3"))
	exit, ok := errors.AsType[*exec.ExitError](err)
	if out != "result\n" || !ok || exit.ExitCode() != 3 || !strings.Contains(err.Error(), "reason") {
		t.Fatalf("got %q, %v", out, err)
	}
}

func TestUsageIsTheChildsOwn(t *testing.T) {
	p, err := Start(exec.Command("sh", "-c", "echo up; while :; do :; done"))
	if err != nil {
		t.Fatal(err)
	}
	defer p.Kill()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var usage Usage
	if err := p.await(ctx, func() bool {
		usage, err = p.Usage()
		return err != nil || p.Stdout() != "" && usage.CPU > 20*time.Millisecond
	}); err != nil {
		t.Fatal(err)
	}
	own, ownErr := usageOf(os.Getpid())
	if err := errors.Join(err, ownErr); err != nil || usage.PeakRSSBytes <= 0 || usage.PeakRSSBytes >= own.PeakRSSBytes {
		t.Fatalf("a shell used %+v, and this test %+v; error: %v", usage, own, err)
	}
}

// The test runs itself as the parent. The child holds one end of a pipe, which closes when it dies.
func TestAChildDiesWithItsParent(t *testing.T) {
	const asParent = "LAUNCH_TEST_PARENT"
	if os.Getenv(asParent) != "" {
		child := exec.Command("sleep", "120")
		child.ExtraFiles = []*os.File{os.NewFile(3, "pipe")}
		p, err := Start(child)
		if err != nil {
			t.Fatal(err)
		}
		fmt.Println("started")
		<-p.Done()
		return
	}

	pipe, held, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer pipe.Close()
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env, cmd.ExtraFiles = append(os.Environ(), asParent+"=1"), []*os.File{held}
	parent, err := Start(cmd)
	held.Close()
	if err != nil {
		t.Fatal(err)
	}
	err = parent.await(t.Context(), func() bool { return strings.Contains(parent.Stdout(), "started") })
	parent.Kill()
	if err := errors.Join(err, pipe.SetDeadline(time.Now().Add(time.Minute))); err != nil {
		t.Fatal(err)
	}
	if _, err := io.ReadAll(pipe); err != nil {
		t.Fatalf("the child outlived its parent: %v", err)
	}
}

// The shell itself only waits, first for a child that ends and then for one that does not.
func TestAFamilysCPUCountsChildrenLivingAndDead(t *testing.T) {
	const script = `(ulimit -t 1; while :; do :; done); echo reaped; (while kill -0 $$; do :; done); :`
	p, err := Start(exec.Command("sh", "-c", script))
	if err != nil {
		t.Fatal(err)
	}
	defer p.Kill()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	err = p.await(ctx, func() bool { return p.Stdout() != "" })
	dead, deadErr := familyCPU(p.PID())
	if err = errors.Join(err, deadErr); err != nil || dead < 500*time.Millisecond {
		t.Fatalf("got %s, %v; want about a second", dead, err)
	}
	if err := p.await(ctx, func() bool { all, _ := familyCPU(p.PID()); return all > dead+50*time.Millisecond }); err != nil {
		t.Fatal(err)
	}
}
