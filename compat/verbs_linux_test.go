package compat

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// openTerminal returns the end that a program writes to, and what it shows.
func openTerminal(t *testing.T) (tty *os.File, screen *bufio.Reader) {
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	check(t, err)
	controller := os.NewFile(uintptr(fd), "ptmx")
	t.Cleanup(func() { controller.Close() })
	check(t, controller.SetReadDeadline(time.Now().Add(patience)))
	check(t, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(fd, unix.TIOCGPTN)
	check(t, err)
	tty, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	check(t, err)
	t.Cleanup(func() { tty.Close() })
	return tty, bufio.NewReader(controller)
}

func TestAppendShowsProgressOnATerminal(t *testing.T) {
	t.Parallel()
	p := newPerson(t, startNode(t))
	p.run(t, "", "create", "/s")
	tty, screen := openTerminal(t)
	cmd := p.command("sh", "-c", "exec picokafka append /s --batch=1000 2>"+tty.Name())
	input, err := cmd.StdinPipe()
	check(t, err)
	appender := p.start(t, cmd)
	_, err = io.WriteString(input, countingLines(0, 1500))
	check(t, err)
	for shown := ""; !strings.Contains(shown, "1,500 records stored"); {
		shown, err = screen.ReadString('\r')
		check(t, err)
		if strings.Contains(shown, "next=") {
			t.Fatalf("a request got a line of its own: %q", shown)
		}
	}
	check(t, input.Close())
	check(t, appender.Wait(deadline(t)))
	last, err := screen.ReadString('\n')
	check(t, err)
	expectContains(t, "the last line", last, "\x1b[Krecords=1500 start=0 next=1500\r\n")
}
