package compat

import (
	"strings"
	"testing"
)

func TestAnAddressThatNoClientCouldUseIsRefused(t *testing.T) {
	t.Parallel()
	for _, flag := range []string{
		"--kafka-advertise=0.0.0.0:9092", "--kafka-advertise=[::]:9092", "--kafka-advertise=:9092", "--kafka-advertise=localhost:0",
		"--http-address=http://0.0.0.0:4437", "--http-address=http://[::]:4437", "--http-address=http://localhost:0",
		"--admin-address=http://0.0.0.0:9090",
	} {
		t.Run(flag, func(t *testing.T) {
			name, _, _ := strings.Cut(flag, "=")
			n := newNode(t, flag)
			n.expectRefusal(t, name, "reach")
			expectEqual(t, "files made", len(n.files(t, "*")), 0)
		})
	}
}

func TestASecondNodeOnSQLiteIsToldToUsePostgres(t *testing.T) {
	t.Parallel()
	shared := []string{"--meta-url=" + newSQLite(t), "--storage=file://" + t.TempDir()}
	first := startNode(t, shared...)
	topic := createTopic(t, first.KafkaAddr, 2)
	sent := produce(t, first.KafkaAddr, sampleRecords(topic, "before", 10))
	newNode(t, append(shared, "--node-id=2")...).expectRefusal(t, "SQLite", "Postgres")
	sent = append(sent, produce(t, first.KafkaAddr, sampleRecords(topic, "after", 10))...)
	expectTopic(t, first.KafkaAddr, topic, sent)
}
