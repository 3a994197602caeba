//go:build realtools

package browser

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/picokafka/picokafka/compat/launch"
)

const (
	markup       = `<img src=x onerror=alert(1)><b>"&amp;`
	markupStream = "/app/" + markup
	markupRecord = `</td><script>alert(2)</script>` + markup

	orderFields = `{"name":"id","type":"long"},{"name":"item","type":"string"}`
	noteField   = `,{"name":"note","type":["null","string"],"default":null}`
)

// site is a cluster of three that asks for tokens, with something to show on every page.
type site struct {
	*launch.PicoCluster
	t    *testing.T
	root string
}

func startSite(t *testing.T) site {
	binary, err := launch.BuildPico(t.Context(), t.TempDir(), hasRaceDetector())
	check(t, err)
	s := site{t: t, root: launch.NewRootToken()}
	s.PicoCluster, err = launch.StartCluster(deadline(t), launch.ClusterConfig{
		Binary: binary, Dir: t.TempDir(), WALInPostgres: true, RootToken: s.root,
		Flags: []string{"--routing=local", "--wal-upload-interval-ms=2000"},
		Env:   []string{"GORACE=halt_on_error=1 atexit_sleep_ms=0"},
	}, 3)
	check(t, err)
	t.Cleanup(func() {
		if s.Close(); t.Failed() {
			t.Log(s.Logs())
		}
	})
	s.furnish()
	s.keepBusy()
	return s
}

// call wants success, and returns the reply.
func (s site) call(addr, line, contentType, body string) string {
	s.t.Helper()
	method, target, _ := strings.Cut(line, " ")
	req, err := http.NewRequestWithContext(deadline(s.t), method, "http://"+addr+target, strings.NewReader(body))
	check(s.t, err)
	req.Header.Set("Authorization", "Bearer "+s.root)
	req.Header.Set("Content-Type", contentType)
	resp, err := http.DefaultClient.Do(req)
	check(s.t, err)
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode >= 300 {
		s.t.Fatalf("%s: %s %s, %v", line, resp.Status, reply, err)
	}
	return string(reply)
}

// admin goes through node 3, and the console through node 1.
func (s site) admin(line, body string) string {
	s.t.Helper()
	return s.call(s.Node(3).AdminAddr, line, "application/json", body)
}

func (s site) append(topic string, bodies ...string) {
	s.t.Helper()
	var records []string
	for i, body := range bodies {
		text, err := json.Marshal(body)
		check(s.t, err)
		records = append(records, fmt.Sprintf(`{"key":"k%d","body":%s}`, i%3, text))
	}
	s.admin("POST /admin/topics/"+url.PathEscape(topic)+"/partitions/0/records", `{"records":[`+strings.Join(records, ",")+`]}`)
}

func (s site) owner(topic string) int32 {
	s.t.Helper()
	var partition struct{ OwnerNodeID int32 }
	check(s.t, json.Unmarshal([]byte(s.admin("GET /admin/topics/"+topic+"/partitions/0", "")), &partition))
	return partition.OwnerNodeID
}

func (s site) move(topic string, to int32) {
	s.t.Helper()
	s.admin("POST /admin/transfers", fmt.Sprintf(`{"topic":%q,"partition":0,"toNode":%d}`, topic, to))
	eventually(s.t, func() string {
		if s.owner(topic) != to {
			return topic + " has not moved"
		}
		return ""
	})
}

func numbered(format string, count int) (texts []string) {
	for i := range count {
		texts = append(texts, fmt.Sprintf(format, i))
	}
	return texts
}

func (s site) furnish() {
	streams := s.Node(2).HTTPAddr
	for _, fields := range []string{orderFields, orderFields + noteField} {
		s.call(streams, "PUT /_schemas/orders-value", "application/avro", `{"type":"record","name":"Order","fields":[`+fields+`]}`)
	}
	s.call(streams, "PUT /_schemas/app.events-value", "application/schema+json", `{"type":"object","title":"<b>event</b>"}`)
	s.admin("POST /admin/topics", `{"name":"orders","partitions":3,"configs":{"pico.schema":"orders-value","pico.schema.validate":true}}`)
	s.admin("POST /admin/topics", `{"name":"clicks","partitions":6}`)
	s.append("orders", append(numbered(`{"id":%d,"item":"tea"}`, 59), `{"id":9007199254740993,"item":"saffron"}`)...)

	for _, path := range append(numbered("/sensors/%02d", 55), "/app/log", "/app/"+url.PathEscape(markup)) {
		s.call(streams, "PUT "+path, "text/plain", "")
	}
	s.append(markupStream, markupRecord, strings.Repeat("long ", 20_000)+"end")
	s.admin("POST /admin/topics/"+url.PathEscape(markupStream)+"/partitions/0/records", `{"records":[{"body_b64":"/wA8Yj4=","headers":{"<b>h":"<b>v"}},{"body":null}]}`)
	for _, group := range []string{"billing", markup} {
		s.admin("POST /admin/groups/"+url.PathEscape(group)+"/offsets/reset", `{"topic":"orders","to":10}`)
	}
}

// keepBusy produces to clicks, and consumes it in a group, until the test ends.
func (s site) keepBusy() {
	client, err := kgo.NewClient(kgo.SeedBrokers(s.KafkaAddrs()...), kgo.SASL(plain.Auth{User: launch.RootID, Pass: s.root}.AsMechanism()),
		kgo.ClientID("dashboard"), kgo.ConsumerGroup("analytics"), kgo.ConsumeTopics("clicks"), kgo.AutoCommitInterval(time.Second))
	check(s.t, err)
	ctx, stop := context.WithCancel(s.t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for ticks, i := time.Tick(100*time.Millisecond), 0; ctx.Err() == nil; i++ {
			<-ticks
			client.Produce(ctx, &kgo.Record{Topic: "clicks", Key: fmt.Append(nil, i), Value: fmt.Appendf(nil, `{"page":"/items/%d"}`, i)}, nil)
		}
	})
	running.Go(func() {
		for ctx.Err() == nil {
			client.PollFetches(ctx)
		}
	})
	s.t.Cleanup(func() {
		stop()
		running.Wait()
		client.Close()
	})
}
