// The golang command drives sarama and kafka-go. It is a module of its own,
// so that neither becomes a requirement of picokafka's.
//
// Usage: golang sarama|kafka-go ADDRESS VERB...
//
// compat/clients/doc.go describes the verbs.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const retryPause = 250 * time.Millisecond

type record struct{ key, value []byte }

type driver interface {
	create(ctx context.Context, topic string, partitions int32) error
	produce(ctx context.Context, topic string, records []record) error
	// consume returns nil once ctx has ended and the member has left.
	consume(ctx context.Context, topic, group string, each func(record)) error
}

// copier is a driver whose client has transactions.
type copier interface {
	copy(ctx context.Context, job copyJob) error
}

type copyJob struct {
	source, target, group string
	count                 int
	outcomes              []string
}

func main() {
	if err := run(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(args []string) error {
	if len(args) < 3 {
		return fmt.Errorf("want a client, an address and a verb, got %q", args)
	}
	d, ok := map[string]driver{"sarama": saramaDriver{args[1]}, "kafka-go": kafkaGoDriver{args[1]}}[args[0]]
	if !ok {
		return fmt.Errorf("unknown client %q", args[0])
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	return perform(ctx, d, args[2], args[3:])
}

func perform(ctx context.Context, d driver, verb string, args []string) error {
	c, transacts := d.(copier)
	switch {
	case verb == "create" && len(args) == 2:
		partitions, err := strconv.ParseInt(args[1], 10, 32)
		if err != nil {
			return err
		}
		return d.create(ctx, args[0], int32(partitions))
	case verb == "produce" && len(args) == 1:
		records, err := readRecords(os.Stdin)
		if err != nil {
			return err
		}
		return d.produce(ctx, args[0], records)
	case verb == "consume" && len(args) == 2:
		return d.consume(ctx, args[0], args[1], func(r record) { fmt.Printf("%s=%s\n", r.key, r.value) })
	case verb == "copy" && len(args) > 4 && transacts:
		count, err := strconv.Atoi(args[3])
		if err != nil {
			return err
		}
		return c.copy(ctx, copyJob{source: args[0], target: args[1], group: args[2], count: count, outcomes: args[4:]})
	default:
		return fmt.Errorf("unknown command: %s %q", verb, args)
	}
}

// repeat takes steps until ctx ends. Both clients leave it to their caller to go on after a node has failed.
func repeat(ctx context.Context, step func() error) {
	for ctx.Err() == nil {
		if err := step(); err != nil && ctx.Err() == nil {
			log.Print(err)
			time.Sleep(retryPause)
		}
	}
}

func readRecords(from io.Reader) ([]record, error) {
	input, err := io.ReadAll(from)
	if err != nil {
		return nil, err
	}
	var records []record
	for line := range strings.Lines(string(input)) {
		key, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "=")
		records = append(records, record{[]byte(key), []byte(value)})
	}
	return records, nil
}
