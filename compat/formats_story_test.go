//go:build realtools

package compat

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// story is what clients do to a node to make a fixture. Nothing in it runs out
// for a century, but for the transactions that it leaves open and the memory of producers.
type story struct {
	t      *testing.T
	n      *node
	era    string
	tokens map[string]string
}

var storyTime = time.Date(2020, 1, 2, 3, 4, 5, 0, time.UTC)

const (
	keepForEver = "retention.ms=-1"
	centuryMs   = "3153600000000"
)

// tellStory runs four sessions of n. The last two are killed.
func tellStory(t *testing.T, n *node) fixtureFacts {
	s, base := &story{t: t, n: n, tokens: map[string]string{}}, n.Flags
	start := func(era string, flags ...string) {
		s.era, n.Flags = era, slices.Concat(base, stillFlags, []string{"--group-initial-rebalance-delay-ms=0"}, flags)
		n.start(t)
	}
	start("")
	s.largeBatches()
	n.stop(t)

	start("snapshot", busyUpkeep("--delete-grace-sec=3600")...) // So that the snapshot holds dead objects.
	s.everything()
	s.outweighTheLog()
	n.stop(t)

	start("rows", busyUpkeep()...)
	s.everything()
	n.crash(t)

	start("wal", "--wal-upload-interval-ms=0")
	s.everything()
	n.crash(t)
	return fixtureFacts{KilledAtMs: time.Now().UnixMilli(), Tokens: s.tokens}
}

func (s *story) everything() {
	s.codecs()
	s.compaction()
	s.transactions()
	s.classicGroup()
	s.consumerGroup()
	s.schemas()
	s.streams()
	s.issueTokens()
}

func (s *story) admin() *kadm.Client { return newAdmin(s.t, s.n.KafkaAddr) }

func (s *story) topic(name string, partitions int32, configs ...string) string {
	overrides := map[string]*string{}
	for _, config := range configs {
		key, value, _ := strings.Cut(config, "=")
		overrides[key] = &value
	}
	_, err := s.admin().CreateTopic(deadline(s.t), partitions, -1, overrides, name)
	check(s.t, err)
	return name
}

// produce sends the records as one batch.
func (s *story) produce(topic string, codec kgo.CompressionCodec, records ...*kgo.Record) []*kgo.Record {
	client := newClient(s.t, s.n.KafkaAddr, kgo.ProducerBatchCompression(codec), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ManualFlushing())
	defer client.Close()
	outcome := kgo.AbortingFirstErrPromise(client)
	for i, r := range records {
		r.Topic, r.Timestamp = topic, storyTime.Add(time.Duration(i)*time.Second)
		client.Produce(deadline(s.t), r, outcome.Promise())
	}
	check(s.t, errors.Join(client.Flush(deadline(s.t)), outcome.Err()))
	return records
}

// largeBatches makes an extent with a list of blocks and, on files, an object that was a WAL segment.
func (s *story) largeBatches() {
	topic := s.topic("large", 1, keepForEver)
	for _, fill := range []byte("ab") {
		s.produce(topic, kgo.NoCompression(), &kgo.Record{Value: bytes.Repeat([]byte{fill}, 600<<10)})
	}
}

func (s *story) codecs() {
	topic := s.topic(s.era+".codecs", 1, keepForEver)
	for _, codec := range codecs {
		s.produce(topic, codec.franz,
			&kgo.Record{Key: []byte(codec.name), Value: bytes.Repeat([]byte(s.era), 200), Headers: []kgo.RecordHeader{{Key: "h", Value: []byte("v")}}},
			&kgo.Record{Value: []byte("no key")})
	}
	_, err := deleteRecords(s.t, s.n.KafkaAddr, topic, 1)
	check(s.t, err)
	alterTopic(s.t, s.admin(), topic, "max.message.bytes=2000000")
	_, err = s.admin().UpdatePartitions(deadline(s.t), 2, topic)
	check(s.t, err)
	s.produce(topic, kgo.NoCompression(), &kgo.Record{Partition: 1, Value: []byte("in the added partition")})

	deleted := s.topic(s.era+".deleted", 1)
	s.produce(deleted, kgo.NoCompression(), &kgo.Record{Value: []byte("deleted")})
	_, err = s.admin().DeleteTopic(deadline(s.t), deleted)
	check(s.t, err)
}

func (s *story) compaction() {
	topic := s.topic(s.era+".compacted", 1, append([]string{"delete.retention.ms=" + centuryMs}, compactAtOnce...)...)
	keyed := func(key string, value []byte) *kgo.Record { return &kgo.Record{Key: []byte(key), Value: value} }
	long := bytes.Repeat([]byte("kept "), 100)
	sent := s.produce(topic, kgo.ZstdCompression(), keyed("a", []byte("old")), keyed("b", long), keyed("c", []byte("old")), keyed("a", []byte("new")), keyed("c", nil))
	if s.era != "wal" {
		awaitCompacted(s.t, s.n.KafkaAddr, topic, []*kgo.Record{sent[1], sent[3], sent[4]})
	}
}

