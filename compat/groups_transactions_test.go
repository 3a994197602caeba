package compat

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// stageOffset puts an offset for partition 0 in the producer's transaction, in the name of a member.
func (g *group) stageOffset(t *testing.T, producer *kgo.Client, memberID string, generation int32, offset int64) error {
	t.Helper()
	id, epoch, err := producer.ProducerID(deadline(t))
	check(t, err)
	topics, err := g.admin.ListTopics(deadline(t), g.name)
	check(t, err)
	req := kmsg.NewPtrTxnOffsetCommitRequest()
	req.TransactionalID, req.ProducerID, req.ProducerEpoch = g.name, id, epoch
	req.Group, req.MemberID, req.Generation = g.name, memberID, generation
	req.Topics = []kmsg.TxnOffsetCommitRequestTopic{{
		Topic: g.name, TopicID: topics[g.name].ID, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: -1}},
	}}
	resp, err := req.RequestWith(deadline(t), producer)
	check(t, err)
	return kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode)
}

// fetchOffset reads the offset of partition 0 once.
func (g *group) fetchOffset(t *testing.T, client *kgo.Client, requireStable bool) (int64, error) {
	t.Helper()
	req := kmsg.NewPtrOffsetFetchRequest()
	req.Group, req.RequireStable = g.name, requireStable
	req.Topics = []kmsg.OffsetFetchRequestTopic{{Topic: g.name, Partitions: []int32{0}}}
	resp, err := req.RequestWith(deadline(t), client)
	check(t, err)
	check(t, kerr.ErrorForCode(resp.ErrorCode))
	return resp.Topics[0].Partitions[0].Offset, kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode)
}

func TestOffsetsTakeEffectWithTheirTransaction(t *testing.T) {
	t.Parallel()
	for protocol, opts := range map[string][]kgo.Opt{"classic": nil, "consumer": {kgo.ServerSideBalancer()}} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			n := startNode(t, quickGroups...)
			g := newGroup(t, n.KafkaAddr)
			m := g.join(t, append(opts, kgo.DisableAutoCommit())...)
			g.awaitShares(t, m)
			producer := newClient(t, g.addr, impatient(kgo.TransactionalID(g.name), kgo.TransactionTimeout(2*patience))...)

			before := int64(-1)
			for _, step := range []struct {
				offset, want int64
				end          kgo.TransactionEndTry
			}{{1, 1, kgo.TryCommit}, {2, 1, kgo.TryAbort}, {3, 3, kgo.TryCommit}} {
				check(t, producer.BeginTransaction())
				check(t, producer.ProduceSync(deadline(t), sampleRecords(g.name, "out", 1)...).FirstErr())
				var err error
				eventually(t, "the member's generation is current", func() bool { // A classic one rejoins when its connection breaks.
					memberID, generation := m.client.GroupMetadata()
					err = g.stageOffset(t, producer, memberID, generation, step.offset)
					return !errors.Is(err, kerr.IllegalGeneration)
				})
				check(t, err)
				expectError(t, "a stranger's offset", g.stageOffset(t, producer, "stranger", 1, 9), kerr.UnknownMemberID)
				n.crash(t)
				n.start(t)

				_, err = g.fetchOffset(t, producer, true)
				expectError(t, "the stable offset in an open transaction", err, kerr.UnstableOffsetCommit)
				offset, err := g.fetchOffset(t, producer, false)
				check(t, err)
				expectEqual(t, "the last offset in an open transaction", offset, before)

				check(t, producer.EndTransaction(deadline(t), step.end))
				eventually(t, "the offset is stable", func() bool {
					before, err = g.fetchOffset(t, producer, true)
					return !errors.Is(err, kerr.UnstableOffsetCommit)
				})
				check(t, err)
				expectEqual(t, "the offset after the transaction", before, step.want)
			}
		})
	}
}
