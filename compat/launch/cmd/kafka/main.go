// Command kafka runs a throwaway Apache Kafka, to see how a real broker answers.
// It prints the broker's address, and runs until it is interrupted.
//
//	go run ./compat/launch/cmd/kafka [num.partitions=4 ...]
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/picokafka/picokafka/compat/launch"
)

func main() {
	jarsOnly := flag.Bool("jars", false, "only fetch the jars of every Java program that tests run, and print their folders")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if *jarsOnly {
		err = printJars(ctx)
	} else {
		err = serve(ctx, flag.Args())
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "kafka:", err)
		os.Exit(1)
	}
}

func printJars(ctx context.Context) error {
	for _, bundle := range launch.Bundles() {
		jars, err := bundle.Fetch(ctx)
		if err != nil {
			return err
		}
		fmt.Println(jars)
	}
	return nil
}

func serve(ctx context.Context, properties []string) error {
	dir, err := os.MkdirTemp("", "kafka-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	kafka, err := launch.StartKafka(ctx, dir, properties...)
	if err != nil {
		return err
	}
	defer kafka.Kill()
	fmt.Println(kafka.Addr)
	if err := kafka.Wait(ctx); ctx.Err() == nil {
		return err
	}
	return nil
}
