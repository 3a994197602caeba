package main

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/picokafka/picokafka/compat/launch"
)

func TestItSaysWhatToInstall(t *testing.T) {
	for _, tc := range []struct{ postgres, minio error }{
		{nil, nil}, {exec.ErrNotFound, nil}, {nil, launch.ErrNoMinIO}, {exec.ErrNotFound, launch.ErrNoMinIO},
	} {
		var advice string
		err := checkInstalled(func() (string, error) { return "", tc.postgres }, func() (string, error) { return "", tc.minio })
		if err != nil {
			advice = err.Error()
		}
		if strings.Contains(advice, ".ci/install-postgres") != (tc.postgres != nil) || strings.Contains(advice, ".ci/install-minio") != (tc.minio != nil) {
			t.Errorf("with %v and %v: got %q", tc.postgres, tc.minio, advice)
		}
	}
}
