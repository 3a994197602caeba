//go:build realtools

package compat

import (
	"fmt"
	"os/exec"
	"testing"

	"github.com/picokafka/picokafka/compat/launch"
)

func (n saslNode) kcat(t *testing.T, mechanism, password string, args ...string) *exec.Cmd {
	t.Helper()
	return kcat(t, n.KafkaAddr, append([]string{
		"-X", "security.protocol=SASL_SSL", "-X", "ssl.ca.location=" + n.Certificate.CAFile,
		"-X", "sasl.mechanism=" + mechanism, "-X", "sasl.username=" + saslUser, "-X", "sasl.password=" + password,
	}, args...)...)
}

func TestKcatLogsInOverTLSWithEachMechanism(t *testing.T) {
	t.Parallel()
	n := startSASLNode(t)
	for _, mechanism := range saslMechanisms {
		t.Run(mechanism, func(t *testing.T) {
			t.Parallel()
			name := "app." + mechanism
			input := describeEach(sampleRecords(name, "a", 500), keyValue)
			run(t, n.kcat(t, mechanism, n.token, "-P", "-t", name, "-K", "=", "-X", "enable.idempotence=true"), input...)
			read := run(t, n.kcat(t, mechanism, n.token, "-c", fmt.Sprint(len(input)), "-f", `%k=%s\n`, "-X", "auto.offset.reset=earliest", "-G", name, name))
			expectSameLines(t, lines(read), input)
			expectContains(t, "listing", run(t, n.kcat(t, mechanism, n.token, "-L", "-t", "theirs")), "Topic authorization failed")

			_, err := launch.Run(deadline(t), n.kcat(t, mechanism, launch.NewRootToken(), "-L", "-m", "1"))
			expectContains(t, "refusal", fmt.Sprint(err), "SASL authentication error: not authenticated")
		})
	}
}
