// Package s3store is a bucket on S3, on S3 Express One Zone, or on any server
// that speaks S3 and honours If-None-Match.
//
// Invariants:
//   - Every call ends: a request that makes no progress is cut, and a call makes
//     a fixed number of attempts.
//   - A caller's memory is not touched after the call returns.
//   - Only the server's word that the key is missing is objstore.ErrNotFound,
//     and only its word that the object is short is io.ErrUnexpectedEOF. A
//     missing bucket or a broken connection is neither.
//   - Each upload carries a signed CRC-32C, which the server checks.
//   - An error is one line that names the object, and holds no secret.
package s3store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/picokafka/picokafka/storage/codec"
	"github.com/picokafka/picokafka/storage/objstore"
)

// Store is an objstore.Store on S3.
type Store struct {
	client    *s3.Client
	transport *http.Transport
	bucket    string
	prefix    string // Empty, or ends in a slash.
	limits    limits
}

// Close drops the idle connections.
func (s *Store) Close() { s.transport.CloseIdleConnections() }

// Locate implements objstore.Store.
func (s *Store) Locate(key string) string { return "s3://" + s.bucket + "/" + s.prefix + key }

func (s *Store) fullKey(key string) *string { return aws.String(s.prefix + key) }

// Put implements objstore.Store.
func (s *Store) Put(ctx context.Context, key string, parts ...[]byte) error {
	data := newPayload(parts)
	if data.size > 2*s.limits.partBytes {
		return s.putInParts(ctx, key, data)
	}
	return s.putWhole(ctx, key, data, nil)
}

// PutIfAbsent implements objstore.Store. The object that is in the way may be
// the caller's own, from an attempt whose reply was lost.
func (s *Store) PutIfAbsent(ctx context.Context, key string, data []byte) error {
	return s.putWhole(ctx, key, newPayload([][]byte{data}), aws.String("*"))
}

func (s *Store) putWhole(ctx context.Context, key string, data payload, ifNoneMatch *string) error {
	checksum := data.checksum()
	return s.upload(ctx, key, data, func(body io.Reader, options func(*s3.Options)) error {
		_, err := s.client.PutObject(ctx, &s3.PutObjectInput{
			Bucket: &s.bucket, Key: s.fullKey(key), IfNoneMatch: ifNoneMatch,
			Body: body, ContentLength: &data.size, ChecksumCRC32C: &checksum,
		}, options)
		if ifNoneMatch != nil && statusOf(err) == http.StatusPreconditionFailed {
			return final{objstore.ErrExists}
		}
		return err
	})
}

