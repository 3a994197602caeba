package record

import (
	"bytes"
	"time"

	"github.com/picokafka/picokafka/groups/internal/classic"
	"github.com/picokafka/picokafka/storage/codec"
)

func encodeMembership(e *codec.Encoder, s *classic.Snapshot) {
	e.Int(int64(s.Generation))
	e.Text(s.ProtocolType)
	e.Text(s.Protocol)
	e.Text(s.Leader)
	encodeTime(e, s.EmptySince)
	e.Bool(s.Rebalancing)
	e.Count(len(s.Members))
	for i := range s.Members {
		encodeMember(e, &s.Members[i])
	}
}

func decodeMembership(d *codec.Decoder) *classic.Snapshot {
	s := &classic.Snapshot{Generation: int32(d.Int()), ProtocolType: d.Text(), Protocol: d.Text(), Leader: d.Text()}
	s.EmptySince, s.Rebalancing = decodeTime(d), d.Bool()
	for range d.Count() {
		s.Members = append(s.Members, decodeMember(d))
	}
	return s
}

func encodeMember(e *codec.Encoder, m *classic.Member) {
	e.Text(m.ID)
	e.Text(m.InstanceID)
	e.Text(m.ClientID)
	e.Text(m.ClientHost)
	e.Int(m.SessionTimeout.Milliseconds())
	e.Int(m.RebalanceTimeout.Milliseconds())
	encodeProtocols(e, m.Protocols)
	e.Bytes(m.Assignment)
}

func decodeMember(d *codec.Decoder) classic.Member {
	return classic.Member{
		ID:               d.Text(),
		InstanceID:       d.Text(),
		ClientID:         d.Text(),
		ClientHost:       d.Text(),
		SessionTimeout:   decodeDuration(d),
		RebalanceTimeout: decodeDuration(d),
		Protocols:        decodeProtocols(d),
		Assignment:       bytes.Clone(d.Bytes()),
	}
}

func encodeProtocols(e *codec.Encoder, protocols []classic.Protocol) {
	e.Count(len(protocols))
	for _, p := range protocols {
		e.Text(p.Name)
		e.Bytes(p.Metadata)
	}
}

func decodeProtocols(d *codec.Decoder) (protocols []classic.Protocol) {
	for range d.Count() {
		protocols = append(protocols, classic.Protocol{Name: d.Text(), Metadata: bytes.Clone(d.Bytes())})
	}
	return protocols
}

func encodeTime(e *codec.Encoder, t time.Time) {
	if t.IsZero() {
		e.Int(0)
	} else {
		e.Int(t.UnixMilli())
	}
}

func decodeTime(d *codec.Decoder) time.Time {
	if ms := d.Int(); ms != 0 {
		return time.UnixMilli(ms)
	}
	return time.Time{}
}

func decodeDuration(d *codec.Decoder) time.Duration { return time.Duration(d.Int()) * time.Millisecond }
