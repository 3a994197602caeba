// Package admin holds the verbs of picokafka admin, which call a node's admin API.
//
// Invariants:
//   - A verb only asks and prints. Every rule is the node's.
//   - A result that is incomplete, or a change that is not confirmed, is a failure.
//   - The flags of a verb have no variables, so that the PICO_* settings of a
//     node in the same shell cannot change what a verb does.
//   - The only secret that is printed is the one that tokens issue has just made.
package admin

import (
	"context"
	"encoding/json"
	"io"

	"github.com/picokafka/picokafka/cmd/picokafka/internal/profile"
	"github.com/picokafka/picokafka/cmd/picokafka/internal/report"
)

// Command is picokafka admin, as a grammar for kong.
type Command struct {
	Endpoint string `name:"admin-endpoint" default:"http://127.0.0.1:9090" help:"The admin listener of any node."`
	JSON     bool   `name:"json" help:"Print JSON instead of key=value lines."`

	Connection profile.AdminFlags `embed:""`

	Cluster    clusterVerb    `cmd:"" help:"Show the cluster as one node sees it."`
	Nodes      nodesVerb      `cmd:"" help:"List the nodes, their states and their shares of streams."`
	SetSlots   setSlotsVerb   `cmd:"" help:"Change a node's weight, and rebalance."`
	RemoveNode removeNodeVerb `cmd:"" help:"Forget a node that is gone for good."`
	Stream     streamVerb     `cmd:"" help:"Show a stream's owner and offsets."`
	Transfer   transferVerb   `cmd:"" help:"Move a stream to another node. No data is copied."`
	Transfers  transfersVerb  `cmd:"" help:"List the moves that are pending."`
	Topics     topicsVerb     `cmd:"" help:"List topics and streams."`
	Topic      topicVerb      `cmd:"" help:"Show a topic's configs and partitions."`
	Groups     groupsVerb     `cmd:"" help:"List consumer groups with their lag."`
	Group      groupVerb      `cmd:"" help:"Show a group's members, and its offset and lag in each partition."`
	Tokens     tokenVerbs     `cmd:"" help:"List, issue and revoke tokens."`
	Whoami     whoamiVerb     `cmd:"" help:"Show your token's id and scope."`
}

// Help is the long part of --help.
func (*Command) Help() string {
	return `Any node answers for the whole cluster. Examples:

    picokafka admin nodes
    picokafka admin --json groups
    picokafka admin --admin-endpoint http://node2:9090 transfer /orders --to-node 3 --wait`
}

// Verb is one of Command's.
type Verb interface {
	run(ctx context.Context, s *session) error
}

// session is what a verb works with.
type session struct {
	api    *client
	out    *report.Printer
	asJSON bool
	// incomplete fails the verb once what there is has been printed.
	incomplete error
}

// Execute runs the verb that the command line chose.
func (c *Command) Execute(ctx context.Context, verb Verb, stdout, stderr io.Writer) error {
	connection, err := c.Connection.Resolve()
	if err != nil {
		return err
	}
	api, err := newClient(c.Endpoint, connection)
	if err != nil {
		return err
	}
	defer api.http.CloseIdleConnections()
	s := &session{api: api, out: report.NewPrinter(stdout, stderr, c.JSON), asJSON: c.JSON}
	if err := verb.run(ctx, s); err != nil {
		return err
	}
	if err := s.out.Close(); err != nil {
		return err
	}
	return s.incomplete
}

// print takes the results of a call.
func (s *session) print(reply json.RawMessage, err error) error {
	if err != nil {
		return err
	}
	return s.out.Object(reply)
}
