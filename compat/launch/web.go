package launch

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
)

// ErrNoWebTools means that the packages which compat/web/node pins are missing or out of date.
var ErrNoWebTools = errors.New("the Node packages are not installed: run .ci/install-web")

// WebScript returns the command that runs the text of an ES module where it can
// import those packages. The script finds args from process.argv[1] on.
func WebScript(script string, args ...string) (*exec.Cmd, error) {
	root, err := ModuleRoot()
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(root, ".tools", "web")
	pinned, err := os.ReadFile(filepath.Join(root, "compat", "web", "node", "package-lock.json"))
	if err != nil {
		return nil, err
	}
	if installed, _ := os.ReadFile(filepath.Join(dir, "pins")); !bytes.Equal(installed, pinned) {
		return nil, ErrNoWebTools
	}
	cmd := exec.Command("node", append([]string{"--input-type=module", "--eval", script, "--"}, args...)...)
	cmd.Dir = dir
	return cmd, cmd.Err
}
