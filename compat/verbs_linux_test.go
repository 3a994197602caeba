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

	"github.com/picokafka/picokafka/compat/launch"
)

// openTerminal returns the end that a program has, what it shows, and where to type.
func openTerminal(t *testing.T) (tty *os.File, screen *bufio.Reader, keys io.Writer) {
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
	return tty, bufio.NewReader(controller), controller
}

func TestAppendShowsProgressOnATerminal(t *testing.T) {
	t.Parallel()
	p := newPerson(t, startNode(t))
	p.run(t, "", "create", "/s")
	tty, screen, _ := openTerminal(t)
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

func TestLoginHidesWhatIsTypedAndRestoresTheTerminal(t *testing.T) {
	t.Parallel()
	p := newPerson(t, newNode(t))
	const ctrlC = "\x03"
	for typed, want := range map[string]string{launch.NewRootToken() + "\r": "stored id=root", "cm9v" + ctrlC: "picokafka: no token was given"} {
		tty, screen, keys := openTerminal(t)
		login := p.start(t, p.command("sh", "-c", "exec picokafka auth login <"+tty.Name()+" 2>"+tty.Name()))
		shown, err := screen.ReadString(' ')
		check(t, err)
		expectEqual(t, "the prompt", shown, "Token: ")
		_, err = io.WriteString(keys, typed)
		check(t, err)
		shown, err = screen.ReadString('\n')
		check(t, err)
		expectEqual(t, "the echo", shown, "\r\n")
		shown, err = screen.ReadString('\n')
		check(t, err)
		expectContains(t, "the result", shown, want)
		expectEqual(t, "whether it failed", login.Wait(deadline(t)) != nil, strings.HasSuffix(typed, ctrlC))
		modes, err := unix.IoctlGetTermios(int(tty.Fd()), unix.TCGETS)
		check(t, err)
		expectEqual(t, "echo and signals afterwards", modes.Lflag&(unix.ECHO|unix.ISIG), unix.ECHO|unix.ISIG)
	}
}
