package state

import (
	"fmt"

	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/codec"
)

// After kindTxn comes one of these, and then the command's fields.
const (
	kindInitTxn byte = iota + 1
	kindAddToTxn
	kindEndTxn
	kindMarkTxn
	kindForgetTxn
)

func encodeTxnKind(e *codec.Encoder, kind byte) {
	e.Byte(kindTxn)
	e.Byte(kind)
}

func (c InitTxn) encode(e *codec.Encoder) {
	encodeTxnKind(e, kindInitTxn)
	e.Text(c.ID)
	encodeProducers(e, c.From, c.To, c.Previous)
	e.Int(int64(c.TimeoutMs))
}

func (c AddToTxn) encode(e *codec.Encoder) {
	encodeTxnKind(e, kindAddToTxn)
	c.Txn.encode(e)
	encodeTxnPartitions(e, c.Partitions)
}

func (c EndTxn) encode(e *codec.Encoder) {
	encodeTxnKind(e, kindEndTxn)
	c.Txn.encode(e)
	e.Bool(c.Commit)
	encodeProducers(e, c.Marker, c.To, c.Previous)
}

func (c MarkTxn) encode(e *codec.Encoder) {
	encodeTxnKind(e, kindMarkTxn)
	e.Text(c.ID)
	encodeProducers(e, c.Marker)
	e.Uint(c.Number)
	encodeStreams(e, c.Streams)
}

func (c ForgetTxn) encode(e *codec.Encoder) {
	encodeTxnKind(e, kindForgetTxn)
	e.Text(c.ID)
	e.Int(c.Updated)
}

func decodeTxnCommand(d *codec.Decoder) Command {
	switch kind := d.Byte(); kind {
	case kindInitTxn:
		return InitTxn{ID: d.Text(), From: decodeProducer(d), To: decodeProducer(d), Previous: decodeProducer(d), TimeoutMs: int32(d.Int())}
	case kindAddToTxn:
		return AddToTxn{Txn: decodeTxnRef(d), Partitions: decodeTxnPartitions(d)}
	case kindEndTxn:
		return EndTxn{Txn: decodeTxnRef(d), Commit: d.Bool(), Marker: decodeProducer(d), To: decodeProducer(d), Previous: decodeProducer(d)}
	case kindMarkTxn:
		return MarkTxn{ID: d.Text(), Marker: decodeProducer(d), Number: d.Uint(), Streams: decodeStreams(d)}
	case kindForgetTxn:
		return ForgetTxn{ID: d.Text(), Updated: d.Int()}
	default:
		d.Fail(fmt.Errorf("transaction command %d: %w", kind, codec.ErrVersion))
		return nil
	}
}

func (t *Txn) encode(e *codec.Encoder) {
	e.Text(t.ID)
	encodeProducers(e, t.Producer, t.Previous, t.Marker)
	e.Int(int64(t.TimeoutMs))
	e.Int(t.Updated)
	e.Uint(t.Number)
	e.Byte(byte(t.Phase))
	e.Int(t.Started)
	encodeTxnPartitions(e, t.Partitions)
}

func decodeTxn(d *codec.Decoder) *Txn {
	return &Txn{
		ID: d.Text(), Producer: decodeProducer(d), Previous: decodeProducer(d), Marker: decodeProducer(d), TimeoutMs: int32(d.Int()),
		Updated: d.Int(), Number: d.Uint(), Phase: TxnPhase(d.Kind("transaction phase", byte(TxnAborted))),
		Started: d.Int(), Partitions: decodeTxnPartitions(d),
	}
}

func (r TxnRef) encode(e *codec.Encoder) {
	e.Text(r.ID)
	encodeProducers(e, r.Producer)
	e.Uint(r.Number)
}

func decodeTxnRef(d *codec.Decoder) TxnRef {
	return TxnRef{ID: d.Text(), Producer: decodeProducer(d), Number: d.Uint()}
}

func encodeProducers(e *codec.Encoder, producers ...Producer) {
	for _, p := range producers {
		e.Int(p.ID)
		e.Int(int64(p.Epoch))
	}
}

func decodeProducer(d *codec.Decoder) Producer { return Producer{ID: d.Int(), Epoch: int16(d.Int())} }

func encodeTxnPartitions(e *codec.Encoder, partitions []TxnPartition) {
	e.Count(len(partitions))
	for _, p := range partitions {
		e.Uint(uint64(p.Stream))
		e.Raw(p.Topic[:])
	}
}

func decodeTxnPartitions(d *codec.Decoder) (partitions []TxnPartition) {
	for range d.Count() {
		partitions = append(partitions, TxnPartition{Stream: catalog.StreamID(d.Uint()), Topic: decodeID(d)})
	}
	return partitions
}
