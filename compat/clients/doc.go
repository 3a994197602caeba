// Package clients holds the picokafka binary to Kafka clients outside the JVM, on one node and on three.
// It has only tests. Those that start a broker need the build tag realtools.
//
// franz-go is judged by its own integration tests. Each other client has a small driver
// under drivers/, which the same scenarios run and then check with franz-go:
//
//	create TOPIC PARTITIONS
//	    Creates a topic.
//	produce TOPIC
//	    Writes the key=value lines of standard input.
//	consume TOPIC GROUP
//	    Prints key=value lines as a member of the group, and leaves it on SIGTERM.
//	copy SOURCE TARGET GROUP COUNT OUTCOME...
//	    Reads COUNT committed records as a member of the group. Then, for each outcome,
//	    "commit" or "abort", writes them and their offsets in one transaction that ends so.
//
// A driver keeps its client's default settings, except that a new group starts at the
// earliest offset and that copy sets what transactions need.
package clients
