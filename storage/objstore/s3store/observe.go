package s3store

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/middleware"
)

// Request is one attempt of one call, which is what a provider bills.
type Request struct {
	Operation string // As S3 names it, such as PutObject.
	// Failed is false for a missing key, a taken key, and a request that its caller gave up.
	Failed         bool
	Sent, Received int64 // Bytes of the bodies. One that got no answer counts as not sent.
	Took           time.Duration
}

// observed is an HTTP client that reports each request once its response has been read.
type observed struct {
	s3.HTTPClient
	observe func(Request)
}

func (o observed) Do(req *http.Request) (*http.Response, error) {
	ctx, began := req.Context(), time.Now()
	seen := Request{Operation: cmp.Or(middleware.GetOperationName(ctx), "other")}
	report := func(received int64, err error) {
		seen.Received, seen.Took = received, time.Since(began)
		seen.Failed = seen.Failed || err != nil && !gaveUp(req)
		o.observe(seen)
	}
	resp, err := o.HTTPClient.Do(req)
	if err != nil {
		report(0, err)
		return nil, err
	}
	seen.Sent = max(req.ContentLength, 0)
	seen.Failed = resp.StatusCode >= http.StatusMultipleChoices && !isExpected(req.Method, resp.StatusCode)
	resp.Body = &countedBody{ReadCloser: resp.Body, report: report}
	return resp, nil
}

func gaveUp(req *http.Request) bool { return errors.Is(req.Context().Err(), context.Canceled) }

func isExpected(method string, status int) bool {
	if method == http.MethodPut {
		return status == http.StatusPreconditionFailed
	}
	return status == http.StatusNotFound
}

type countedBody struct {
	io.ReadCloser
	report func(bytes int64, err error) // Nil once it has been called.
	bytes  int64
	err    error
}

func (b *countedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if b.bytes += int64(n); !errors.Is(err, io.EOF) {
		b.err = cmp.Or(b.err, err)
	}
	return n, err
}

func (b *countedBody) Close() error {
	if report := b.report; report != nil {
		b.report = nil
		report(b.bytes, b.err)
	}
	return b.ReadCloser.Close()
}