func (s *story) transactions() {
	topic := s.topic(s.era+".txns", 2, keepForEver, "message.timestamp.type=LogAppendTime")
	w := txnProtocols[1].transactor(s.t, s.n.KafkaAddr, topic, kgo.TransactionTimeout(15*time.Minute), kgo.ProducerBatchCompression(kgo.NoCompression()))
	defer w.Close()
	w.open(s.t, "committed")
	w.end(s.t, kgo.TryCommit)
	w.open(s.t, "aborted")
	w.end(s.t, kgo.TryAbort)
	w.open(s.t, "left open")
}

// The members never leave, since the offsets of an empty group expire. Their sessions begin again at each start.
func (s *story) classicGroup() {
	t, topic, group := s.t, s.era+".codecs", s.era+".classic"
	client := newClient(t, s.n.KafkaAddr, impatient(kgo.ClientID("classic-client"))...)
	defer client.Close()
	join := kmsg.NewPtrJoinGroupRequest()
	join.Group, join.InstanceID, join.ProtocolType, join.SessionTimeoutMillis, join.RebalanceTimeoutMillis = group, new("instance"), "consumer", 1_800_000, 60_000
	join.Protocols = []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: (&kmsg.ConsumerMemberMetadata{Topics: []string{topic}}).AppendTo(nil)}}
	joined, err := join.RequestWith(deadline(t), client)
	check(t, err)
	check(t, kerr.ErrorForCode(joined.ErrorCode))

	share := kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: topic, Partitions: []int32{0, 1}}}}
	sync := kmsg.NewPtrSyncGroupRequest()
	sync.Group, sync.Generation, sync.MemberID, sync.InstanceID = group, joined.Generation, joined.MemberID, join.InstanceID
	sync.ProtocolType, sync.Protocol = joined.ProtocolType, joined.Protocol
	sync.GroupAssignment = []kmsg.SyncGroupRequestGroupAssignment{{MemberID: joined.MemberID, MemberAssignment: share.AppendTo(nil)}}
	synced, err := sync.RequestWith(deadline(t), client)
	check(t, err)
	check(t, kerr.ErrorForCode(synced.ErrorCode))
	s.commit(client, group, joined.MemberID, joined.Generation, 4)
}

func (s *story) consumerGroup() {
	t, group := s.t, s.era+".consumer"
	client := newClient(t, s.n.KafkaAddr, impatient(kgo.ClientID("consumer-client"))...)
	defer client.Close()
	beat := kmsg.NewPtrConsumerGroupHeartbeatRequest()
	beat.Group, beat.MemberID, beat.RebalanceTimeoutMillis = group, "member", 60_000
	beat.SubscribedTopicNames, beat.Topics = []string{s.era + ".codecs"}, []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	eventually(t, "the member has its partitions", func() bool {
		answer, err := beat.RequestWith(deadline(t), client)
		check(t, err)
		check(t, kerr.ErrorForCode(answer.ErrorCode))
		beat.MemberEpoch = answer.MemberEpoch
		return answer.Assignment != nil && len(answer.Assignment.Topics) > 0
	})
	s.commit(client, group, beat.MemberID, beat.MemberEpoch, 7)
}

func (s *story) commit(client *kgo.Client, group, member string, generation int32, offset int64) {
	t, topic := s.t, s.era+".codecs"
	topics, err := s.admin().ListTopics(deadline(t), topic)
	check(t, err)
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Group, req.MemberID, req.Generation = group, member, generation
	req.Topics = []kmsg.OffsetCommitRequestTopic{{
		Topic: topic, TopicID: topics[topic].ID, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: -1, Metadata: new("note")}},
	}}
	resp, err := req.RequestWith(deadline(t), client)
	check(t, err)
	check(t, kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode))
}

// converse puts the era in the place of each ERA.
func (s *story) converse(exchanges ...exchange) {
	for _, e := range exchanges {
		e.line, e.body = strings.ReplaceAll(e.line, "ERA", s.era), strings.ReplaceAll(e.body, "ERA", s.era)
		for i := range e.headers {
			e.headers[i] = strings.ReplaceAll(e.headers[i], "ERA", s.era)
		}
		s.n.converse(s.t, e)
	}
}

func (s *story) putSchema(name, text string) {
	if got := call(s.t, http.MethodPut, s.n.url("/_schemas/"+name), strings.ReplaceAll(text, "ERA", s.era)); got.status >= 300 {
		s.t.Fatalf("%s: %d %s", name, got.status, got.body)
	}
}

func (s *story) forgetSchema(name string, permanently bool) {
	call(s.t, http.MethodDelete, s.n.url(fmt.Sprint("/_registry/subjects/", name, "?permanent=", permanently)), "").expect(s.t, http.StatusOK)
}

