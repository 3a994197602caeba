package main

import (
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"strings"
)

const (
	eventSubject = "event"
	// eventSamples is odd, so that batches differ.
	eventSamples = 257
	// eventBodyBytes brings a record to about 1 KiB.
	eventBodyBytes = 940
)

// eventFormat describes the same ten fields in one format.
type eventFormat struct {
	name, contentType, schema string
	hasGoal                   bool
}

var eventFormats = []eventFormat{
	{"Avro", "application/avro", `{"type":"record","name":"Event","fields":[
		{"name":"id","type":"long"},{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},
		{"name":"user","type":"string"},{"name":"kind","type":{"type":"enum","name":"Kind","symbols":["VIEW","BUY"]}},
		{"name":"amount","type":"double"},{"name":"count","type":"int"},{"name":"paid","type":"boolean"},
		{"name":"note","type":["null","string"]},{"name":"tags","type":{"type":"array","items":"string"}},{"name":"body","type":"string"}]}`, true},
	{"Protobuf", "application/x-protobuf", `syntax = "proto3";
		message Event {
			enum Kind { VIEW = 0; BUY = 1; }
			int64 id = 1; int64 at = 2; string user = 3; Kind kind = 4; double amount = 5;
			int32 count = 6; bool paid = 7; optional string note = 8; repeated string tags = 9; string body = 10;
		}`, false},
	{"JSON Schema", "application/schema+json", `{"type":"object","required":["id","at","user"],"additionalProperties":false,"properties":{
		"id":{"type":"integer"},"at":{"type":"integer"},"user":{"type":"string"},"kind":{"enum":["VIEW","BUY"]},
		"amount":{"type":"number"},"count":{"type":"integer"},"paid":{"type":"boolean"},"note":{"type":["null","string"]},
		"tags":{"type":"array","items":{"type":"string"}},"body":{"type":"string"}}}`, false},
}

func eventJSON(n int) string {
	body := hex.EncodeToString(noise()[n*eventBodyBytes:][:eventBodyBytes/2])
	return fmt.Sprintf(`{"id":%d,"at":%d,"user":"user-%06d","kind":"BUY","amount":%d.99,"count":%d,"paid":true,`+
		`"note":"leave it at the door","tags":["web","eu","spring"],"body":%q}`, 1<<53+int64(n), 1767225600000+int64(n), n, n, n%7, body)
}

// encodeSamples registers the schema, and has the node encode the events.
func (f eventFormat) encodeSamples(ctx context.Context, node string) (samples [][]byte, err error) {
	if _, err := exchange(ctx, http.MethodPut, node+"/_schemas/"+eventSubject, http.Header{"Content-Type": {f.contentType}}, f.schema); err != nil {
		return nil, err
	}
	if _, err := exchange(ctx, http.MethodPut, node+"/samples", http.Header{"Pico-Schema": {eventSubject}}, ""); err != nil {
		return nil, err
	}
	for n := range eventSamples {
		if err := sendJSON(ctx, http.MethodPost, node+"/samples", eventJSON(n)); err != nil {
			return nil, err
		}
		sample, err := exchange(ctx, http.MethodGet, fmt.Sprintf("%s/samples?format=raw&seq=%d", node, n), http.Header{}, "")
		if err != nil {
			return nil, err
		}
		samples = append(samples, sample)
	}
	return samples, nil
}

// exchange returns the body of a successful reply.
func exchange(ctx context.Context, method, url string, header http.Header, body string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header = header
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	if resp.StatusCode >= http.StatusMultipleChoices {
		return nil, fmt.Errorf("%s %s: %s: %s", method, url, resp.Status, reply)
	}
	return reply, err
}
