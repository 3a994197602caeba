package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"golang.org/x/sync/errgroup"

	"github.com/picokafka/picokafka/compat/launch"
)

const bareObjectBytes = 8 * mib

// bareS3 measures the server with no broker. It hashes nothing and never retries,
// so that the reference is as fast as a client can make it.
type bareS3 struct {
	client    *s3.Client
	transport *http.Transport
	bucket    string
}

func (r *rig) newBareS3(endpoint, bucket string) *bareS3 {
	transport := &http.Transport{MaxIdleConnsPerHost: 256, DisableCompression: true}
	return &bareS3{transport: transport, bucket: bucket, client: s3.New(s3.Options{
		BaseEndpoint: &endpoint, UsePathStyle: true, Region: launch.MinIORegion,
		Credentials: credentials.NewStaticCredentialsProvider(r.minio.AccessKey, r.minio.SecretKey, ""),
		HTTPClient:  &http.Client{Transport: transport}, Retryer: aws.NopRetryer{}, ContinueHeaderThresholdBytes: -1,
		RequestChecksumCalculation: aws.RequestChecksumCalculationWhenRequired,
		ResponseChecksumValidation: aws.ResponseChecksumValidationWhenRequired,
	})}
}

// withBareS3 runs work against a new bucket, through a proxy like a node's.
func (r *rig) withBareS3(ctx context.Context, work func(*bareS3) error) error {
	b, err := r.newBucket(ctx)
	if err != nil {
		return err
	}
	defer b.proxy.Close()
	bare := r.newBareS3(b.proxy.Endpoint(), b.name)
	defer bare.close()
	return work(bare)
}

func (b *bareS3) close() { b.transport.CloseIdleConnections() }

func (b *bareS3) put(ctx context.Context, key string, data []byte) error {
	_, err := b.client.PutObject(ctx, &s3.PutObjectInput{Bucket: &b.bucket, Key: &key, Body: bytes.NewReader(data)},
		s3.WithAPIOptions(v4.SwapComputePayloadSHA256ForUnsignedPayloadMiddleware))
	return err
}

func (b *bareS3) readAt(ctx context.Context, key string, into []byte, pos int) error {
	byteRange := fmt.Sprintf("bytes=%d-%d", pos, pos+len(into)-1)
	object, err := b.client.GetObject(ctx, &s3.GetObjectInput{Bucket: &b.bucket, Key: &key, Range: &byteRange})
	if err != nil {
		return err
	}
	defer object.Body.Close()
	_, err = io.ReadFull(object.Body, into)
	return err
}

// contents counts everything in the bucket.
func (b *bareS3) contents(ctx context.Context) (objects, size int64, err error) {
	for pages := s3.NewListObjectsV2Paginator(b.client, &s3.ListObjectsV2Input{Bucket: &b.bucket}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return 0, 0, err
		}
		for _, object := range page.Contents {
			objects, size = objects+1, size+aws.ToInt64(object.Size)
		}
	}
	return objects, size, nil
}

// transfer is a way to move many bytes.
type transfer struct{ parallel, requestBytes int }

func (t transfer) String() string {
	return fmt.Sprintf("%d x %s", t.parallel, byteSize(t.requestBytes))
}

var (
	putTransfers = []transfer{{16, bareObjectBytes}, {40, bareObjectBytes}}
	getTransfers = []transfer{{128, mib}, {32, bareObjectBytes}}
)

// rateTest measures MiB/s.
type rateTest func(context.Context) (float64, error)

// rates writes about size bytes in each of a few ways, and reads them all in each of a few.
// It returns the best MiB/s of writing, and the best way to read.
func (b *bareS3) rates(ctx context.Context, size int64, s *sheet) (put float64, get rateTest, err error) {
	size = max(size/bareObjectBytes, 1) * bareObjectBytes
	for round, t := range putTransfers {
		rate, err := t.rate(ctx, size, func(ctx context.Context, pos int64, _ []byte) error {
			return b.put(ctx, bareKey(int64(round)*size+pos), noise()[:bareObjectBytes])
		})
		if err != nil {
			return 0, nil, err
		}
		s.add(fmt.Sprintf("bare PUTs, %s", t), rate, mibPerSecond)
		put = max(put, rate)
	}
	var best float64
	for _, t := range getTransfers {
		test := func(ctx context.Context) (float64, error) {
			return t.rate(ctx, size*int64(len(putTransfers)), func(ctx context.Context, pos int64, scratch []byte) error {
				return b.readAt(ctx, bareKey(pos), scratch, int(pos%bareObjectBytes))
			})
		}
		rate, err := test(ctx)
		if err != nil {
			return 0, nil, err
		}
		s.add(fmt.Sprintf("bare ranged GETs, %s", t), rate, mibPerSecond)
		if rate > best {
			best, get = rate, test
		}
	}
	return put, get, nil
}

func bareKey(pos int64) string { return fmt.Sprint(pos / bareObjectBytes) }

func (t transfer) rate(ctx context.Context, size int64, request func(ctx context.Context, pos int64, scratch []byte) error) (float64, error) {
	step := int64(t.requestBytes)
	scratch := bytes.Repeat([]byte{1}, t.parallel*t.requestBytes) // Its page faults come before the timing.
	syscall.Sync()
	var taken atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	began := time.Now()
	for own := range slices.Chunk(scratch, t.requestBytes) {
		group.Go(func() (err error) {
			for end := taken.Add(step); err == nil && end <= size; end = taken.Add(step) {
				err = request(ctx, end-step, own)
			}
			return err
		})
	}
	err := group.Wait()
	return float64(size) / mib / time.Since(began).Seconds(), err
}
