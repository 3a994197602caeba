package launch

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// Postgres is a real PostgreSQL server. Its port and data outlast its process.
type Postgres struct {
	*Process
	Addr    string
	DataDir string

	binDir   string
	root     string
	password string     // The superuser's.
	account  *user.User // Whom the server runs as, if not as this process.
}

// FindPostgres returns the folder of the server's programs: the one on the
// PATH, or else Debian's newest.
func FindPostgres() (string, error) {
	if path, err := exec.LookPath("initdb"); err == nil {
		path, err = filepath.EvalSymlinks(path)
		return filepath.Dir(path), err
	}
	paths, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb") // Fails only on a bad pattern.
	if len(paths) == 0 {
		return "", fmt.Errorf("PostgreSQL's initdb: %w", exec.ErrNotFound)
	}
	return filepath.Dir(slices.Max(paths)), nil
}

// StartPostgres makes a new server and returns once it serves clients. Each
// setting is a line of postgresql.conf, such as "synchronous_commit=off".
//
// The data is in a temporary folder of its own, which Close removes: Postgres
// will not run as root, and another user cannot enter root's test folders.
func StartPostgres(ctx context.Context, settings ...string) (*Postgres, error) {
	binDir, err := FindPostgres()
	if err != nil {
		return nil, err
	}
	addrs, err := FreeAddrs(1)
	if err != nil {
		return nil, err
	}
	root, err := os.MkdirTemp("", "picokafka-postgres-")
	if err != nil {
		return nil, err
	}
	p := &Postgres{Addr: addrs[0], DataDir: filepath.Join(root, "data"), binDir: binDir, root: root, password: rand.Text()}
	if err = p.initialize(ctx, settings); err == nil {
		err = p.Start(ctx)
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

func (p *Postgres) initialize(ctx context.Context, settings []string) error {
	passwordFile := filepath.Join(p.root, "password")
	if err := os.WriteFile(passwordFile, []byte(p.password), 0o600); err != nil {
		return err
	}
	if os.Geteuid() == 0 {
		if err := p.giveAway(p.root, passwordFile); err != nil {
			return err
		}
	}
	initdb := p.command("initdb", "--pgdata", p.DataDir, "--username", "postgres", "--pwfile", passwordFile,
		"--auth", "scram-sha-256", "--encoding", "UTF8", "--no-locale", "--no-sync")
	if _, err := Run(ctx, initdb); err != nil {
		return fmt.Errorf("initialize Postgres: %w", err)
	}
	host, port, _ := net.SplitHostPort(p.Addr)
	config := fmt.Sprintf("listen_addresses='%s'\nport=%s\nunix_socket_directories=''\n%s\n", host, port, strings.Join(settings, "\n"))
	return os.WriteFile(filepath.Join(p.DataDir, "postgresql.conf"), []byte(config), 0o600)
}

// giveAway picks an unprivileged account for the server and hands it paths.
func (p *Postgres) giveAway(paths ...string) (err error) {
	if p.account, err = user.Lookup("nobody"); err != nil {
		return err
	}
	uid, err := strconv.Atoi(p.account.Uid)
	for _, path := range paths {
		err = errors.Join(err, os.Chown(path, uid, -1))
	}
	return err
}

func (p *Postgres) command(program string, args ...string) *exec.Cmd {
	line := append([]string{filepath.Join(p.binDir, program)}, args...)
	if p.account != nil {
		// A change of user clears the death signal, unless it is set again.
		line = append([]string{"setpriv", "--reuid", p.account.Uid, "--regid", p.account.Gid, "--clear-groups", "--pdeathsig", "keep"}, line...)
	}
	cmd := exec.Command(line[0], line[1:]...)
	cmd.Dir = p.root
	return cmd
}

// Start starts the server again after Stop, Crash or Kill, and returns once it serves clients.
func (p *Postgres) Start(ctx context.Context) error {
	process, err := Start(p.command("postgres", "-D", p.DataDir))
	if err != nil {
		return err
	}
	p.Process = process
	if err := process.await(ctx, func() bool { return p.answers(ctx) }); err != nil {
		return fmt.Errorf("start Postgres: %w", err)
	}
	return nil
}

func (p *Postgres) answers(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	return p.Exec(ctx, "SELECT") == nil
}

// Stop disconnects the clients and shuts down cleanly: Postgres's fast mode.
func (p *Postgres) Stop(ctx context.Context) error { return p.shutDown(ctx, syscall.SIGINT) }

// Crash ends every process with no checkpoint, so that the next Start must
// recover: Postgres's immediate mode.
func (p *Postgres) Crash(ctx context.Context) error { return p.shutDown(ctx, syscall.SIGQUIT) }

// Kill sends SIGKILL to each of the server's processes, and waits for the exit. It needs Linux to find them:
// elsewhere they end by themselves.
func (p *Postgres) Kill() {
	_ = p.signalAll(syscall.SIGKILL)
	p.Process.Kill()
}

// Pause sends SIGSTOP to each of the server's processes. It works on Linux only.
func (p *Postgres) Pause() error { return p.signalAll(syscall.SIGSTOP) }

// Resume sends them SIGCONT.
func (p *Postgres) Resume() error { return p.signalAll(syscall.SIGCONT) }

// signalAll stops the first process meanwhile. It then starts no child, and frees no child's id for a stranger.
func (p *Postgres) signalAll(signal syscall.Signal) error {
	if err := p.Process.Pause(); err != nil {
		return err
	}
	children, err := childrenOf(p.PID())
	for _, pid := range children {
		_ = syscall.Kill(pid, signal) // Fails only if the child is gone.
	}
	return errors.Join(err, p.cmd.Process.Signal(signal))
}

func (p *Postgres) shutDown(ctx context.Context, signal os.Signal) error {
	_ = p.cmd.Process.Signal(signal) // If the process is gone, Wait says how it ended.
	return p.Wait(ctx)
}

// Close ends the server and removes its data.
func (p *Postgres) Close() {
	if p.Process != nil {
		// Unlike Kill, this lets the server free its shared memory.
		_ = p.Crash(context.Background())
	}
	_ = os.RemoveAll(p.root)
}

// CPU returns the time that all of the server's processes have used, those that have ended too. It works on Linux only.
func (p *Postgres) CPU() (time.Duration, error) { return familyCPU(p.PID()) }

// Exec runs statements as the superuser, in the database "postgres".
func (p *Postgres) Exec(ctx context.Context, statements ...string) error {
	conn, err := pgconn.Connect(ctx, p.url("postgres", p.password))
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	for _, statement := range statements {
		if err := conn.Exec(ctx, statement).Close(); err != nil {
			return err
		}
	}
	return nil
}

// NewDatabase returns the URL, with its password, of an empty database. Its
// owner is a new role of the same name, with no other privilege. The URL has a
// query, so that "&key=value" can be added.
func (p *Postgres) NewDatabase(ctx context.Context) (string, error) {
	name, password := "pico_"+strings.ToLower(rand.Text()[:10]), rand.Text()
	err := p.Exec(ctx,
		fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD '%s'", name, password),
		fmt.Sprintf("CREATE DATABASE %[1]s OWNER %[1]s", name))
	return p.url(name, password), err
}

func (p *Postgres) url(name, password string) string {
	return fmt.Sprintf("postgres://%[1]s:%[2]s@%[3]s/%[1]s?sslmode=disable", name, password, p.Addr)
}
