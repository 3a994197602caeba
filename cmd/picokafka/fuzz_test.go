package main

import (
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"testing"

	address "github.com/picokafka/picokafka/cmd/picokafka/internal/endpoint"
	"github.com/picokafka/picokafka/storage/vfs"
)

// FuzzFlags gives every flag that takes a URI one that has a password among the texts. Planning opens nothing.
func FuzzFlags(f *testing.F) {
	const secret = "hunter2"
	f.Add("s3://key", "", "", "bucket/dir?region=eu&pathStyle=true")
	f.Add("7@s3://b?maxInflightUploadCount=2&readaheadDataSize=1MiB&endpoint=http://key", "a", "b", "host")
	f.Add("postgres://u", "", "", "db/x?sslmode=disable&segments=4&segmentBytes=1GiB&allowUnsafe=true&synchronousCommit=local")
	f.Add("postgres://u@db/x?batchInterval=5&", "", "&maxInflight=2", "")
	f.Add("file://./objects?batchInterval=5&maxBytesInBatch=64KiB", "12 MiB", "", "")
	f.Add("key", "", "/bucket?endpoint=http://", "host")
	f.Add("http://u", "example.com., [::1]", "", "node:4437/")
	f.Fuzz(func(t *testing.T, head, before, after, tail string) {
		if strings.Contains(head+before+after+tail, secret) {
			return
		}
		checkSize(t, before)
		for _, text := range []string{head, head + ":" + before + secret + after + "@" + tail, head + "password=" + secret + after} {
			if shown := refusalsOf(text); strings.Contains(shown, secret) {
				t.Fatalf("the password in %s shows in %s", text, shown)
			}
		}
	})
}

func refusalsOf(text string) string {
	const file, database = "file://x", "sqlite:x"
	_, err := address.Parse("--endpoint", text, "")
	errs := []error{err, new(allowedHosts).UnmarshalText([]byte(text))}
	for _, flags := range []*serveFlags{
		{storageFlags: storageFlags{MetaURL: text, Storage: file}},
		{storageFlags: storageFlags{MetaURL: memoryDatabase, Storage: text}},
		{storageFlags: storageFlags{MetaURL: database, Storage: file, WAL: text}},
		{storageFlags: storageFlags{MetaURL: database, Storage: file}, SchemaRegistry: text},
	} {
		_, err := planBackends(flags, vfs.NewMem(), quiet)
		errs = append(errs, err)
	}
	return fmt.Sprint(errs)
}

var sizeForm = regexp.MustCompile(`^[\s\v\x{85}\p{Z}]*([0-9]+)[\s\v\x{85}\p{Z}]*(|KiB|MiB|GiB)$`)

// checkSize holds a size that is accepted to arithmetic that cannot overflow.
func checkSize(t *testing.T, text string) {
	var size byteSize
	if size.UnmarshalText([]byte(text)) != nil {
		return
	}
	parts := sizeForm.FindStringSubmatch(text)
	if parts == nil {
		t.Fatalf("%q is no size, and was read as %d", text, size)
	}
	want, _ := new(big.Int).SetString(parts[1], 10)
	if want.Lsh(want, map[string]uint{"KiB": 10, "MiB": 20, "GiB": 30}[parts[2]]); want.Cmp(big.NewInt(int64(size))) != 0 {
		t.Fatalf("%q was read as %d", text, size)
	}
}
