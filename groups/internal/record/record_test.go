package record

import (
	"encoding/hex"
	"errors"
	"reflect"
	"testing"
	"time"

	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/groups/internal/classic"
	"github.com/picokafka/picokafka/groups/internal/consumer"
	"github.com/picokafka/picokafka/storage/codec"
)

var partition = Partition{TopicID: [16]byte{0xaa, 15: 0xbb}, Index: 3}

// These bytes are in users' logs. A change here needs a new version.
var stored = []struct {
	name       string
	record     Record
	key, value string
}{
	{
		"offset",
		Record{Kind: KindOffset, Group: "g", Partition: partition, Offset: Offset{Offset: 42, LeaderEpoch: -1, Metadata: "m", CommittedMs: 5, ExpiresMs: 6}},
		"010167aa0000000000000000000000000000bb06", "015401016d0a0c986990f9",
	},
	{
		"offset tombstone",
		Record{Kind: KindOffset, Group: "g", Partition: partition, Tombstone: true},
		"010167aa0000000000000000000000000000bb06", "",
	},
	{
		"members",
		Record{Kind: KindMembership, Group: "g", Membership: &classic.Snapshot{
			Generation: 7, ProtocolType: "t", Protocol: "p", Leader: "a", Rebalancing: true,
			Members: []classic.Member{{
				ID: "a", InstanceID: "i", ClientID: "c", ClientHost: "h", SessionTimeout: 6 * time.Second, RebalanceTimeout: time.Minute,
				Protocols:  []classic.Protocol{{Name: "p", Metadata: []byte{1}}, {Name: "q", Metadata: []byte{2}}},
				Assignment: []byte{3},
			}},
		}},
		"020167", "01000e0174017001610001010161016901630168e05dc0a90702017001010171010201032934c222",
	},
	{
		"empty group",
		Record{Kind: KindMembership, Group: "", Membership: &classic.Snapshot{Generation: 8, ProtocolType: "t", EmptySince: time.UnixMilli(9)}},
		"0200", "01001001740000120000023acb1a",
	},
	{
		"consumer group",
		Record{Kind: KindMembership, Group: "g", Consumers: &ConsumerGroup{Header: consumer.Header{Epoch: 3, TargetEpoch: 2, TopicsHash: 300}, EmptySince: time.UnixMilli(9)}},
		"020167", "01010604ac0212cd84ec59",
	},
	{
		"consumer",
		Record{Kind: KindMember, Group: "g", MemberID: "a", Member: &consumer.Member{
			ID: "a", InstanceID: "i", RackID: "r", ClientID: "c", ClientHost: "h", Topics: []string{"t", "u"}, Pattern: "p", Assignor: "s",
			RebalanceTimeout: time.Minute, SessionTimeout: 6 * time.Second, Protocols: []classic.Protocol{{Name: "q", Metadata: []byte{1}}},
			Epoch: 5, PreviousEpoch: 4, Assigned: []consumer.Held{{Partition: partition, Since: 2}},
			Revoking: []consumer.Held{{Partition: Partition{TopicID: [16]byte{0xcc}}, Since: 1}},
			Target:   []Partition{partition, {TopicID: partition.TopicID, Index: 4}},
		}},
		"0301670161", "01016901720163016801700173c0a907e05d0a08020174017501017101010101" +
			"aa0000000000000000000000000000bb06040101cc00000000000000000000000000000000020201aa0000000000000000000000000000bb060008151ac525",
	},
	{
		"consumer with a narrow token",
		Record{Kind: KindMember, Group: "g", MemberID: "a", Member: &consumer.Member{
			ID: "a", Sight: consumer.NewSight(access.Matchers{{Text: "/a", Prefix: true}, {Text: "/b"}}),
		}},
		"0301670161", "020000000000000000000000000000000921322a2f61323d2f62dc4241c0",
	},
	{"consumer tombstone", Record{Kind: KindMember, Group: "g", MemberID: "a", Tombstone: true}, "0301670161", ""},
	{"group tombstone", Record{Kind: KindMembership, Group: "g", Tombstone: true}, "020167", ""},
}

func TestStoredForm(t *testing.T) {
	for _, tc := range stored {
		t.Run(tc.name, func(t *testing.T) {
			key, value := tc.record.Encode()
			if k, v := hex.EncodeToString(key), hex.EncodeToString(value); k != tc.key || v != tc.value {
				t.Errorf("got %s, %s", k, v)
			}
			got, err := Decode(key, value)
			clear(key)
			clear(value)
			if err != nil || !reflect.DeepEqual(got, tc.record) {
				t.Errorf("read back %+v, %v", got, err)
			}
		})
	}
}

func TestUnreadableRecords(t *testing.T) {
	key, value := stored[0].record.Encode()
	fields := value[1 : len(value)-4]
	for _, tc := range []struct {
		name       string
		key, value []byte
		want       error
	}{
		{"no key", nil, value, codec.ErrCorrupt},
		{"cut key", key[:10], value, codec.ErrCorrupt},
		{"newer kind", []byte{99, 1, 'g'}, nil, codec.ErrVersion},
		{"newer type of group", []byte{2, 1, 'g'}, codec.Seal(valueVersion, []byte{9}), codec.ErrVersion},
		{"newer value", key, codec.Seal(valueVersion+1, fields), codec.ErrVersion},
		{"empty value", key, []byte{}, codec.ErrCorrupt},
		{"bad checksum", key, value[:len(value)-1], codec.ErrCorrupt},
		{"cut fields", key, codec.Seal(valueVersion, fields[:2]), codec.ErrCorrupt},
	} {
		t.Run(tc.name, func(t *testing.T) {
			if _, err := Decode(tc.key, tc.value); !errors.Is(err, tc.want) {
				t.Fatalf("got %v, want %v", err, tc.want)
			}
		})
	}
}

func FuzzDecode(f *testing.F) {
	for _, tc := range stored {
		if key, value := tc.record.Encode(); value != nil {
			f.Add(key, value[1:len(value)-4])
		}
	}
	f.Fuzz(func(t *testing.T, key, fields []byte) {
		first, err := Decode(key, codec.Seal(valueVersion, fields))
		if err != nil {
			if !errors.Is(err, codec.ErrCorrupt) && !errors.Is(err, codec.ErrVersion) {
				t.Fatalf("an error of no class: %v", err)
			}
			return
		}
		if second, err := Decode(first.Encode()); err != nil || second.Group != first.Group || second.Offset != first.Offset {
			t.Fatalf("%+v reads back as %+v, %v", first, second, err)
		}
	})
}
