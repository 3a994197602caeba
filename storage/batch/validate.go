package batch

import (
	"fmt"
	"math"
)

// Rules are what a stream asks of the records appended to it.
type Rules struct {
	// RequireKeys refuses null keys, as a compacted stream must.
	RequireKeys bool
	// MinTime and MaxTime bound record times, inclusively. If both are zero,
	// any time passes. A record with no time (-1) always does.
	MinTime, MaxTime int64
	// CheckValue, if set, judges each value that is not null. It must not block
	// or keep the value.
	CheckValue func([]byte) error
	// CheckRecord, if set, takes its place, and also sees keys and null values.
	CheckRecord func(key, value []byte) error
}

var errNullKey = fmt.Errorf("%w: a compacted topic needs a key on every record", ErrInvalid)

// Validate checks that raw is exactly one batch that a client may append, and
// returns it. It allocates nothing per record. As Kafka does, it repairs in
// place a max timestamp that is not the records' largest, and a client's claim
// of LogAppendTime. It also drops a delete horizon, which would let compaction
// remove a tombstone before the records that it deletes. The base offset and
// leader epoch are left to Place.
func Validate(raw []byte, rules Rules) (Batch, error) {
	b := Batch(raw)
	if err := b.checkFrame(); err != nil {
		return nil, err
	}
	if err := b.checkHeader(); err != nil {
		return nil, err
	}
	maxTime, err := b.checkRecords(&rules)
	if err != nil {
		return nil, err
	}
	const brokerBits = appendTimeBit | horizonBit
	if maxTime != b.MaxTime() || b.attributes()&brokerBits != 0 {
		b.putAttributes(b.attributes() &^ brokerBits)
		b.putInt64(maxTimeAt, maxTime)
		b.seal()
	}
	return b, nil
}

// checkFrame sorts faults into corrupt and invalid as Kafka does: a length or
// magic byte that no format has is corrupt, while a batch that is cut short,
// followed by more, or in an older format is invalid.
func (b Batch) checkFrame() error {
	const smallestOfAnyFormat = 26 // An empty message with magic 0.
	if len(b) < leaderEpochAt {
		return fmt.Errorf("%w: %d bytes hold no batch", ErrInvalid, len(b))
	}
	size, present := b.claimedSize(), int64(len(b))
	switch {
	case size < smallestOfAnyFormat:
		return fmt.Errorf("%w: it claims to be %d bytes long", ErrCorrupt, size)
	case present > magicAt && b[magicAt] > magic:
		return fmt.Errorf("%w: its magic byte is %d", ErrCorrupt, b[magicAt])
	case size > present:
		return fmt.Errorf("%w: only %d of its %d bytes are present", ErrInvalid, present, size)
	case b[magicAt] != magic:
		return fmt.Errorf("%w: it has message format %d, and only format 2 is accepted", ErrInvalid, b[magicAt])
	case size < present:
		return fmt.Errorf("%w: %d bytes follow it, and only one batch is accepted at a time", ErrInvalid, present-size)
	case size < HeaderSize:
		return fmt.Errorf("%w: %d bytes are too few for a header", ErrCorrupt, size)
	}
	if stored, actual := b.storedCRC(), b.actualCRC(); stored != actual {
		return fmt.Errorf("%w: its CRC is %08x, but its bytes sum to %08x", ErrCorrupt, stored, actual)
	}
	return nil
}

func (b Batch) checkHeader() error {
	switch offsets := int64(b.lastOffsetDelta()) + 1; {
	case b.Count() <= 0:
		return fmt.Errorf("%w: its record count is %d", ErrInvalid, b.Count())
	case offsets != int64(b.Count()):
		return fmt.Errorf("%w: it has %d records but spans %d offsets", ErrInvalid, b.Count(), offsets)
	case b.IsControl():
		return fmt.Errorf("%w: clients may not write control batches", ErrInvalid)
	case b.IsTransactional() && b.ProducerID() < 0:
		return fmt.Errorf("%w: it is transactional, but has no producer id", ErrInvalid)
	case b.ProducerID() >= 0 && b.BaseSequence() < 0:
		return fmt.Errorf("%w: it has a producer id, but its sequence is %d", ErrInvalid, b.BaseSequence())
	}
	return nil
}

// checkRecords returns the largest record time.
func (b Batch) checkRecords(rules *Rules) (maxTime int64, err error) {
	records, err := writers.inflate(b)
	if err != nil {
		return 0, err
	}
	defer records.release()
	if rules.MinTime == 0 && rules.MaxTime == 0 {
		rules.MinTime, rules.MaxTime = math.MinInt64, math.MaxInt64
	}

	baseTime := b.baseTime()
	maxTime = absent
	var r encodedRecord
	at := 0
	for i := range int(b.Count()) {
		if at, err = r.parse(records.bytes, at); err != nil {
			return 0, &RecordError{Index: i, Err: err}
		}
		time := baseTime + r.timeDelta
		if err = rules.check(&r, i, time); err != nil {
			return 0, &RecordError{Index: i, Err: err}
		}
		maxTime = max(maxTime, time)
	}
	if at != len(records.bytes) {
		return 0, errExtraRecords
	}
	return maxTime, nil
}

func (rules *Rules) check(r *encodedRecord, index int, time int64) error {
	switch {
	case r.offsetDelta != int64(index):
		return fmt.Errorf("%w: the record's offset delta is %d", ErrInvalid, r.offsetDelta)
	case rules.RequireKeys && r.key == nil:
		return errNullKey
	case (time < rules.MinTime || time > rules.MaxTime) && time != absent:
		return fmt.Errorf("%w: %d is outside [%d, %d]", ErrTimestamp, time, rules.MinTime, rules.MaxTime)
	case rules.CheckRecord != nil:
		if err := rules.CheckRecord(r.key, r.value); err != nil {
			return fmt.Errorf("%w: %w", ErrInvalid, err)
		}
	case rules.CheckValue != nil && r.value != nil:
		if err := rules.CheckValue(r.value); err != nil {
			return fmt.Errorf("%w: %w", ErrInvalid, err)
		}
	}
	return nil
}
