// Package streams holds the verbs that make, write and read streams.
//
// Invariants:
//   - Data goes to standard output, and notes to standard error.
//   - When append fails, it says which lines are stored: all before the one that it names, and none after.
//   - A record is printed on one line and cannot act on a terminal, unless raw output is asked for.
//   - Only the connection flags have variables.
//   - A verb needs no right but its own: one that cannot have HEAD's answer does without.
package streams

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/picokafka/picokafka/cmd/picokafka/internal/client"
	"github.com/picokafka/picokafka/cmd/picokafka/internal/profile"
	"github.com/picokafka/picokafka/cmd/picokafka/internal/report"
)

// Commands are the verbs, as a grammar for kong.
type Commands struct {
	Create   createVerb   `cmd:"" group:"Streams" help:"Make a stream."`
	Append   appendVerb   `cmd:"" group:"Streams" help:"Append each line of the input as a record."`
	Read     readVerb     `cmd:"" group:"Streams" help:"Print a stream's records."`
	Tail     tailVerb     `cmd:"" group:"Streams" help:"Print records as they arrive."`
	Ls       listVerb     `cmd:"" group:"Streams" help:"List streams."`
	Head     headVerb     `cmd:"" group:"Streams" help:"Show where a stream starts and ends."`
	Describe describeVerb `cmd:"" group:"Streams" help:"Show a stream's settings."`
	Alter    alterVerb    `cmd:"" group:"Streams" help:"Change a stream's Kafka name, partitions, retention or schema."`
	Trim     trimVerb     `cmd:"" group:"Streams" help:"Drop a stream's oldest records."`
	Close    closeVerb    `cmd:"" group:"Streams" help:"End a stream for good. It can still be read."`
	Delete   deleteVerb   `cmd:"" group:"Streams" help:"Delete a stream and its records."`
	Schema   schemaVerbs  `cmd:"" group:"Streams" help:"Put, get and delete the schemas that streams are bound to."`
}

// streamArgs name a stream.
type streamArgs struct {
	Stream     string        `arg:"" completes:"stream" help:"The stream's path, such as /orders/eu. A topic made over Kafka is /NAME."`
	Connection profile.Flags `embed:""`
}

// partitionArgs name one partition of a stream.
type partitionArgs struct {
	Whole     streamArgs `embed:""`
	Partition *int32     `env:"-" placeholder:"N" help:"Which partition, if it has several."`
}

// session is what a verb works with.
type session struct {
	*client.Stream
	notes *notes
}

func (a streamArgs) with(console report.Console, work func(session) error) error {
	return partitionArgs{Whole: a}.with(console, work)
}

func (a partitionArgs) with(console report.Console, work func(session) error) error {
	notes := newNotes(console.Err)
	defer notes.clear()
	c, err := a.Whole.Connection.Client(notes.retrying)
	if err != nil {
		return err
	}
	defer c.Close()
	stream, err := c.Stream(a.Whole.Stream, a.Partition)
	if err != nil {
		return err
	}
	err = work(session{stream, notes})
	if refusal, ok := err.(*client.RefusalError); ok && refusal.Status == http.StatusNotFound { //nolint:errorlint // A wrapped one has more to say.
		return fmt.Errorf("there is no stream %s at %s", stream.Name, strings.Join(c.Endpoints, ","))
	}
	return err
}

// withOnePartition is for a verb that cannot work on several at once. The Info is empty if the token lacks head.
func (a partitionArgs) withOnePartition(ctx context.Context, console report.Console, work func(session, client.Info) error) error {
	return a.with(console, func(s session) error {
		info, err := s.HeadIfAllowed(ctx)
		switch {
		case err != nil:
			return err
		case a.Partition != nil:
		case info == nil:
			s.Stream = s.Sole()
		case info.Next == "":
			return fmt.Errorf("%s has %s partitions: choose one with --partition, counted from 0", s.Name, cmp.Or(info.Partitions, "several"))
		default:
			// If the stream gains partitions meanwhile, requests and their retries must still reach this one.
			s.Stream = s.Partition(0)
		}
		return work(s, *cmp.Or(info, &client.Info{}))
	})
}
