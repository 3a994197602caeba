package compat

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// httpHead is a request without its body. Each header is "Name: value".
func httpHead(line string, headers ...string) string {
	return strings.Join(append([]string{line + " HTTP/1.1", "Host: localhost"}, headers...), "\r\n") + "\r\n\r\n"
}

// askHTTP sends text as it is, and reads one response.
func (w *wire) askHTTP(t *testing.T, text string) reply {
	t.Helper()
	_, _ = io.WriteString(w, text) // The node may answer before it has read it all.
	return w.receiveHTTP(t)
}

func (w *wire) receiveHTTP(t *testing.T) reply {
	t.Helper()
	resp, err := http.ReadResponse(bufio.NewReader(w), nil)
	check(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	check(t, err)
	return reply{resp.StatusCode, resp.Header, string(body)}
}

func (r reply) expectRefusal(t *testing.T, status int, cause string) {
	t.Helper()
	expectContains(t, "the refusal", r.expect(t, status).body, cause)
}

func initTransactions(t *testing.T, addr, id string, timeout time.Duration) error {
	t.Helper()
	req := kmsg.NewPtrInitProducerIDRequest()
	req.Version, req.TransactionalID, req.TransactionTimeoutMillis = 4, &id, int32(timeout.Milliseconds())
	return kerr.ErrorForCode(dial(t, addr).roundTrip(t, req).(*kmsg.InitProducerIDResponse).ErrorCode)
}

func commitTo(t *testing.T, addr, group string, metadataBytes int) error {
	t.Helper()
	partition := kmsg.OffsetCommitRequestTopicPartition{Metadata: new(strings.Repeat("m", metadataBytes))}
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Version, req.Group = 8, group
	req.Topics = []kmsg.OffsetCommitRequestTopic{{Topic: bystander, Partitions: []kmsg.OffsetCommitRequestTopicPartition{partition}}}
	return kerr.ErrorForCode(dial(t, addr).roundTrip(t, req).(*kmsg.OffsetCommitResponse).Topics[0].Partitions[0].ErrorCode)
}

func createWith(t *testing.T, addr, topic string, partitions int32) error {
	t.Helper()
	req := kmsg.NewPtrCreateTopicsRequest()
	req.Version, req.Topics = 7, []kmsg.CreateTopicsRequestTopic{{Topic: topic, NumPartitions: partitions, ReplicationFactor: -1}}
	return kerr.ErrorForCode(dial(t, addr).roundTrip(t, req).(*kmsg.CreateTopicsResponse).Topics[0].ErrorCode)
}

// Where a size is declared, the rest is never sent: a refusal that waited for it would come as a timeout.
func TestKafkaInputPastALimitIsRefused(t *testing.T) {
	t.Parallel()
	n := startCapped(t, newNode(t))
	addr := n.KafkaAddr
	const items = 1<<18 + 1
	for cause, data := range map[string][]byte{
		"is not between 10 and 104857600":    append(int32Bytes(100<<20+1), requestHeader(kmsg.Produce, 7)...),
		"only Produce may have more than 33": append(int32Bytes(32<<20+1), requestHeader(kmsg.Metadata, 1)...),
		"262144":                             framed(requestHeader(kmsg.Metadata, 1), int32Bytes(items), make([]byte, 2*items)),
		"32767":                              encodeRequest(&kmsg.DeleteGroupsRequest{Version: 2, Groups: []string{strings.Repeat("g", 1<<15)}}, 1),
	} {
		dial(t, addr).expectClosed(t, data)
		n.awaitLog(t, cause, 1)
	}
	join := func(metadataBytes int) error {
		req := kmsg.NewPtrJoinGroupRequest()
		req.Version, req.Group, req.ProtocolType, req.SessionTimeoutMillis = 7, "g", "consumer", 10_000
		req.Protocols = []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: make([]byte, metadataBytes)}}
		return kerr.ErrorForCode(dial(t, addr).roundTrip(t, req).(*kmsg.JoinGroupResponse).ErrorCode)
	}
	for _, tc := range []struct {
		what           string
		at, past, want error
	}{
		{"a topic's name", createWith(t, addr, strings.Repeat("t", 249), 1), createWith(t, addr, strings.Repeat("t", 250), 1), kerr.InvalidTopicException},
		{"a topic's partitions", createWith(t, addr, "wide", 100_000), createWith(t, addr, "wider", 100_001), kerr.InvalidPartitions},
		{"a group's id", commitTo(t, addr, strings.Repeat("g", 1024), 0), commitTo(t, addr, strings.Repeat("g", 1025), 0), kerr.InvalidGroupID},
		{"an offset's metadata", commitTo(t, addr, "g", 4096), commitTo(t, addr, "g", 4097), kerr.OffsetMetadataTooLarge},
		{"a transactional id", initTransactions(t, addr, strings.Repeat("x", 1024), time.Minute), initTransactions(t, addr, strings.Repeat("x", 1025), time.Minute), kerr.InvalidRequest},
		{"a transaction's timeout", initTransactions(t, addr, "x", 15*time.Minute), initTransactions(t, addr, "x", 15*time.Minute+time.Millisecond), kerr.InvalidTransactionTimeout},
	} {
		expectError(t, tc.what+" at the limit", tc.at, nil)
		expectError(t, tc.what+" past the limit", tc.past, tc.want)
	}
	expectError(t, "a member's metadata at the limit", join(4<<20), kerr.MemberIDRequired)
	expectError(t, "a member's metadata past the limit", join(4<<20+1), kerr.MessageTooLarge)
	n.expectServing(t)
	n.expectSurvival(t, 256<<20)
}

