package client

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strconv"
	"testing"
)

// FuzzBinaryPage reads any bytes as a page, and then a page that has them in each field.
func FuzzBinaryPage(f *testing.F) {
	pageOf := func(seq uint64, data []byte) []byte {
		field := append(binary.BigEndian.AppendUint32(nil, uint32(len(data))), data...)
		record := slices.Concat(binary.BigEndian.AppendUint64(nil, seq), make([]byte, 8), field, []byte{0, 0, 0, 1}, field, field, field)
		return slices.Concat([]byte{binaryBatchVersion, 0, 0, 0, 2}, record, record)
	}
	f.Add(uint64(7), pageOf(1, []byte("v")))
	f.Fuzz(func(t *testing.T, seq uint64, data []byte) {
		const leastRecordBytes = 28
		if records, err := decodeBatch(append([]byte{binaryBatchVersion}, data[min(1, len(data)):]...)); err == nil && len(records)*leastRecordBytes > len(data) {
			t.Fatalf("%d bytes gave %d records", len(data), len(records))
		}
		page := pageOf(seq, data)
		records, err := decodeBatch(page)
		if err != nil || len(records) != 2 || records[1].Position != strconv.FormatUint(seq, 10) || !bytes.Equal(records[1].Value, data) {
			t.Fatalf("got %q, %v", records, err)
		}
		if _, err := decodeBatch(page[:1+seq%uint64(len(page)-1)]); err == nil {
			t.Fatal("a page that is cut short was accepted")
		}
	})
}
