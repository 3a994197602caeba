//go:build realtools

package clients

import (
	"bufio"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/picokafka/picokafka/compat/launch"
)

// onEachRegistry runs test for each format on each cluster, with a topic of one partition.
func onEachRegistry(t *testing.T, test func(t *testing.T, format string, p *topic)) {
	if *runningKafka != "" {
		t.Skip("needs picokafka")
	}
	onEachCluster(t, func(t *testing.T, c *cluster) {
		var all subtests
		for _, format := range []string{"AVRO", "JSON", "PROTOBUF"} {
			all.start(t, format, func(t *testing.T) {
				p := c.nameTopic(t)
				_, err := p.admin.CreateTopic(deadline(t), 1, -1, nil, p.name)
				check(t, err)
				test(t, format, p)
			})
		}
		all.Wait()
	})
}

// subject is the one that serializers choose for the topic's values.
func (p *topic) subject() string { return p.name + "-value" }

// registries returns the URLs of the registry on the first node and on the last.
func (c *cluster) registries() (first, last string) {
	return c.urls[0] + "/_registry", c.urls[len(c.urls)-1] + "/_registry"
}

func (p *topic) validateAgainstSubject(t *testing.T) {
	t.Helper()
	altered, err := p.admin.AlterTopicConfigs(deadline(t), []kadm.AlterConfig{
		{Name: "pico.schema", Value: new(p.subject())}, {Name: "pico.schema.validate", Value: new("true")},
	}, p.name)
	check(t, err)
	check(t, altered[0].Err)
}

// overHTTP makes a request of the topic's stream that must succeed.
func (p *topic) overHTTP(t *testing.T, method, query, body string) *bufio.Scanner {
	t.Helper()
	req, err := http.NewRequestWithContext(deadline(t), method, p.cluster.urls[0]+"/"+p.name+query, strings.NewReader(body))
	check(t, err)
	req.Header.Set("Content-Type", "application/json")
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	check(t, err)
	t.Cleanup(func() { resp.Body.Close() })
	lines := bufio.NewScanner(resp.Body)
	if resp.StatusCode != http.StatusOK {
		lines.Scan()
		t.Fatalf("%s: status %d: %s", method, resp.StatusCode, lines.Text())
	}
	return lines
}

// decodedOverSSE returns the bodies of the first n records, a line each.
func (p *topic) decodedOverSSE(t *testing.T, n int) (bodies string) {
	t.Helper()
	for lines := p.overHTTP(t, http.MethodGet, "?live=sse&seq=0&decode=json", ""); n > 0 && lines.Scan(); {
		var records []struct{ Body string }
		if data, ok := strings.CutPrefix(lines.Text(), "data:"); ok && json.Unmarshal([]byte(data), &records) == nil {
			for _, record := range records {
				bodies, n = bodies+record.Body+"\n", n-1
			}
		}
	}
	return bodies
}

func TestConfluentsSerializersShareATopicWithABrowser(t *testing.T) {
	t.Parallel()
	const (
		first  = `{"id":9007199254740993,"price":{"cents":1}}` + "\n"
		second = `{"id":2,"price":{"cents":2},"note":"é"}` + "\n"
		posted = `{"id":-9007199254740993,"price":{"cents":3},"note":"from a page"}` + "\n"
	)
	driver, err := python("confluent_schemas.py")()
	need(t, err)
	onEachRegistry(t, func(t *testing.T, format string, p *topic) {
		one, another := p.cluster.registries()
		producer, consumer := driver.with(p.cluster.seeds[0], one, format, p.name, "produce"), driver.with(p.cluster.seeds[0], another, format, p.name, "consume")
		run(t, producer.command("1"), first)
		p.validateAgainstSubject(t)
		run(t, producer.command("2"), second)

		breaking := producer.command("3")
		breaking.Stdin = strings.NewReader(`{"id":"x","price":{"cents":1}}`)
		if _, err := launch.Run(deadline(t), breaking); err == nil || !strings.Contains(err.Error(), "HTTP status code 409") {
			t.Fatalf("a version that changes the id's type: got %v, want it refused", err)
		}

		want := first + second
		if format != "JSON" { // JSON is stored as it is posted, with no framing for a deserializer.
			p.overHTTP(t, http.MethodPost, "", posted)
			want += posted
		}
		if format == "PROTOBUF" { // Its JSON has 64-bit integers as strings.
			want = strings.NewReplacer(`"id":`, `"id":"`, `,"price"`, `","price"`).Replace(want)
		}
		count := strings.Count(want, "\n")
		expectSameLines(t, "deserialized", strings.ReplaceAll(run(t, consumer.command(strconv.Itoa(count)), ""), `\u00e9`, "é"), want)
		expectSameLines(t, "over SSE", p.decodedOverSSE(t, count), want)
	})
}