func TestHTTPInputPastALimitIsRefused(t *testing.T) {
	t.Parallel()
	n := startCapped(t, newNode(t))
	call(t, http.MethodPut, n.url("/json"), "", "Content-Type: application/json").expect(t, http.StatusCreated)
	for _, tc := range []struct {
		addr, line string
		limit      int
	}{
		{n.HTTPAddr, "POST /json", 32 << 20},
		{n.HTTPAddr, "POST /_ds/json", 32 << 20},
		{n.HTTPAddr, "PATCH /_streams/json", 64 << 10},
		{n.HTTPAddr, "PUT /_schemas/s.json", 1 << 20},
		{n.HTTPAddr, "POST /_registry/subjects/s/versions", 4 << 20},
		{n.AdminAddr, "POST /admin/topics", 1 << 20},
	} {
		head := httpHead(tc.line, "Content-Type: application/json", fmt.Sprint("Content-Length: ", tc.limit+1))
		dial(t, tc.addr).askHTTP(t, head).expectRefusal(t, http.StatusRequestEntityTooLarge, fmt.Sprint("limit of ", tc.limit))
	}
	endless := httpHead("POST /json", "Transfer-Encoding: chunked") + "7fffffff\r\n" + strings.Repeat(" ", 32<<20+1)
	dial(t, n.HTTPAddr).askHTTP(t, endless).expectRefusal(t, http.StatusRequestEntityTooLarge, "--max-request-size")
	dial(t, n.HTTPAddr).askHTTP(t, httpHead("GET /json", "Cookie: "+strings.Repeat("x", 70<<10))).expect(t, http.StatusRequestHeaderFieldsTooLarge)

	nested := func(open string, depth int, shut string) string {
		return strings.Repeat(open, depth) + "{}" + strings.Repeat(shut, depth)
	}
	draft := func(schema string) string {
		body, err := json.Marshal(map[string]string{"schemaType": "JSON", "schema": schema})
		check(t, err)
		return string(body)
	}
	const asJSON, register = "Content-Type: application/json", "POST /_registry/subjects/s/versions"
	for _, tc := range []struct {
		line, header, body string
		status             int
		cause              string
	}{
		{"PUT /" + strings.Repeat("a", 1024), asJSON, "", 400, "1024"},
		{"PUT /wide", "Pico-Partitions: 100001", "", 400, "100000"},
		{"POST /json", asJSON, nested("[", 1<<20, "]"), 400, "JSON"},
		{"POST /json", jsonBatch, `{"records":[` + strings.Repeat(`{},`, 1<<16) + `{}]}`, 413, "65536"},
		{"POST /_ds/json", asJSON, "[" + strings.Repeat("0,", 1<<16) + "0]", 413, "65536"},
		{"POST /json", "Content-Type: application/vnd.picomq.batch", string(binary.BigEndian.AppendUint32([]byte{1}, 1<<31-1)), 400, "cut short"},
		{register, asJSON, draft(nested(`{"not":`, 301, "}")), 422, "300"},
		{register, asJSON, draft(`{"allOf":[` + strings.Repeat("{},", 10_000) + "{}]}"), 422, "10000"},
		{register, asJSON, `{"schema":"\"int\"","references":[` + strings.Repeat("{},", 1<<20) + "{}]}", 422, "500 references"},
	} {
		method, path, _ := strings.Cut(tc.line, " ")
		call(t, method, n.url(path), tc.body, tc.header).expectRefusal(t, tc.status, tc.cause)
	}
	expectEqual(t, "records stored", countRecords(t, n.KafkaAddr, "json"), 0)
	n.expectServing(t)
	n.expectSurvival(t, 160<<20)
}

