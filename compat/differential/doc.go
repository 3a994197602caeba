// Package differential checks that picokafka answers as Apache Kafka does. It holds only tests.
//
// A script is a sequence of requests. It is played to each broker, and the two transcripts are
// compared field by field.
//
// Invariants:
//   - A field is compared unless the list in intended_test.go names it, and each entry of that list must occur.
//   - Normalising only renames: an id becomes the name of what it identifies, a time within the run
//     becomes "now", and a broker's port becomes "own port". Lists are compared in order, except those
//     that Kafka fills from a hash table.
//   - Each API that picokafka advertises is sent at the oldest and the newest version that both brokers
//     have, and at each of the two it both succeeds and fails, if it can.
//   - Nothing depends on timing: a script waits for a condition wherever a broker acts after its reply.
//
// The suite needs Java and Maven:
//
//	go test -tags realtools ./compat/differential
//
// Its flags:
//
//	-seed N -seeds M  play the random scripts with M seeds from N, to repeat a failure or to look for more
//	-transcript       with -v, print each request with Kafka's reply
//	-kafka ADDR       use a running Kafka, which needs the kafkaProperties of harness_brokers_test.go
package differential
