package avro

import (
	"math/big"
	"time"

	"github.com/picokafka/picokafka/schemas/internal/fault"
	"github.com/picokafka/picokafka/schemas/internal/jsontree"
)

const (
	decimal       = "decimal"
	localDateTime = "2006-01-02T15:04:05"
	// maxDecimalBytes holds maxDecimalDigits. Printing a longer integer takes superlinear time.
	maxDecimalBytes = 128
)

// clock is a logical type that counts time, and that JSON may also give as text.
type clock struct {
	kind   kind
	layout string
	unit   time.Duration
}

var clocks = map[string]clock{
	"date":                   {kindInt, time.DateOnly, 24 * time.Hour},
	"time-millis":            {kindInt, time.TimeOnly, time.Millisecond},
	"time-micros":            {kindLong, time.TimeOnly, time.Microsecond},
	"timestamp-millis":       {kindLong, time.RFC3339, time.Millisecond},
	"timestamp-micros":       {kindLong, time.RFC3339, time.Microsecond},
	"timestamp-nanos":        {kindLong, time.RFC3339, time.Nanosecond},
	"local-timestamp-millis": {kindLong, localDateTime, time.Millisecond},
	"local-timestamp-micros": {kindLong, localDateTime, time.Microsecond},
	"local-timestamp-nanos":  {kindLong, localDateTime, time.Nanosecond},
}

// parse drops what is finer than the clock's unit.
func (c clock) parse(text string) (int64, *fault.Violation) {
	t, err := time.Parse(c.layout, text)
	if err != nil {
		return 0, fault.New("expected a whole number or a time like %q, not %s", time.Unix(0, 0).UTC().Format(c.layout), fault.Quote(text))
	}
	if c.layout == time.TimeOnly {
		t = t.AddDate(1970, 0, 0)
	}
	count := big.NewInt(t.Unix())
	count.Mul(count, big.NewInt(int64(time.Second))).Add(count, big.NewInt(int64(t.Nanosecond())))
	if !count.Div(count, big.NewInt(int64(c.unit))).IsInt64() {
		return 0, fault.New("%s is out of range", fault.Quote(text))
	}
	return count.Int64(), nil
}

func powerOfTen(exponent int) *big.Int {
	return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(exponent)), nil)
}

// decimalBytes returns a number as the big-endian two's complement of its digits. It never rounds.
func decimalBytes(n *node, text string) ([]byte, *fault.Violation) {
	if !jsontree.IsNumber(text) {
		return nil, fault.New("expected a decimal number, not %s", fault.Quote(text))
	}
	scaled, _ := new(big.Rat).SetString(text)
	scaled.Mul(scaled, new(big.Rat).SetInt(powerOfTen(n.scale)))
	digits := scaled.Num()
	size := digits.BitLen()/8 + 1
	if digits.Sign() < 0 {
		size = new(big.Int).Not(digits).BitLen()/8 + 1
	}
	if !scaled.IsInt() || digits.CmpAbs(powerOfTen(n.precision)) >= 0 || (n.kind == kindFixed && (size > n.size || n.size > maxDecimalBytes)) {
		return nil, fault.New("%s does not fit a decimal of %d digits, %d of them after the point", fault.Shorten(text), n.precision, n.scale)
	}
	size = max(size, n.size)
	if digits.Sign() < 0 {
		digits.Add(digits, new(big.Int).Lsh(big.NewInt(1), uint(8*size)))
	}
	return digits.FillBytes(make([]byte, size)), nil
}

func appendDecimal(dst []byte, n *node, encoded []byte) ([]byte, *fault.Violation) {
	if len(encoded) > maxDecimalBytes {
		return dst, fault.New("a decimal of more than %d bytes", maxDecimalBytes)
	}
	digits := new(big.Int).SetBytes(encoded)
	if len(encoded) > 0 && encoded[0] >= 0x80 {
		digits.Sub(digits, new(big.Int).Lsh(big.NewInt(1), uint(8*len(encoded))))
	}
	return append(dst, new(big.Rat).SetFrac(digits, powerOfTen(n.scale)).FloatString(n.scale)...), nil
}
