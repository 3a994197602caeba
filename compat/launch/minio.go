package launch

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
)

// MinIORegion is the region that a MinIO signs for.
const MinIORegion = "us-east-1"

// ErrNoMinIO means that MinIO is not installed.
var ErrNoMinIO = errors.New("minio is neither in .tools/ nor on PATH: run .ci/install-minio")

// MinIO is one S3 server: a folder, a port and credentials, which outlast its processes.
type MinIO struct {
	*Process // The latest run, or nil before the first.

	Dir                  string
	Addr                 string
	AccessKey, SecretKey string

	binary string
}

// StartMinIO starts a new server in the empty folder dir.
func StartMinIO(ctx context.Context, dir string) (*MinIO, error) {
	binary, err := FindMinIO()
	if err != nil {
		return nil, err
	}
	addrs, err := FreeAddrs(1)
	if err != nil {
		return nil, err
	}
	m := &MinIO{Dir: dir, Addr: addrs[0], AccessKey: "picokafka", SecretKey: rand.Text(), binary: binary}
	if err := m.Start(ctx); err != nil {
		return nil, err
	}
	return m, nil
}

// FindMinIO returns the path of the server's program: the one in .tools/, or else the one on the PATH.
func FindMinIO() (string, error) {
	root, err := ModuleRoot()
	if err != nil {
		return "", err
	}
	for _, candidate := range []string{filepath.Join(root, ".tools", "minio", "bin", "minio"), "minio"} {
		if binary, err := exec.LookPath(candidate); err == nil {
			return binary, nil
		}
	}
	return "", ErrNoMinIO
}

// Start starts the server again after Kill or Terminate, and returns once it serves S3.
func (m *MinIO) Start(ctx context.Context) error {
	cmd := exec.Command(m.binary, "server", "--quiet", "--address", m.Addr, "--certs-dir", "certs", "data")
	cmd.Dir = m.Dir
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "MINIO_") })
	cmd.Env = slices.Concat(inherited, []string{
		"MINIO_ROOT_USER=" + m.AccessKey, "MINIO_ROOT_PASSWORD=" + m.SecretKey,
		"MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_CALLHOME_ENABLE=off",
		"MINIO_CI_CD=on", // Or it sets gigabytes aside for buffers.
	})
	process, err := Start(cmd)
	if err != nil {
		return err
	}
	m.Process = process
	// Its health check passes before it takes a signed request.
	if err := process.await(ctx, func() bool { return m.call(ctx, http.MethodGet, "/") == nil }); err != nil {
		return fmt.Errorf("start MinIO: %w", err)
	}
	return nil
}

// Endpoint returns the server's URL.
func (m *MinIO) Endpoint() string { return "http://" + m.Addr }

// Env returns the variables that make an AWS SDK use the server's credentials, and look for no others.
func (m *MinIO) Env() []string {
	return []string{
		"AWS_ACCESS_KEY_ID=" + m.AccessKey, "AWS_SECRET_ACCESS_KEY=" + m.SecretKey, "AWS_SESSION_TOKEN=",
		"AWS_REGION=" + MinIORegion, "AWS_EC2_METADATA_DISABLED=true",
		"AWS_PROFILE=", "AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
	}
}

// CreateBucket makes a bucket that does not exist yet.
func (m *MinIO) CreateBucket(ctx context.Context, name string) error {
	return m.call(ctx, http.MethodPut, "/"+name)
}

// call makes a signed request that has no body.
func (m *MinIO) call(ctx context.Context, method, path string) error {
	const unsigned = "UNSIGNED-PAYLOAD"
	req, err := http.NewRequestWithContext(ctx, method, m.Endpoint()+path, http.NoBody)
	if err != nil {
		return err
	}
	req.Close = true
	req.Header.Set("X-Amz-Content-Sha256", unsigned)
	keys := aws.Credentials{AccessKeyID: m.AccessKey, SecretAccessKey: m.SecretKey}
	if err := v4.NewSigner().SignHTTP(ctx, keys, req, unsigned, "s3", MinIORegion, time.Now()); err != nil {
		return err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("MinIO answered %s %s with %s", method, path, resp.Status)
	}
	return nil
}
