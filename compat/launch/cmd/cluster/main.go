// Command cluster runs three picokafka nodes on a throwaway Postgres and MinIO, for a person to try.
// When it is interrupted it stops them all and deletes their data.
//
//	cluster bin/picokafka [--routing=local ...]
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/picokafka/picokafka/compat/launch"
)

const (
	nodeCount    = 3
	startTimeout = 2 * time.Minute
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, os.Args[1:])
	interrupted := ctx.Err() != nil
	stop()
	if interrupted {
		fmt.Println("\nThe cluster is stopped, and its data deleted.")
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "cluster:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	if len(args) == 0 {
		return errors.New("give the path of picokafka, and then any flags for its nodes")
	}
	if err := checkInstalled(launch.FindPostgres, launch.FindMinIO); err != nil {
		return err
	}
	binary, err := filepath.Abs(args[0])
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "picokafka-cluster-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	fmt.Println("Starting Postgres, MinIO and three nodes.")
	starting, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	minio, err := launch.StartMinIO(starting, dir)
	if err != nil {
		return err
	}
	defer minio.Kill()
	config := launch.ClusterConfig{Binary: binary, Dir: dir, MinIO: minio, Flags: args[1:]}
	cluster, err := launch.NewCluster(starting, config, nodeCount)
	if err != nil {
		return err
	}
	defer cluster.Close()
	for i, node := range cluster.Nodes {
		log, err := os.Create(filepath.Join(dir, fmt.Sprintf("node-%d.log", i+1)))
		if err != nil {
			return err
		}
		defer log.Close()
		node.Log = log
	}
	if err := cluster.Start(starting); err != nil {
		return err
	}
	if err := printGuide(os.Stdout, args[0], dir, cluster, minio); err != nil {
		return err
	}
	return supervise(ctx, cluster, minio)
}

// checkInstalled names everything that is missing at once.
func checkInstalled(findPostgres, findMinIO func() (string, error)) error {
	var advice []string
	if _, err := findPostgres(); err != nil {
		advice = append(advice, "Postgres is not installed. On Debian or Ubuntu run .ci/install-postgres; elsewhere install PostgreSQL and put its initdb on PATH.")
	}
	if _, err := findMinIO(); errors.Is(err, launch.ErrNoMinIO) {
		advice = append(advice, "MinIO is not installed. With micromamba run .ci/install-minio; otherwise put minio on PATH.")
	} else if err != nil {
		return err
	}
	if advice == nil {
		return nil
	}
	return errors.New(strings.Join(advice, "\n"))
}

// supervise reports each node that ends, and starts those again at each line of input.
func supervise(ctx context.Context, cluster *launch.PicoCluster, minio *launch.MinIO) error {
	entered, ended := linesOf(os.Stdin), make(chan int, len(cluster.Nodes))
	watch := func(i int) {
		done := cluster.Nodes[i].Done()
		go func() { <-done; ended <- i }()
	}
	for i := range cluster.Nodes {
		watch(i)
	}
	var down []int
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-cluster.Postgres.Done():
			return afterGrace(ctx, errors.New("the Postgres server has ended"))
		case <-minio.Done():
			return afterGrace(ctx, errors.New("the MinIO server has ended"))
		case i := <-ended:
			down = append(down, i)
			fmt.Printf("Node %d has ended. Press Enter to start it again.\n", i+1)
		case <-entered:
			for _, i := range down {
				restart(ctx, i+1, cluster.Nodes[i])
				watch(i)
			}
			down = nil
		}
	}
	return nil
}

// afterGrace waits for a Ctrl-C that reached a server before it reached this process.
func afterGrace(ctx context.Context, err error) error {
	select {
	case <-ctx.Done():
	case <-time.After(time.Second):
	}
	return err
}

func restart(ctx context.Context, id int, node *launch.Pico) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	if err := node.Start(ctx); err != nil {
		fmt.Printf("Node %d did not start: %v\n", id, err)
		return
	}
	fmt.Printf("Node %d is back, as process %d.\n", id, node.PID())
}

func linesOf(input io.Reader) <-chan struct{} {
	lines := make(chan struct{})
	go func() {
		for scanner := bufio.NewScanner(input); scanner.Scan(); {
			lines <- struct{}{}
		}
	}()
	return lines
}
