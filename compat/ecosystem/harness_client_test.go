//go:build realtools

package ecosystem

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/picokafka/picokafka/compat/launch"
)

var clientProgram = compileOnce(launch.KafkaBundle, "Client.java")

// javaClient is a running testdata/Client.java, which lists the commands.
type javaClient struct {
	process  *launch.Process
	commands io.Writer
	asked    int
}

func startJavaClient(t *testing.T, seeds string, settings ...string) *javaClient {
	t.Helper()
	cmd := clientProgram(t).Command(append([]string{seeds}, settings...)...)
	commands, err := cmd.StdinPipe()
	check(t, err)
	return &javaClient{process: background(t, "the Java client", cmd), commands: commands}
}

// ask runs a command, and returns its result or an error with the name of its exception.
func (c *javaClient) ask(t *testing.T, words ...string) (string, error) {
	t.Helper()
	_, err := fmt.Fprintln(c.commands, strings.Join(words, " "))
	check(t, err)
	c.asked++
	var answers []string
	eventually(t, func(context.Context) error {
		answers = c.printed("answer")
		return equal(fmt.Sprintf("answers after %q", words[:2]), len(answers), c.asked)
	})
	outcome, result, _ := strings.Cut(answers[c.asked-1], " ")
	if outcome != "ok" {
		return "", errors.New(result)
	}
	return result, nil
}

// do runs a command that must succeed.
func (c *javaClient) do(t *testing.T, words ...string) {
	t.Helper()
	if _, err := c.ask(t, words...); err != nil {
		t.Fatalf("%q: %v", words[:2], err)
	}
}

func (c *javaClient) send(t *testing.T, producer, topic string, values []string) {
	t.Helper()
	c.do(t, "send", producer, topic, strings.Join(values, " "))
}

// groupIs compares a group with a description, such as "Classic Stable a:classic:6".
func (c *javaClient) groupIs(t *testing.T, group, want string) error {
	t.Helper()
	got, err := c.ask(t, "describe", group)
	return errors.Join(err, equal("group "+group, got, want))
}

// consumed returns the values that the named consumers have printed.
func (c *javaClient) consumed(members ...string) (values []string) {
	for _, member := range members {
		values = append(values, c.printed("record "+member)...)
	}
	return values
}

// expectConsumed waits until the consumers have together read the values, each once.
func (c *javaClient) expectConsumed(t *testing.T, want []string, members ...string) {
	t.Helper()
	eventually(t, func(context.Context) error {
		return equal("records consumed", min(len(c.consumed(members...)), len(want)), len(want))
	})
	check(t, sameList("consumed values", sorted(c.consumed(members...)), sorted(want)))
}

// printed returns the rest of each line that starts with the given words.
func (c *javaClient) printed(prefix string) (rests []string) {
	for _, line := range lines(c.process.Stdout()) {
		if rest, ok := strings.CutPrefix(line, prefix+" "); ok {
			rests = append(rests, rest)
		}
	}
	return rests
}
