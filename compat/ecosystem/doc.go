// Package ecosystem runs Kafka's JVM programs against the built picokafka binary:
// the Java client, Connect, Debezium, Streams and MirrorMaker 2.
//
// Invariants:
//   - Each program is the release that compat/launch/pom.xml pins, unchanged.
//   - A fault comes at a moment that the test has confirmed, such as inside an open transaction.
//   - What a program wrote is judged with another client, and read to the end, so that a duplicate shows.
//
// The tests have the build tag realtools, and need a JDK, Maven and Postgres. See docs/testing.md.
package ecosystem
