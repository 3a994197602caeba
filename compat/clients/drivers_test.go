//go:build realtools

package clients

import (
	"context"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"

	"github.com/picokafka/picokafka/compat/launch"
)

// client is a Kafka client, and the way to its driver.
type client struct {
	name         string
	find         func() (program, error)
	transactions bool
	kip848       bool // Its groups use the consumer protocol of KIP-848, and not the classic one.
}

var clients = []client{
	{name: "confluent-kafka", find: python("confluent_driver.py", "classic"), transactions: true},
	{name: "confluent-kafka-848", find: python("confluent_driver.py", "consumer"), transactions: true, kip848: true},
	{name: "kafka-python", find: python("kafka_python_driver.py"), transactions: true},
	{name: "kafkajs", find: node, transactions: true},
	{name: "sarama", find: golang("sarama"), transactions: true},
	{name: "kafka-go", find: golang("kafka-go")},
}

// program is the start of a command line, and the whole of its environment.
// None of the user's is passed on, so no configuration of theirs applies.
type program struct{ args, env []string }

func (p program) with(args ...string) program {
	return program{slices.Concat(p.args, args), p.env}
}

func (p program) command(args ...string) *exec.Cmd {
	cmd := exec.Command(p.args[0], slices.Concat(p.args[1:], args)...)
	cmd.Env = append([]string{}, p.env...)
	return cmd
}

func python(script string, args ...string) func() (program, error) {
	return func() (program, error) {
		venv, err := installed("python/requirements.txt")
		interpreter := program{args: []string{filepath.Join(venv, "bin", "python"), "-B", filepath.Join("drivers", "python", script)}}
		return interpreter.with(args...), err
	}
}

func node() (program, error) {
	dir, err := installed("node/package-lock.json")
	if err != nil {
		return program{}, err
	}
	interpreter, err := exec.LookPath("node")
	return program{[]string{interpreter, "drivers/node/driver.js"}, []string{"NODE_PATH=" + filepath.Join(dir, "node_modules")}}, err
}

var goDriver = sync.OnceValues(func() (string, error) {
	binary := filepath.Join(scratch, "go-driver")
	_, err := launch.Run(context.Background(), goCommand("build", "-C", "drivers/golang", "-o", binary))
	return binary, err
})

func golang(library string) func() (program, error) {
	return func() (program, error) {
		binary, err := goDriver()
		return program{args: []string{binary, library}}, err
	}
}
