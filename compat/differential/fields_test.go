package differential

import (
	"crypto/sha256"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// field is a message, or a part of one, after normalising.
type field struct {
	name    string // An item of a list is named by its key, as in "[orders]".
	value   string // Empty if it has parts.
	parts   []field
	ordered bool // The order of the parts has a meaning.
	atRest  bool // It has its default value, and is left out when printed.
}

// keyFields identify an item of a list. The first that is set does.
var keyFields = []string{
	"Topic", "TopicID", "Partition", "Group", "MemberID", "InstanceID", "TransactionalID",
	"ResourceName", "Key", "User", "Name", "ApiKey", "ProducerID", "NodeID",
}

// hashOrdered matches the lists that Kafka fills from a hash table, or as parts of a request complete.
var hashOrdered = regexp.MustCompile(`^(` + strings.Join([]string{
	`ApiVersions\.(ApiKeys|SupportedFeatures|FinalizedFeatures)`,
	`(Metadata|CreateTopics|DeleteTopics|CreatePartitions)\.Topics`,
	`(Produce|ListOffsets|DeleteRecords|OffsetCommit|OffsetFetch|OffsetDelete|TxnOffsetCommit|AddPartitionsToTxn)(\.Groups)?\.Topics(\.Partitions)?`,
	`(DescribeLogDirs\.Dirs|DescribeTransactions\.TransactionStates|ConsumerGroupHeartbeat(\.Assignment)?)\.Topics(\.Partitions)?`,
	`DescribeConfigs\.Resources\.Configs`,
	`DescribeProducers\.Topics\.Partitions\.ActiveProducers`,
	`(ListGroups|DeleteGroups)\.Groups`,
	`(JoinGroup|DescribeGroups\.Groups|ConsumerGroupDescribe\.Groups)\.Members`,
	`ConsumerGroupDescribe\.Groups\.Members\.(SubscribedTopics|(Target)?Assignment\.TopicPartitions(\.Partitions)?)`,
	`ListTransactions\.TransactionStates`,
}, "|") + `)$`)

// maxShownBytes is the length from which a value is shown by its digest.
const maxShownBytes = 160

// normalise turns a request or a reply into fields.
func (n *names) normalise(message interface{ Key() int16 }) field {
	return n.fieldOf(kmsg.NameForKey(message.Key()), reflect.ValueOf(message))
}

// fieldOf converts the value at a path such as "Fetch.Topics.Partitions".
func (n *names) fieldOf(path string, v reflect.Value) field {
	name := path[strings.LastIndexByte(path, '.')+1:]
	f := field{name: name}
	switch {
	case v.Kind() == reflect.Pointer && v.IsNil(), v.Kind() == reflect.Slice && v.IsNil():
		f.value = "null"
	case v.Kind() == reflect.Pointer:
		return n.fieldOf(path, v.Elem())
	case v.Type() == reflect.TypeFor[kmsg.Tags]():
		f.value = unknownTags(v.Addr().Interface().(*kmsg.Tags))
	case v.Type() == reflect.TypeFor[kmsg.FetchResponseTopicPartition]():
		f.parts = n.fetchedPartition(path, v.Interface().(kmsg.FetchResponseTopicPartition))
	case v.Kind() == reflect.Struct:
		f.parts = n.fieldsOf(path, v)
	case name == "RecordBatches" || name == "Records" && v.Type() == reflect.TypeFor[[]byte]():
		return n.batches(path, v.Bytes())
	case v.Kind() != reflect.Slice || v.Type() == reflect.TypeFor[[]byte]():
		f.value = n.scalar(name, v)
	case v.Type().Elem().Kind() == reflect.Struct && v.Len() > 0:
		f.parts, f.ordered = n.itemsOf(path, v), !hashOrdered.MatchString(path)
	default:
		f.value = n.scalars(name, v, hashOrdered.MatchString(path))
	}
	return f
}

func (n *names) fieldsOf(path string, v reflect.Value) []field {
	defaults := reflect.New(v.Type())
	if d, ok := reflect.TypeAssert[interface{ Default() }](defaults); ok {
		d.Default()
	}
	var fields []field
	for i := range v.NumField() {
		f := n.fieldOf(path+"."+v.Type().Field(i).Name, v.Field(i))
		f.atRest = reflect.DeepEqual(v.Field(i).Interface(), defaults.Elem().Field(i).Interface())
		fields = append(fields, f)
	}
	return fields
}

func (n *names) itemsOf(path string, list reflect.Value) []field {
	items, seen := make([]field, list.Len()), map[string]int{}
	for i := range items {
		items[i] = n.fieldOf(path, list.Index(i))
		key := keyOf(items[i], i)
		if seen[key]++; seen[key] > 1 {
			key += fmt.Sprintf(" #%d", seen[key])
		}
		items[i].name = "[" + key + "]"
	}
	return items
}

func keyOf(item field, index int) string {
	fallback := strconv.Itoa(index)
	for _, name := range keyFields {
		key, ok := item.part(name)
		if !ok {
			continue
		}
		if !slices.Contains([]string{`""`, "null", "zero"}, key.value) {
			return strings.Trim(key.value, `"`)
		}
		fallback = "unnamed"
	}
	return fallback
}

func (n *names) scalars(name string, list reflect.Value, sorted bool) string {
	values := make([]string, list.Len())
	for i := range values {
		values[i] = n.scalar(name, list.Index(i))
	}
	if sorted {
		slices.Sort(values)
	}
	return "[" + strings.Join(values, " ") + "]"
}

func (n *names) scalar(name string, v reflect.Value) string {
	switch value := v.Interface().(type) {
	case string:
		return quote(n.text(name, value))
	case []byte:
		return quote(string(value))
	case [16]byte:
		return n.topic(value)
	case int16:
		if strings.HasSuffix(name, "ErrorCode") {
			return codeName(value)
		}
	case int32, int64:
		return n.number(name, v.Int())
	}
	return fmt.Sprint(v.Interface())
}

func quote(text string) string {
	if len(text) > maxShownBytes {
		return fmt.Sprintf("%q... (%d bytes, sha256 %.8x)", text[:maxShownBytes/2], len(text), sha256.Sum256([]byte(text)))
	}
	return strconv.Quote(text)
}

func codeName(code int16) string {
	if code == 0 {
		return "NONE"
	}
	if known := kerr.TypedErrorForCode(code); known.Code == code {
		return known.Message
	}
	return strconv.Itoa(int(code))
}

func unknownTags(tags *kmsg.Tags) string {
	var all []string
	tags.Each(func(key uint32, value []byte) { all = append(all, fmt.Sprintf("%d=%x", key, value)) })
	slices.Sort(all)
	return fmt.Sprint(all)
}

func (f field) part(name string) (field, bool) {
	i := slices.IndexFunc(f.parts, func(part field) bool { return part.name == name })
	if i < 0 {
		return field{}, false
	}
	return f.parts[i], true
}

// String shows the field on one line, without the parts that have their default values.
func (f field) String() string {
	if f.value != "" {
		return f.value
	}
	var shown []string
	for _, part := range f.parts {
		switch {
		case strings.HasPrefix(part.name, "["):
			shown = append(shown, part.String())
		case !part.atRest:
			shown = append(shown, part.name+":"+part.String())
		}
	}
	if len(f.parts) > 0 && strings.HasPrefix(f.parts[0].name, "[") {
		return "[" + strings.Join(shown, " ") + "]"
	}
	return "{" + strings.Join(shown, " ") + "}"
}

// eachStruct visits the structs of a message, outer ones first.
func eachStruct(v reflect.Value, visit func(reflect.Value)) {
	switch {
	case v.Kind() == reflect.Pointer:
		eachStruct(v.Elem(), visit)
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Struct:
		for i := range v.Len() {
			eachStruct(v.Index(i), visit)
		}
	case v.Kind() == reflect.Struct:
		visit(v)
		for _, field := range v.Fields() {
			eachStruct(field, visit)
		}
	}
}

// errorCodes lists a reply's codes at every depth, zeros included.
func errorCodes(reply kmsg.Response) (codes []int16) {
	eachStruct(reflect.ValueOf(reply), func(item reflect.Value) {
		if code := item.FieldByName("ErrorCode"); code.IsValid() {
			codes = append(codes, int16(code.Int()))
		}
	})
	return codes
}

// outcome says whether any item of a reply succeeded, and whether any failed.
type outcome struct{ succeeded, failed bool }

func outcomeOf(reply kmsg.Response) outcome {
	codes := errorCodes(reply)
	return outcome{
		succeeded: len(codes) == 0 || slices.Contains(codes, 0),
		failed:    slices.ContainsFunc(codes, func(code int16) bool { return code != 0 }),
	}
}
