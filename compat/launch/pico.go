package launch

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// BuildPico compiles picokafka into dir and returns the binary's path. Only a race build uses cgo.
func BuildPico(ctx context.Context, dir string, race bool) (string, error) {
	root, err := ModuleRoot()
	if err != nil {
		return "", err
	}
	if err := dependOnSources(root); err != nil {
		return "", err
	}
	binary, err := filepath.Abs(filepath.Join(dir, "picokafka"))
	if err != nil {
		return "", err
	}
	build := exec.Command("go", "build", fmt.Sprintf("-race=%t", race), "-o", binary, "./cmd/picokafka")
	build.Dir = root
	if !race {
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
	}
	if _, err := Run(ctx, build); err != nil {
		return "", fmt.Errorf("build picokafka: %w", err)
	}
	return binary, nil
}

// dependOnSources touches the broker's sources. No import leads to them, so the
// go command would otherwise reuse a test's cached result after they change.
func dependOnSources(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != root && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		return nil // Reading a folder is enough: the cache records the size and time of each entry.
	})
}

// Pico is one picokafka node: a folder and three ports, which outlast its processes.
// Change its fields only while it is stopped.
type Pico struct {
	*Process // The latest run, or nil before the first.

	Binary  string
	Wrapper []string  // If set, the command that is given Binary and its arguments, and must exec them.
	Dir     string    // The working directory, which holds data/ and objects/.
	Flags   []string  // Given after the listener flags, so they can override those.
	Env     []string  // Added to this process's environment, from which PICO_* is removed.
	Log     io.Writer // If set, it gets what every run logs.

	KafkaAddr, HTTPAddr, AdminAddr string

	// Certificate and RootToken are set by UseTLS and RequireTokens.
	Certificate *Certificate
	RootToken   string
}

// NewPico picks free ports for a node in dir. It does not start it.
func NewPico(binary, dir string, flags ...string) (*Pico, error) {
	addrs, err := FreeAddrs(3)
	if err != nil {
		return nil, err
	}
	return &Pico{Binary: binary, Dir: dir, Flags: flags, KafkaAddr: addrs[0], HTTPAddr: addrs[1], AdminAddr: addrs[2]}, nil
}

// UseTLS puts every listener behind c, and has the node trust peers that use it too.
func (p *Pico) UseTLS(c *Certificate) {
	p.Certificate, p.Flags = c, slices.Concat(c.Flags, p.Flags)
}

// RequireTokens turns auth on for every listener, with root as the bootstrap token.
func (p *Pico) RequireTokens(root string) {
	p.RootToken, p.Flags = root, slices.Concat([]string{"--auth=required", "--kafka-auth=required"}, p.Flags)
}

// URL is that of a path on the stream listener.
func (p *Pico) URL(path string) string { return p.scheme() + p.HTTPAddr + path }

// AdminURL is that of a path on the admin listener.
func (p *Pico) AdminURL(path string) string { return p.scheme() + p.AdminAddr + path }

func (p *Pico) scheme() string {
	if p.Certificate != nil || slices.ContainsFunc(slices.Concat(p.Flags, p.Env), namesCertificate) {
		return "https://"
	}
	return "http://"
}

func namesCertificate(setting string) bool {
	return strings.HasPrefix(setting, "--tls-certificate") || strings.HasPrefix(setting, "PICO_TLS_CERTIFICATE=")
}

// Command returns the command that Start runs.
func (p *Pico) Command() *exec.Cmd {
	listeners := []string{"serve", "--kafka-listen", p.KafkaAddr, "--listen", p.HTTPAddr, "--admin-listen", p.AdminAddr}
	words := slices.Concat(p.Wrapper, []string{p.Binary}, listeners, p.Flags)
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Dir, cmd.Stderr = p.Dir, p.Log
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "PICO_") })
	if p.RootToken != "" {
		inherited = append(inherited, "PICO_AUTH_BOOTSTRAP_TOKEN="+p.RootToken)
	}
	cmd.Env = slices.Concat(inherited, p.Env)
	return cmd
}

// Start starts the node, or starts it again after Kill or Terminate, and returns once /ready says 200.
func (p *Pico) Start(ctx context.Context) error {
	process, err := Start(p.Command())
	if err != nil {
		return err
	}
	p.Process = process
	return process.await(ctx, func() bool { return p.ready(ctx) })
}

// prober asks only whether a child is up, whichever certificate it has.
var prober = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}

func (p *Pico) ready(ctx context.Context) bool {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, p.AdminURL("/ready"), http.NoBody)
	if err != nil {
		return false
	}
	req.Close = true
	resp, err := prober.Do(req)
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	return resp.StatusCode == http.StatusOK
}