// Get implements objstore.Store.
func (s *Store) Get(ctx context.Context, key string, maxBytes int64) (data []byte, err error) {
	err = s.download(ctx, key, nil, func(object *s3.GetObjectOutput) (err error) {
		size := aws.ToInt64(object.ContentLength)
		switch {
		case size > maxBytes:
		case size > 0:
			data = make([]byte, size)
			_, err = io.ReadFull(object.Body, data)
		default: // Empty, or of a length that the server does not state.
			data, err = io.ReadAll(io.LimitReader(object.Body, max(maxBytes, maxBytes+1)))
			size = int64(len(data))
		}
		if size > maxBytes {
			return final{fmt.Errorf("it holds more than the %d bytes expected", maxBytes)}
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return data, nil
}

// ReadAt implements objstore.Store.
func (s *Store) ReadAt(ctx context.Context, key string, pos int64, parts ...[]byte) error {
	return s.readRange(ctx, key, pos, parts, func(i int, body io.Reader) error {
		_, err := io.ReadFull(body, parts[i])
		return err
	})
}

// ReadAndSum implements objstore.Summer.
func (s *Store) ReadAndSum(ctx context.Context, key string, pos int64, parts ...[]byte) ([]uint32, error) {
	const stepBytes = 256 << 10 // Fits the cache of one core.
	sums := make([]uint32, len(parts))
	return sums, s.readRange(ctx, key, pos, parts, func(i int, body io.Reader) error {
		sums[i] = 0 // An earlier attempt may have got this far.
		for step := range slices.Chunk(parts[i], stepBytes) {
			if _, err := io.ReadFull(body, step); err != nil {
				return err
			}
			sums[i] = codec.Checksum(sums[i], step)
		}
		return nil
	})
}

// readRange has fill read each of the parts in turn, in each attempt.
func (s *Store) readRange(ctx context.Context, key string, pos int64, parts [][]byte, fill func(i int, body io.Reader) error) error {
	last := pos - 1
	for _, part := range parts {
		last += int64(len(part))
	}
	if last < pos {
		return nil // No Range header can ask for that.
	}
	return s.download(ctx, key, aws.String(fmt.Sprintf("bytes=%d-%d", pos, last)), func(object *s3.GetObjectOutput) error {
		gotFirst, gotLast, ok := rangeOf(object)
		if !ok || gotFirst != pos {
			return final{fmt.Errorf("the server did not answer with the range from byte %d", pos)}
		}
		if gotLast < last {
			return final{io.ErrUnexpectedEOF}
		}
		for i := range parts {
			if err := fill(i, object.Body); err != nil {
				return err
			}
		}
		return nil
	})
}

// rangeOf returns which bytes of the object a response holds.
func rangeOf(object *s3.GetObjectOutput) (first, last int64, ok bool) {
	if object.ContentRange == nil {
		return 0, aws.ToInt64(object.ContentLength) - 1, object.ContentLength != nil
	}
	_, err := fmt.Sscanf(*object.ContentRange, "bytes %d-%d/", &first, &last)
	return first, last, err == nil
}

// download has the reading of the body inside the attempt, so that a cut connection is retried.
func (s *Store) download(ctx context.Context, key string, byteRange *string, read func(*s3.GetObjectOutput) error) error {
	return s.retry(ctx, "reading", key, func(int) error {
		object, err := s.client.GetObject(ctx, &s3.GetObjectInput{Bucket: &s.bucket, Key: s.fullKey(key), Range: byteRange})
		switch {
		case codeOf(err) == codeNoSuchKey:
			return final{objstore.ErrNotFound}
		case statusOf(err) == http.StatusRequestedRangeNotSatisfiable:
			return final{io.ErrUnexpectedEOF}
		case err != nil:
			return err
		}
		defer object.Body.Close()
		return read(object)
	})
}

// Delete implements objstore.Store.
func (s *Store) Delete(ctx context.Context, key string) error {
	return s.retry(ctx, "deleting", key, func(int) error {
		_, err := s.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &s.bucket, Key: s.fullKey(key)})
		if codeOf(err) == codeNoSuchKey {
			return nil
		}
		return err
	})
}

// List implements objstore.Store. It keeps to what Express allows: a prefix
// that ends in a slash, the slash as delimiter, and no reliance on order.
func (s *Store) List(ctx context.Context, dir string) (keys []string, err error) {
	request := &s3.ListObjectsV2Input{Bucket: &s.bucket, Prefix: s.fullKey(dir), Delimiter: aws.String("/")}
	for more := true; more; {
		err := s.retry(ctx, "listing", dir, func(int) error {
			page, err := s.client.ListObjectsV2(ctx, request)
			if err != nil {
				return err
			}
			next := aws.ToString(page.NextContinuationToken)
			if more = aws.ToBool(page.IsTruncated); more && (next == "" || next == aws.ToString(request.ContinuationToken)) {
				return final{errors.New("the server cut the listing short, and gave no way to go on")}
			}
			request.ContinuationToken = &next
			for _, object := range page.Contents {
				// A console's "create folder" makes an object named as the directory.
				if key := strings.TrimPrefix(aws.ToString(object.Key), s.prefix); key != dir {
					keys = append(keys, key)
				}
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return keys, nil
}
