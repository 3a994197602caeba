package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/wal"
)

// bucketURI is [ID@]SCHEME://PATH?key=value&... Nothing in it is percent-decoded.
// The id is checked and not kept: a bucket is known by the identity stored in it.
type bucketURI struct {
	scheme string
	path   string
	params
}

// params are those of a URI that nothing has taken yet.
type params map[string]string

var (
	schemeForm  = regexp.MustCompile(`^[[:alnum:]+.-]+$`)
	errNoScheme = errors.New("expected [ID@]SCHEME://PATH, such as file://./objects")
)

// parseBucketURI quotes none of text in its errors, since it may hold a password.
func parseBucketURI(text string) (bucketURI, error) {
	scheme, rest, ok := strings.Cut(text, "://")
	if !ok {
		return bucketURI{}, errNoScheme
	}
	if id, after, hasID := strings.Cut(scheme, "@"); hasID {
		if _, err := strconv.ParseInt(id, 10, 16); err != nil {
			return bucketURI{}, errors.New("the id before @ must be a number from -32768 to 32767")
		}
		scheme = after
	}
	// Later errors quote the scheme and the names of parameters, so neither may be part of a password.
	path, query, _ := strings.Cut(rest, "?")
	switch {
	case !schemeForm.MatchString(scheme):
		return bucketURI{}, errNoScheme
	case strings.Contains(query, "@"):
		return bucketURI{}, errors.New("endpoint and other parameters must not hold a user or password: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	return bucketURI{scheme: scheme, path: path, params: parseParams(query)}, nil
}

func parseParams(query string) params {
	p := params{}
	for pair := range strings.SplitSeq(query, "&") {
		key, value, _ := strings.Cut(pair, "=")
		if _, repeated := p[key]; pair != "" && !repeated {
			p[key] = value
		}
	}
	return p
}

func (p params) takeText(key string) string {
	defer delete(p, key)
	return p[key]
}

func (p params) takeBool(key string, into *bool) error {
	return p.take(key, func(value string) (err error) {
		if *into, err = strconv.ParseBool(value); err != nil {
			return errors.New("it is neither true nor false")
		}
		return nil
	})
}

// take parses a parameter, if it is there. Errors never quote the value: after
// a slip of the hand it can run on into a password.
func (p params) take(key string, parse func(value string) error) error {
	value, ok := p[key]
	if !ok {
		return nil
	}
	delete(p, key)
	if err := parse(value); err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	return nil
}

func (p params) takeSize(key string, into *int64, least, most byteSize) error {
	return p.take(key, func(value string) error {
		var size byteSize
		if err := size.UnmarshalText([]byte(value)); err != nil {
			return err
		}
		*into = int64(size)
		return within("it", size, least, most)
	})
}

func (p params) takeInt(key string, into *int, least, most int) error {
	return p.take(key, func(value string) (err error) {
		if *into, err = strconv.Atoi(value); err != nil {
			return errors.New("it is not a whole number")
		}
		return within("it", *into, least, most)
	})
}

// takeTuning applies the parameters that every WAL has.
func (p params) takeTuning(tuning *wal.Tuning) error {
	const maxIntervalMs = 10_000
	intervalMs, frameBytes := int(tuning.BatchInterval.Milliseconds()), int64(tuning.MaxFrameBytes)
	err := cmp.Or(
		p.takeInt("batchInterval", &intervalMs, 0, maxIntervalMs),
		p.takeSize("maxBytesInBatch", &frameBytes, 1, storage.MaxBatchBytes),
		p.takeSize("maxUnflushedBytes", &tuning.MaxUnflushedBytes, storage.MinCacheBytes, maxCacheBytes),
	)
	tuning.BatchInterval, tuning.MaxFrameBytes = time.Duration(intervalMs)*time.Millisecond, int(frameBytes)
	return err
}

// checkAllTaken refuses a parameter that would have no effect.
func (u bucketURI) checkAllTaken() error {
	if len(u.params) == 0 {
		return nil
	}
	return fmt.Errorf("the parameter %q does not apply to this %s:// URI", slices.Min(slices.Collect(maps.Keys(u.params))), u.scheme)
}
