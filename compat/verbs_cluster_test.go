//go:build realtools

package compat

import (
	"testing"

	"github.com/picokafka/picokafka/compat/launch"
)

func TestAppendAndTailFollowAStreamToEachNewOwner(t *testing.T) {
	t.Parallel()
	if _, err := launch.FindPostgres(); err != nil {
		needTools(t, "postgres")
	}
	cluster, err := launch.StartCluster(deadline(t), launch.ClusterConfig{
		Binary: newNode(t).Binary, Dir: t.TempDir(), WALInPostgres: true, Flags: clusterFlags,
	}, 2)
	check(t, err)
	t.Cleanup(cluster.Close)
	first, second := &node{Pico: cluster.Node(1)}, &node{Pico: cluster.Node(2)}
	p := newPerson(t, first)
	p.run(t, "", "create", "/s")
	moveTo := func(id string) {
		eventually(t, "the stream is on node "+id, func() bool {
			_, err := p.try(t, "", "admin", "--admin-endpoint=http://"+first.AdminAddr, "transfer", "/s", "--wait", "--to-node="+id)
			return err == nil
		})
	}
	moveTo("2")
	p.endpoint += "," + second.url("")
	w := p.startPipeline(t, "/s")

	w.feed(t)     // Node 1 redirects.
	second.Kill() // The owner is not the endpoint.
	w.feed(t)
	check(t, second.Start(deadline(t)))
	moveTo("2")
	w.feed(t)
	moveTo("1")
	w.feed(t)
	first.Kill() // It is both.
	w.feed(t)
	w.finish(t, p, "/s")
}

func TestAVerbsTokenReachesTheOwnerOverTLS(t *testing.T) {
	t.Parallel()
	if _, err := launch.FindPostgres(); err != nil {
		needTools(t, "postgres")
	}
	certificate, err := launch.NewCertificate(t.TempDir())
	check(t, err)
	cluster, err := launch.StartCluster(deadline(t), launch.ClusterConfig{
		Binary: newNode(t).Binary, Dir: t.TempDir(), WALInPostgres: true, Flags: clusterFlags, Certificate: certificate, RootToken: launch.NewRootToken(),
	}, 2)
	check(t, err)
	t.Cleanup(cluster.Close)
	o := newOperator(t, &node{Pico: cluster.Node(1)})
	tenant := o.issue(t, "tenant --stream-prefix=/t1/ --auto-prefix --op=create,append,read --audience=pico")
	o.run(t, "", tenant, "create", "/s")
	eventually(t, "the stream is on node 2", func() bool {
		_, err := o.try(t, "", "admin", "transfer", "/t1/s", "--wait", "--to-node=2")
		return err == nil
	})
	o.run(t, "a\nb\n", tenant, "append", "/s")
	expectEqual(t, "read", o.run(t, "", tenant, "read", "/s", "--http2"), "0\ta\n1\tb\n")
}
