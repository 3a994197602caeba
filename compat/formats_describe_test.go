package compat

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// eras name the three copies of a fixture's content: with its metadata in a
// snapshot, with its metadata in log rows, and with its records only in the WAL.
var eras = []string{"snapshot", "rows", "wal"}

// description is what clients see of a fixture, a fact to a line. It holds nothing
// that is random or depends on the date, and picks the fields of a reply by name,
// so that a release which adds one still matches.
type description struct {
	t     *testing.T
	n     *node
	lines []string
}

func (d *description) addf(format string, args ...any) {
	d.lines = append(d.lines, fmt.Sprintf(format, args...))
}

// describe starts and stops n twice: as it is, and then asking for tokens.
func (f fixture) describe(t *testing.T, n *node) []string {
	t.Helper()
	d, flags := &description{t: t, n: n}, n.Flags
	defer func() { n.Flags = flags }()
	n.Flags = slices.Concat(flags, stillFlags)
	n.start(t)
	for _, era := range eras {
		// This aborts the open transaction, unless its timeout has done that already.
		successor := newClient(t, n.KafkaAddr, impatient(kgo.TransactionalID(era+".txns"))...)
		_, _, err := successor.ProducerID(deadline(t))
		check(t, err)
		successor.Close()
		awaitUnstable(t, newAdmin(t, n.KafkaAddr), era+".txns", 0)
	}
	d.topics()
	d.streams()
	d.groups()
	d.schemas()
	d.list("token", n.AdminURL("/admin/tokens"), "id", "issuedBy", "scope.streams", "scope.consumerGroups", "scope.ops", "scope.audiences", "scope.expiresAtMs")
	n.stop(t)

	n.Flags = append(n.Flags, "--auth=required", "--kafka-auth=required")
	n.start(t)
	d.logins(f.facts(t).Tokens)
	n.stop(t)
	return d.lines
}

func (d *description) topics() {
	t, admin := d.t, newAdmin(d.t, d.n.KafkaAddr)
	topics, err := admin.ListTopics(deadline(t))
	check(t, err)
	names := topics.Names()
	configs, err := admin.DescribeTopicConfigs(deadline(t), names...)
	check(t, err)
	starts, err := admin.ListStartOffsets(deadline(t), names...)
	check(t, errors.Join(err, starts.Error()))
	ends, err := admin.ListEndOffsets(deadline(t), names...)
	check(t, errors.Join(err, ends.Error()))
	all, committed := d.read(starts, ends, kgo.ReadUncommitted()), d.read(starts, ends, kgo.ReadCommitted())
	for _, name := range names {
		own, err := configs.On(name, nil)
		check(t, errors.Join(err, own.Err))
		for _, config := range own.Configs {
			if config.Source == kmsg.ConfigSourceDynamicTopicConfig {
				d.addf("config %s %s=%s", name, config.Key, config.MaybeValue())
			}
		}
		for partition := range int32(len(ends[name])) {
			place := fmt.Sprint(name, "/", partition)
			d.addf("partition %s start=%d end=%d", place, starts[name][partition].Offset, ends[name][partition].Offset)
			for _, r := range all[place] {
				d.record(place, r, slices.ContainsFunc(committed[place], func(c *kgo.Record) bool { return c.Offset == r.Offset }))
			}
		}
	}
}

// read returns every partition's records and markers, by "topic/partition".
func (d *description) read(starts, ends kadm.ListedOffsets, level kgo.IsolationLevel) map[string][]*kgo.Record {
	reader := newClient(d.t, d.n.KafkaAddr, kgo.ConsumePartitions(starts.KOffsets()), kgo.FetchIsolationLevel(level), kgo.KeepControlRecords())
	defer reader.Close()
	records := map[string][]*kgo.Record{}
	ends.Each(func(end kadm.ListedOffset) {
		place := fmt.Sprint(end.Topic, "/", end.Partition)
		for end.Offset > starts[end.Topic][end.Partition].Offset && (len(records[place]) == 0 || records[place][len(records[place])-1].Offset < end.Offset-1) {
			for _, r := range poll(d.t, reader, 1) {
				at := fmt.Sprint(r.Topic, "/", r.Partition)
				records[at] = append(records[at], r)
			}
		}
	})
	return records
}

func (d *description) record(place string, r *kgo.Record, committed bool) {
	if r.Attrs.IsControl() {
		d.addf("marker %s@%d commits=%t", place, r.Offset, r.Key[3] == 1)
		return
	}
	time := fmt.Sprint(r.Timestamp.UnixMilli())
	if r.Attrs.TimestampType() == 1 {
		time = "of-append"
	}
	d.addf("record %s@%d committed=%t codec=%s time=%s %s", place, r.Offset, committed, codecs[r.Attrs.CompressionType()].name, time, content(r))
}

func (d *description) get(url string) string {
	d.t.Helper()
	return call(d.t, http.MethodGet, url, "").expect(d.t, http.StatusOK).body
}

