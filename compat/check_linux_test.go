package compat

import (
	"os/exec"
	"testing"
)

func TestCheckShowsProgressOnATerminal(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.leaveRecordsEverywhere(t)
	n.stop(t)
	tty, screen, _ := openTerminal(t)
	cmd := exec.Command("sh", "-c", `exec "$0" check >"$1" 2>&1`, n.Binary, tty.Name())
	cmd.Dir, cmd.Env = n.Dir, n.checkCommand().Env
	expectStatus(t, cmd, 0)
	shown, err := screen.ReadString('\n')
	check(t, err)
	expectContains(t, "the screen", shown, "reading the metadata\r\x1b[K0 of 2 objects, 0 B of ", "\r\x1b[Kchecked log_rows=")
}
