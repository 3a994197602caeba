package main

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/picokafka/picokafka/compat/launch"
)

const thingsToTry = `
In another terminal:

  # Make a stream, write to it through one node and read it through another.
  curl -X PUT {http1}/orders
  curl -L -d 'first' {http2}/orders
  curl -L {http3}/orders

  # Read the same stream as a Kafka topic.
  kcat -C -e -b {seeds} -t orders

  # See the nodes, and move the stream to one of them.
  {admin} nodes
  {admin} transfer /orders --to-node 3 --wait

  # Kill that node. Within seconds another serves the stream, with nothing lost.
  kill -9 {pid3}
  curl -L --retry 20 --retry-delay 1 --retry-all-errors -d 'second' {http1}/orders
  curl -L {http2}/orders

Ctrl-C stops everything and deletes the data.
`

// printGuide takes binary as the person would type it.
func printGuide(out io.Writer, binary, dir string, cluster *launch.PicoCluster, minio *launch.MinIO) error {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "\nnode\tprocess\tKafka\tHTTP\tadmin")
	fields := []string{
		"{seeds}", strings.Join(cluster.KafkaAddrs(), ","),
		"{admin}", fmt.Sprintf("%s admin --admin-endpoint %s", binary, cluster.Node(1).AdminURL("")),
	}
	for i, node := range cluster.Nodes {
		fmt.Fprintf(table, "%d\t%d\t%s\t%s\t%s\n", i+1, node.PID(), node.KafkaAddr, node.URL(""), node.AdminURL(""))
		fields = append(fields, fmt.Sprintf("{http%d}", i+1), node.URL(""), fmt.Sprintf("{pid%d}", i+1), fmt.Sprint(node.PID()))
	}
	fmt.Fprintf(table, "\nPostgres is at %s and MinIO at %s. The nodes log to %s/node-*.log.\n", cluster.Postgres.Addr, minio.Endpoint(), dir)
	fmt.Fprint(table, strings.NewReplacer(fields...).Replace(thingsToTry))
	return table.Flush()
}
