// Command chat runs the chat-rooms example. It serves the page, and counts the
// messages of all rooms as a Kafka consumer. With -start it also runs a node.
//
// No message passes through it: the page talks to the nodes.
package main

import (
	"context"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

//go:embed index.html
var page []byte

const defaultNode = "http://127.0.0.1:4437"

var (
	listen  = flag.String("listen", "127.0.0.1:8080", "the `address` to serve the page on")
	nodes   = flag.String("nodes", defaultNode, "the `URLs` of the nodes' stream listeners, with commas")
	brokers = flag.String("brokers", "127.0.0.1:9092", "the `addresses` of their Kafka listeners, with commas")
	start   = flag.String("start", "", "a picokafka `binary` to run on those addresses, with data that is deleted at the end")
)

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	interrupted := ctx.Err() != nil
	stop()
	if !interrupted {
		fmt.Fprintln(os.Stderr, "chat:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	listener, err := net.Listen("tcp", *listen)
	if err != nil {
		return fmt.Errorf("-listen: %w", err)
	}
	query := ""
	if *nodes != defaultNode {
		query = "?nodes=" + *nodes
	}
	fmt.Printf("Open http://%s/%s in two tabs. Ctrl-C stops.\n", listener.Addr(), query)

	group, ctx := errgroup.WithContext(ctx)
	if *start != "" {
		group.Go(func() error { return runNode(ctx) })
	}
	group.Go(func() error { return servePage(ctx, listener) })
	group.Go(func() error { return count(ctx, strings.Split(*brokers, ",")) })
	return group.Wait()
}

func runNode(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "chat-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	node := exec.CommandContext(ctx, *start, "serve", "--no-admin",
		"--listen", strings.TrimPrefix(*nodes, "http://"), "--kafka-listen", *brokers,
		"--meta-url", "sqlite:"+dir+"/meta.db", "--storage", "file://"+dir+"/objects")
	// The settings of a real cluster in this shell must not reach it.
	node.Env, node.Stderr = []string{}, os.Stderr
	return errors.Join(errors.New("the node ended"), node.Run())
}

func servePage(ctx context.Context, listener net.Listener) error {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		_, _ = w.Write(page)
	})
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second}
	context.AfterFunc(ctx, func() { server.Close() })
	return server.Serve(listener)
}
