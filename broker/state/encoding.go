package state

import (
	"fmt"
	"maps"
	"slices"
	"unique"

	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/broker/topicconfig"
	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/codec"
)

// A command is: origin | kind u8 | fields. A stored layout never changes: a new
// one takes a new kind.
const (
	kindStorage byte = iota + 1
	kindAnnounce
	kindCreateTopic
	kindDeleteTopic
	kindGrowTopic
	kindSetConfig
	kindSetOpen
	kindSetSlots
	kindBalanced
	kindRemoveNode
	kindTxn
	kindSetName
	kindRenew
	kindExpire
	kindEditSubject
	kindIssueToken
	kindRevokeToken
	kindSweepTokens
)

// maxSharedConfigs bounds the table through which topics share equal configs.
const maxSharedConfigs = 1024

// Encode returns cmd as Machine.Apply takes it.
func Encode(from catalog.Origin, cmd Command) []byte {
	e := codec.Encoder{B: make([]byte, 0, 256)} // Most commands fit.
	from.Encode(&e)
	cmd.encode(&e)
	return e.B
}

func (s Storage) encode(e *codec.Encoder) {
	e.Byte(kindStorage)
	s.Command.Encode(e)
}

func (c CreateTopic) encode(e *codec.Encoder) {
	e.Byte(kindCreateTopic)
	c.Topic.encodeSettings(e)
	e.Int(int64(c.Partitions))
	e.Bool(c.NameIfFree)
	c.Expiry.encode(e)
	c.Seed.Encode(e)
}

func (s SetName) encode(e *codec.Encoder) {
	e.Byte(kindSetName)
	e.Raw(s.ID[:])
	e.Text(s.Name)
}

func (d DeleteTopic) encode(e *codec.Encoder) {
	e.Byte(kindDeleteTopic)
	e.Raw(d.ID[:])
}

func (g GrowTopic) encode(e *codec.Encoder) {
	e.Byte(kindGrowTopic)
	e.Raw(g.ID[:])
	e.Int(int64(g.Total))
}

func (s SetConfig) encode(e *codec.Encoder) {
	e.Byte(kindSetConfig)
	e.Raw(s.ID[:])
	encodeConfig(e, s.Old)
	encodeConfig(e, s.New)
}

func (m *Machine) decodeCommand(d *codec.Decoder) Command {
	switch kind := d.Byte(); kind {
	case kindStorage:
		return Storage{catalog.DecodeCommand(d)}
	case kindAnnounce:
		return Announce{Node: decodeNode(d), GroupPartitions: decodePartitions(d, 0)}
	case kindCreateTopic:
		return CreateTopic{
			Topic: m.decodeSettings(d), Partitions: decodePartitions(d, 1), NameIfFree: d.Bool(), Expiry: decodeExpiry(d), Seed: catalog.DecodeSeed(d),
		}
	case kindDeleteTopic:
		return DeleteTopic{ID: decodeID(d)}
	case kindGrowTopic:
		return GrowTopic{ID: decodeID(d), Total: decodePartitions(d, 0)}
	case kindSetConfig:
		return SetConfig{ID: decodeID(d), Old: m.decodeConfig(d), New: m.decodeConfig(d)}
	case kindSetOpen:
		return SetOpen{Session: catalog.SessionID{Node: int32(d.Int()), Epoch: d.Int()}, Open: d.Bool()}
	case kindSetSlots:
		return SetSlots{Node: int32(d.Int()), Slots: int32(d.Int())}
	case kindBalanced:
		return Balanced{Imbalance: d.Uint()}
	case kindRemoveNode:
		return RemoveNode{Node: int32(d.Int())}
	case kindSetName:
		return SetName{ID: decodeID(d), Name: d.Text()}
	case kindRenew:
		return decodeRenew(d)
	case kindExpire:
		return Expire{ID: decodeID(d)}
	case kindEditSubject:
		return decodeEditSubject(d)
	case kindIssueToken:
		return IssueToken{Token: access.DecodeToken(d), Issuer: access.DecodeVerifier(d)}
	case kindRevokeToken:
		return RevokeToken{ID: d.Text(), Verifier: access.DecodeVerifier(d)}
	case kindSweepTokens:
		return SweepTokens{}
	case kindTxn:
		return decodeTxnCommand(d)
	default:
		d.Fail(fmt.Errorf("metadata command %d: %w", kind, codec.ErrVersion))
		return nil
	}
}

// decodePartitions refuses a number that no node proposes, since applying it makes that many streams.
func decodePartitions(d *codec.Decoder, least int64) int32 {
	n := d.Int()
	if n < least || n > MaxPartitions {
		d.Fail(fmt.Errorf("%w: a command names %d partitions", codec.ErrCorrupt, n))
	}
	return int32(n)
}

func decodeID(d *codec.Decoder) (id [16]byte) {
	copy(id[:], d.Raw(len(id)))
	return id
}

func (t *Topic) encodeSettings(e *codec.Encoder) {
	e.Raw(t.ID[:])
	e.Text(t.Name)
	e.Text(t.Path)
	e.Text(t.ContentType)
	encodeConfig(e, t.Config)
	t.Fork.encode(e)
}

func (m *Machine) decodeSettings(d *codec.Decoder) Topic {
	return Topic{
		ID: decodeID(d), Name: d.Text(), Path: d.Text(), ContentType: unique.Make(d.Text()).Value(), Config: m.decodeConfig(d), Fork: decodeFork(d),
	}
}

func encodeConfig(e *codec.Encoder, config *topicconfig.Config) {
	var pairs codec.Encoder
	overrides := config.Overrides()
	for _, name := range slices.Sorted(maps.Keys(overrides)) {
		pairs.Text(name)
		pairs.Text(overrides[name])
	}
	e.Bytes(pairs.B)
}

// decodeConfig gives topics with equal configs the same one, since a million
// streams mostly have.
func (m *Machine) decodeConfig(d *codec.Decoder) *topicconfig.Config {
	encoded := d.Bytes()
	if config, ok := m.configs[string(encoded)]; ok {
		return config
	}
	overrides, pairs := map[string]string{}, codec.NewDecoder(encoded)
	for pairs.More() {
		name := pairs.Text()
		overrides[name] = pairs.Text()
	}
	if err := pairs.Finish(); err != nil {
		d.Fail(err)
		return nil
	}
	if len(m.configs) >= maxSharedConfigs {
		clear(m.configs)
	}
	config := topicconfig.Stored(overrides)
	m.configs[string(encoded)] = config
	return config
}
