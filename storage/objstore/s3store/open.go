package s3store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/logging"

	"github.com/picokafka/picokafka/storage/objstore"
)

// Config says where a bucket is. Credentials come from the SDK's standard chain.
type Config struct {
	Bucket string
	// Prefix is a directory in the bucket that holds all keys.
	Prefix string
	// Region is by default that of the environment or profile, and else, with an Endpoint, us-east-1.
	Region string
	// Endpoint is an http:// or https:// URL to use in place of AWS's.
	Endpoint string
	// PathStyle puts the bucket in the path, not in the host name.
	PathStyle bool
	// Express turns on session authentication, as a name that ends in --x-s3 does by itself.
	Express bool
	// SkipProbe is for a caller that only reads, and may have no right to write.
	SkipProbe bool
	// Observe, if set, is told of each request. It must not block.
	Observe func(Request)
}

// limits are a Store's bounds on time and size.
type limits struct {
	open       time.Duration // For all of Open.
	cleanUp    time.Duration // For undoing a step after its caller has given up.
	stall      time.Duration // For a request in which no byte moves.
	request    time.Duration // For a request, however it trickles.
	firstRetry time.Duration // The longest wait before the second attempt. It doubles.
	partBytes  int64
}

var defaultLimits = limits{
	open:       10 * time.Second,
	cleanUp:    2 * time.Second,
	stall:      10 * time.Second,
	request:    10 * time.Minute,
	firstRetry: 100 * time.Millisecond,
	partBytes:  8 << 20,
}

const (
	credentialTimeout = 30 * time.Second
	fallbackRegion    = "us-east-1"
	probeDir          = "probe/"
)

var bucketName = regexp.MustCompile(`^[A-Za-z0-9._-]{1,255}$`)

// Open connects to a bucket, and proves that it can be read, written and
// deleted from, and that it honours conditional writes.
func Open(ctx context.Context, cfg Config) (*Store, error) { return open(ctx, cfg, defaultLimits) }

func open(ctx context.Context, cfg Config, limits limits) (*Store, error) {
	if !bucketName.MatchString(cfg.Bucket) {
		// It is not quoted: it may be key:secret@bucket.
		return nil, errors.New("an S3 bucket's name is 1 to 255 letters, digits, dots, dashes and underscores")
	}
	ctx, cancel := context.WithTimeoutCause(ctx, limits.open, fmt.Errorf("no answer within %v", limits.open))
	defer cancel()
	s, err := connect(ctx, cfg, limits)
	if err != nil {
		return nil, fmt.Errorf("bucket %s: %w", cfg.Bucket, err)
	}
	if cfg.SkipProbe {
		return s, nil
	}
	if err := s.probe(ctx); err != nil {
		s.Close()
		return nil, fmt.Errorf("bucket %s: %w", cfg.Bucket, err)
	}
	return s, nil
}

func connect(ctx context.Context, cfg Config, limits limits) (*Store, error) {
	shared, err := config.LoadDefaultConfig(ctx, config.WithRegion(cfg.Region), config.WithLogger(logging.Nop{}),
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTimeout(credentialTimeout)))
	if err != nil {
		return nil, fmt.Errorf("loading the AWS configuration: %s", oneLine(err.Error()))
	}
	base, ok := shared.HTTPClient.(*awshttp.BuildableClient) // It now has the roots of AWS_CA_BUNDLE.
	if !ok {
		return nil, fmt.Errorf("the AWS SDK made an HTTP client of type %T", shared.HTTPClient)
	}
	s := &Store{bucket: cfg.Bucket, transport: widen(base.GetTransport()), limits: limits}
	if prefix := strings.Trim(cfg.Prefix, "/"); prefix != "" {
		s.prefix = prefix + "/"
	}
	s.client = s3.NewFromConfig(shared, func(o *s3.Options) {
		if o.HTTPClient = (watchdog{s.transport, &s.limits}); cfg.Observe != nil {
			o.HTTPClient = observed{o.HTTPClient, cfg.Observe}
		}
		o.Retryer, o.RetryMaxAttempts = aws.NopRetryer{}, 0
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired // What is stored has its own.
		err = cfg.address(o)
	})
	if err != nil {
		return nil, err
	}
	if _, err := shared.Credentials.Retrieve(ctx); err != nil && ctx.Err() != nil {
		return nil, fmt.Errorf("looking for AWS credentials: %w", whyEnded(ctx))
	} else if err != nil {
		return nil, fmt.Errorf("no AWS credentials: %s", oneLine(err.Error()))
	}
	return s, nil
}

// address decides where requests go. The options hold what the environment says.
func (cfg Config) address(o *s3.Options) error {
	o.UsePathStyle = cfg.PathStyle
	if cfg.Endpoint != "" {
		o.BaseEndpoint = &cfg.Endpoint
	}
	if o.BaseEndpoint == nil {
		return cfg.checkForAWS(o.Region)
	}
	endpoint, err := parseEndpoint(*o.BaseEndpoint)
	if err != nil {
		return err
	}
	if o.Region == "" {
		o.Region = fallbackRegion
	}
	if cfg.Express || hasExpressName(cfg.Bucket) {
		o.EndpointResolverV2 = expressAt(endpoint, cfg)
	}
	return nil
}

func (cfg Config) checkForAWS(region string) error {
	switch {
	case region == "":
		return errors.New("no region: give the region parameter or set AWS_REGION")
	case cfg.Express && !hasExpressName(cfg.Bucket):
		return errors.New("S3 Express needs a bucket named BASE--ZONE--x-s3, or an endpoint")
	case cfg.PathStyle && hasExpressName(cfg.Bucket):
		return errors.New("S3 Express on AWS does not take path-style requests")
	}
	return nil
}

// parseEndpoint never quotes the endpoint, which may hold a password.
func parseEndpoint(text string) (*url.URL, error) {
	if strings.Contains(text, "@") {
		return nil, errors.New("the endpoint must not hold a user or password: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	endpoint, err := url.Parse(text)
	if err != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https" || endpoint.Hostname() == "" || strings.ContainsAny(text, "?#") {
		return nil, errors.New("the endpoint must be an http:// or https:// URL with no query")
	}
	return endpoint, nil
}

// probe tries each answer that fencing relies on.
func (s *Store) probe(ctx context.Context) (err error) {
	key := probeDir + rand.Text()
	// S3 tells only those who may list a bucket that a key is missing.
	if _, err := s.Get(ctx, key, 0); err == nil {
		return errors.New("the server has an object that was never written: is the endpoint an S3 server?")
	} else if !errors.Is(err, objstore.ErrNotFound) {
		return err
	}
	defer func() {
		ctx, cancel := s.cleanUpContext(ctx)
		defer cancel()
		if deleteErr := s.Delete(ctx, key); err == nil {
			err = deleteErr
		}
	}()
	if err := s.PutIfAbsent(ctx, key, []byte("first")); err != nil && !errors.Is(err, objstore.ErrExists) {
		return err
	}
	switch err := s.PutIfAbsent(ctx, key, []byte("second")); {
	case err == nil:
		return errors.New("the server ignores If-None-Match, so it could not keep a fenced node from writing")
	case errors.Is(err, objstore.ErrExists):
		return nil
	default:
		return err
	}
}

// cleanUpContext outlives ctx by a little.
func (s *Store) cleanUpContext(ctx context.Context) (context.Context, context.CancelFunc) {
	outliving, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(s.limits.cleanUp, cancel) })
	return outliving, func() {
		stop()
		cancel()
	}
}
