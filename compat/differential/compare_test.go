package differential

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const absent = "absent"

// difference is one field on which two replies disagree.
type difference struct{ path, kafka, pico string }

// compare lists the differences between two fields at a path.
func compare(path string, kafka, pico field) []difference {
	if kafka.value != "" || pico.value != "" {
		if kafka.value == pico.value {
			return nil
		}
		return []difference{{path, kafka.String(), pico.String()}}
	}
	// Under different codes the other fields do not mean the same.
	theirCode, _ := kafka.part("ErrorCode")
	ourCode, _ := pico.part("ErrorCode")
	if theirCode.value != ourCode.value {
		return []difference{{join(path, "ErrorCode"), theirCode.value, ourCode.value}}
	}
	var found []difference
	for _, theirs := range kafka.parts {
		if ours, ok := pico.part(theirs.name); ok {
			found = append(found, compare(join(path, theirs.name), theirs, ours)...)
		} else {
			found = append(found, difference{join(path, theirs.name), theirs.String(), absent})
		}
	}
	for _, ours := range pico.parts {
		if _, ok := kafka.part(ours.name); !ok {
			found = append(found, difference{join(path, ours.name), absent, ours.String()})
		}
	}
	if theirs, ours := commonOrder(kafka, pico), commonOrder(pico, kafka); kafka.ordered && theirs != ours {
		found = append(found, difference{join(path, "order"), theirs, ours})
	}
	return found
}

// commonOrder lists those of a list's items that the other list has too.
func commonOrder(list, other field) string {
	var order strings.Builder
	for _, item := range list.parts {
		if _, ok := other.part(item.name); ok {
			order.WriteString(item.name)
		}
	}
	return order.String()
}

func join(path, name string) string {
	if path == "" || strings.HasPrefix(name, "[") {
		return path + name
	}
	return path + "." + name
}

func (d difference) String() string {
	return fmt.Sprintf("%s: Kafka %s, picokafka %s", d.path, d.kafka, d.pico)
}

// fetched is a reply with one batch, which a broker has dated and whose producer it has named.
func fetched(n *names, producerID int64, change func(*kmsg.FetchResponseTopic, *batch)) field {
	n.learn(&kmsg.InitProducerIDResponse{ProducerID: producerID})
	n.learn(&kmsg.InitProducerIDResponse{ProducerID: producerID + 1})
	topic := kmsg.FetchResponseTopic{TopicID: [16]byte{byte(producerID)}, Partitions: []kmsg.FetchResponseTopicPartition{{}, {Partition: 1}}}
	n.learnTopic("orders", topic.TopicID)
	b := newBatch(0, "a").from(producerID, 0, 0)
	b.MaxTimestamp = n.from.UnixMilli() + producerID
	change(&topic, &b)
	if first := &topic.Partitions[slices.IndexFunc(topic.Partitions, func(p kmsg.FetchResponseTopicPartition) bool { return p.Partition == 0 })]; first.ErrorCode == 0 {
		first.RecordBatches = append(b.seal(), first.RecordBatches...)
	}
	n.until = time.Now()
	return n.normalise(&kmsg.FetchResponse{Topics: []kmsg.FetchResponseTopic{topic}})
}

func TestOnlyIDsAndTimesAreNormalised(t *testing.T) {
	type topic = kmsg.FetchResponseTopic
	const partitions = "Topics[id 1 of orders].Partitions"
	for _, tc := range []struct {
		name   string
		change func(*topic, *batch)
		want   []string
	}{
		{"other ids and times", func(*topic, *batch) {}, nil},
		{"a number", func(t *topic, _ *batch) { t.Partitions[1].HighWatermark = 7 }, []string{partitions + "[1].HighWatermark"}},
		{"a code", func(t *topic, _ *batch) { t.Partitions[0].ErrorCode = 1 }, []string{partitions + "[0].ErrorCode"}},
		{"empty for null", func(t *topic, _ *batch) { t.Partitions[1].RecordBatches = []byte{} }, []string{partitions + "[1].RecordBatches"}},
		{"a missing item", func(t *topic, _ *batch) { t.Partitions = t.Partitions[:1] }, []string{partitions + "[1]"}},
		{"an item twice", func(t *topic, _ *batch) { t.Partitions = append(t.Partitions, t.Partitions[1]) }, []string{partitions + "[1 #2]"}},
		{"the order", func(t *topic, _ *batch) { slices.Reverse(t.Partitions) }, []string{partitions + ".order"}},
		{"an unknown tag", func(t *topic, _ *batch) { t.Partitions[1].UnknownTags.Set(9, nil) }, []string{partitions + "[1].UnknownTags"}},
		{"a zero topic id", func(t *topic, _ *batch) { t.TopicID = [16]byte{} }, []string{"Topics[id 1 of orders]", "Topics[unnamed]"}},
		{"another producer", func(_ *topic, b *batch) { b.ProducerID++ }, []string{partitions + "[0].RecordBatches[0].ProducerID"}},
		{"a record's time", func(_ *topic, b *batch) { b.FirstTimestamp++ }, []string{partitions + "[0].RecordBatches[0].FirstTimestamp"}},
		{"a wrong clock", func(_ *topic, b *batch) { b.MaxTimestamp -= 60_000 }, []string{partitions + "[0].RecordBatches[0].MaxTimestamp"}},
		{"a value", func(_ *topic, b *batch) { b.Records = newBatch(0, "b").Records }, []string{partitions + "[0].RecordBatches[0].Records"}},
		{"more bytes", func(t *topic, _ *batch) { t.Partitions[0].RecordBatches = []byte{0} }, []string{partitions + "[0].RecordBatches[fragment]"}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			kafka := fetched(newNames("", "127.0.0.1:1"), 10, func(*topic, *batch) {})
			var got []string
			for _, d := range compare("", kafka, fetched(newNames("", "127.0.0.1:2"), 20, tc.change)) {
				got = append(got, d.path)
			}
			if !slices.Equal(got, tc.want) {
				t.Errorf("differences at %q, want %q", got, tc.want)
			}
		})
	}
}