// list adds a line with some fields of each item at url, and returns the values of the first field.
func (d *description) list(label, url string, fields ...string) (firsts []string) {
	d.t.Helper()
	var page struct{ Items []json.RawMessage }
	check(d.t, json.Unmarshal([]byte(d.get(url)), &page))
	for _, item := range page.Items {
		d.addf("%s %s", label, d.pick(string(item), fields...))
		firsts = append(firsts, strings.Trim(strings.TrimPrefix(d.pick(string(item), fields[0]), fields[0]+"="), `"`))
	}
	return firsts
}

// pick returns name=JSON for each of the fields that an object has. A dot leads into a field.
func (d *description) pick(object string, fields ...string) string {
	d.t.Helper()
	var picked []string
	for _, field := range fields {
		value := json.RawMessage(object)
		for name := range strings.SplitSeq(field, ".") {
			var members map[string]json.RawMessage
			check(d.t, json.Unmarshal(value, &members))
			value = members[name]
		}
		if value != nil && string(value) != "null" {
			picked = append(picked, field+"="+string(value))
		}
	}
	return strings.Join(picked, " ")
}

// probe adds the status of a request that must change nothing.
func (d *description) probe(what, method, path, body string, headers ...string) {
	d.t.Helper()
	d.addf("%s %s: %s: %d", method, path, what, call(d.t, method, d.n.url(path), body, headers...).status)
}

func (d *description) streams() {
	d.list("stream", d.n.url("/"), "name", "content_type", "closed", "ttl", "expires_at")
	for _, era := range eras {
		d.probe("to a closed stream", http.MethodPost, "/"+era+"/closed", "more")
		d.probe("with the last Stream-Seq", http.MethodPost, "/_ds/"+era+"/produced", "again", plainText, "Stream-Seq: m")
		d.probe("of a deleted parent", http.MethodGet, "/_ds/"+era+"/parent", "")
		d.probe("against its schema", http.MethodPost, "/"+era+"/orders", `{"id":"two"}`, "Content-Type: application/json")
		d.addf("decoded /%s/orders %s", era, d.get(d.n.url("/"+era+"/orders?decode=json&format=raw")))
	}
}

func (d *description) groups() {
	var names []string
	eventually(d.t, "the groups are loaded", func() bool {
		groups, err := newAdmin(d.t, d.n.KafkaAddr).ListGroups(deadline(d.t))
		names = groups.Groups()
		return err == nil
	})
	for _, name := range names {
		url := d.n.AdminURL("/admin/groups/" + name)
		d.addf("group %s", d.pick(d.get(url), "group", "type", "state", "protocolType", "protocol"))
		d.list("member of "+name, url+"/members", "clientId", "instanceId", "assignment")
		d.list("offset of "+name, url+"/offsets", "topic", "partition", "offset", "metadata")
	}
}

func (d *description) schemas() {
	var subjects []string
	check(d.t, json.Unmarshal([]byte(d.get(d.n.url("/_registry/subjects?deleted=true"))), &subjects))
	for _, subject := range subjects {
		url := d.n.url("/_registry/subjects/" + subject + "/versions")
		var versions []int
		check(d.t, json.Unmarshal([]byte(d.get(url+"?deleted=true")), &versions))
		for _, version := range versions {
			url := fmt.Sprint(url, "/", version)
			isLive := call(d.t, http.MethodGet, url, "").status == http.StatusOK
			d.addf("schema live=%t %s", isLive, d.pick(d.get(url+"?deleted=true"), "subject", "version", "id", "schema"))
		}
		d.addf("subject %s %s", subject, d.pick(d.get(d.n.url("/_registry/config/"+subject+"?defaultToGlobal=true")), "compatibilityLevel"))
	}
}

func (d *description) logins(tokens map[string]string) {
	for _, id := range slices.Sorted(maps.Keys(tokens)) {
		for _, era := range eras {
			path := "/" + era + "/closed"
			d.addf("login %s GET %s: %d", id, path, call(d.t, http.MethodGet, d.n.url(path), "", "Authorization: Bearer "+tokens[id]).status)
		}
		if strings.HasSuffix(id, "revoked") {
			continue // A Kafka client would go on trying.
		}
		keys := scram.Auth{User: id, Pass: tokens[id]}
		for _, mechanism := range []sasl.Mechanism{plain.Auth{User: id, Pass: tokens[id]}.AsMechanism(), keys.AsSha256Mechanism(), keys.AsSha512Mechanism()} {
			admin := kadm.NewClient(newClient(d.t, d.n.KafkaAddr, kgo.SASL(mechanism)))
			topics, err := admin.ListTopics(deadline(d.t))
			check(d.t, err)
			d.addf("login %s %s sees %s", id, mechanism.Name(), topics.Names())
			admin.Close()
		}
	}
}