func (s *story) schemas() {
	const order, asJSON = `{"type":"record","name":"ERA","fields":[{"name":"id","type":"long"}%s]}`, "Content-Type: application/json"
	s.putSchema(s.era+".avsc", fmt.Sprintf(order, ""))
	s.converse(
		exchange{line: "PUT /ERA/orders", headers: with("Pico-Schema: ERA.avsc", "Pico-Schema-Validate: true"), status: 201},
		exchange{line: "POST /ERA/orders", body: `{"id":1}`, headers: with(asJSON), status: 200},
		exchange{line: "PUT /_registry/config/ERA.avsc", body: `{"compatibility":"FULL"}`, headers: with(asJSON), status: 200},
	)
	s.putSchema(s.era+".avsc", fmt.Sprintf(order, `,{"name":"item","type":"string","default":"tea"}`))
	s.converse(exchange{line: "POST /ERA/orders", body: `{"id":2}`, headers: with(asJSON), status: 200})
	s.putSchema(s.era+".proto", `syntax = "proto3"; message ERA { int64 id = 1; }`)
	s.putSchema(s.era+".json", `{"title":"ERA","type":"object"}`)
	s.forgetSchema(s.era+".json", false)
}

func (s *story) streams() {
	s.converse(
		exchange{line: "PUT /ERA/closed", status: 201},
		exchange{line: "POST /ERA/closed", body: "ERA last", headers: with("Pico-Closed: true", "Pico-Key: k"), status: 200},
		exchange{line: "PUT /ERA/closed-later", status: 201},
		exchange{line: "POST /ERA/closed-later", headers: with("Pico-Closed: true"), status: 200},
		exchange{line: "PUT /_ds/ERA/produced", headers: with(plainText), status: 201},
		exchange{line: "POST /_ds/ERA/produced", body: "a", headers: asProducer("", 3, 0), status: 200},
		exchange{line: "POST /_ds/ERA/produced", body: "b", headers: append(asProducer("", 3, 1), "Stream-Seq: m"), status: 200},
		exchange{line: "PUT /ERA/idle", headers: with("Pico-TTL: " + strings.TrimSuffix(centuryMs, "000")), status: 201},
		exchange{line: "PUT /ERA/dated", headers: with("Pico-Expires-At: 2999-01-01T00:00:00Z"), status: 201},
		exchange{line: "PATCH /_streams/ERA/dated", body: `{"kafkaTopic":"ERA.renamed"}`, status: 200},
		exchange{line: "PUT /_ds/ERA/parent", body: "one", headers: with(plainText), status: 201},
		exchange{line: "POST /_ds/ERA/parent", body: "two", headers: with(plainText), status: 204},
		exchange{line: "PUT /_ds/ERA/fork", headers: with("Stream-Forked-From: /ERA/parent"), status: 201},
		exchange{line: "POST /_ds/ERA/parent", body: "not inherited", headers: with(plainText), status: 204},
		exchange{line: "POST /_ds/ERA/fork", body: "own", headers: with(plainText), status: 204},
		exchange{line: "DELETE /ERA/parent", status: 204},
	)
}

func (s *story) issueTokens() {
	scope := fmt.Sprintf(`{"streams":[{"prefix":"/%[1]s/clo"},{"exact":"/%[1]s.codecs"}],"consumerGroups":[{"prefix":"%[1]s."}],`+
		`"groups":{"stream":{"read":true}},"ops":["append"],"audiences":["pico","kafka"],"expiresAtMs":32472144000000}`, s.era)
	v := visit(s.t, s.n.Pico)
	for _, id := range []string{s.era + "-reader", s.era + "-revoked"} {
		s.tokens[id] = v.issue(s.t, s.n.Pico, id, scope)
	}
	v.do(s.t, http.MethodDelete, s.n.AdminURL("/admin/tokens/"+s.era+"-revoked"), "").expect(s.t, http.StatusNoContent)
}

// outweighTheLog brings a snapshot about, with schemas that are large, compress well and are deleted again.
// Two of them are in it, so it has several chunks.
func (s *story) outweighTheLog() {
	const fillers = 5
	name := func(i int) string { return fmt.Sprintf("filler%d.avsc", i) }
	forget := func(i int) { s.forgetSchema(name(i), false); s.forgetSchema(name(i), true) }
	for i := range fillers {
		s.putSchema(name(i), fmt.Sprintf(`{"type":"record","name":"r%d","fields":[],"doc":"%s"}`, i, strings.Repeat("f", 860<<10)))
		if i > 0 {
			forget(i - 1)
		}
	}
	forget(fillers - 1)
	written := regexp.MustCompile(`(?m)^pico_metadata_snapshots_total [1-9]`)
	eventually(s.t, "there is a snapshot", func() bool { return written.MatchString(call(s.t, http.MethodGet, s.n.AdminURL("/metrics"), "").body) })
}