func TestFlagsMoveTheLimits(t *testing.T) {
	t.Parallel()
	n := startCapped(t, newNode(t, "--transaction-max-timeout-ms=3600000", "--max-partitions=3", "--max-groups=1"))
	check(t, initTransactions(t, n.KafkaAddr, "x", time.Hour))
	expectError(t, "a longer timeout", initTransactions(t, n.KafkaAddr, "x", time.Hour+time.Millisecond), kerr.InvalidTransactionTimeout)
	check(t, createWith(t, n.KafkaAddr, "two", 2))
	expectError(t, "one more partition", createWith(t, n.KafkaAddr, "one", 1), kerr.InvalidPartitions)
	call(t, http.MethodPut, n.url("/one"), "").expectRefusal(t, http.StatusBadRequest, "--max-partitions")
	check(t, commitTo(t, n.KafkaAddr, "first", 0))
	expectError(t, "one more group", commitTo(t, n.KafkaAddr, "second", 0), kerr.PolicyViolation)
}

func TestConnectionsPastTheLimitAreRefusedAndStorageGoesOn(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		flag, ulimit string
		most         int
		cause        string
	}{
		{"--max-connections=20", "-n 256", 20, "limit of 20 connections (--max-connections)"},
		{"--max-connections=65536", "-n 256", 192, "limit of 192 connections (set by ulimit -n)"},
	} {
		n := startCapped(t, newNode(t, tc.flag, smallestCache), tc.ulimit)
		n.crash(t) // So that no connection is left from its set-up.
		n.start(t)
		admitted := make([]*wire, tc.most)
		for i := range admitted {
			admitted[i] = dial(t, n.KafkaAddr)
			admitted[i].expectAlive(t)
		}
		for range 100 {
			dial(t, n.KafkaAddr).expectClosed(t, nil)
		}
		dial(t, n.HTTPAddr).askHTTP(t, httpHead("GET /")).expectRefusal(t, http.StatusServiceUnavailable, tc.cause)
		call(t, http.MethodGet, n.AdminURL("/ready"), "").expect(t, http.StatusOK)

		// These fit only if flushes can open files.
		check(t, admitted[0].Close())
		for range 2 * smallestCacheBytes / floodValueBytes {
			_, err := admitted[1].produce(t, bystander, seal(newBatch(string(noise(floodValueBytes)))))
			check(t, err)
		}
		callPatiently(t, http.MethodGet, n.url("/"), "")
	}
}
