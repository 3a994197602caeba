package dataobject

import (
	"encoding/binary"
	"errors"

	"github.com/picokafka/picokafka/storage/codec"
)

const (
	// FooterBytes is the length of what ends an object.
	FooterBytes = 8
	// maxDirectoryBytes is above what the metadata log takes as one command, which holds the same sections.
	maxDirectoryBytes = 65 << 20
)

// FindDirectory returns where the directory starts, given the footer that follows it at footerAt.
func FindDirectory(footer []byte, footerAt int64) (pos int64, err error) {
	length := int64(binary.BigEndian.Uint32(footer))
	if string(footer[4:]) != magic || length == 0 || length > min(footerAt, maxDirectoryBytes) {
		return 0, errors.New("the footer does not point to one")
	}
	return footerAt - length, nil
}

// CheckDirectory verifies its checksum and its version.
func CheckDirectory(directory []byte) error {
	_, err := codec.Unseal(Format, directory)
	return err
}
