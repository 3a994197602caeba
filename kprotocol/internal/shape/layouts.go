package shape

import (
	"maps"
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"
)

type kind uint8

const (
	kindFixed kind = iota
	kindString
	kindBytes
	kindValues   // A list of numbers or strings.
	kindStructs  // A list whose items end with tagged fields in flexible versions.
	kindOptional // A byte that is -1 for null, or else is followed by one struct.
)

type field struct {
	kind        kind
	first, last int16   // The versions that have the field.
	size        int     // Of a fixed field.
	item        []field // Of a list or an optional struct.
}

const latest = math.MaxInt16

var (
	flag = fixed(1)
	i8   = fixed(1)
	i16  = fixed(2)
	i32  = fixed(4)
	i64  = fixed(8)
	uuid = fixed(16)
	str  = field{kind: kindString, last: latest}
	blob = field{kind: kindBytes, last: latest}
)

func fixed(size int) field        { return field{kind: kindFixed, last: latest, size: size} }
func values(item field) field     { return field{kind: kindValues, last: latest, item: []field{item}} }
func structs(item ...field) field { return field{kind: kindStructs, last: latest, item: item} }

func optional(item ...field) field { return field{kind: kindOptional, last: latest, item: item} }

func (f field) from(version int16) field {
	f.first = version
	return f
}

func (f field) upTo(version int16) field {
	f.last = version
	return f
}

// layouts lists each request's untagged fields in wire order, which is the
// order of kmsg's struct. A test holds them to kmsg at every version it knows.
var layouts = merged(topicLayouts, groupLayouts, txnLayouts)

func merged(tables ...map[kmsg.Key][]field) map[kmsg.Key][]field {
	all := make(map[kmsg.Key][]field)
	for _, table := range tables {
		maps.Copy(all, table)
	}
	return all
}

// aclFields are those of an ACL, and of a filter for ACLs.
var aclFields = []field{i8, str, i8.from(1), str, str, i8, i8}

// topicLayouts are those of the APIs on topics, configs and the cluster.
var topicLayouts = map[kmsg.Key][]field{
	kmsg.Produce: {
		str.from(3), i16, i32,
		structs(str.upTo(12), uuid.from(13), structs(i32, blob)),
	},
	kmsg.Fetch: {
		i32.upTo(14), i32, i32, i32.from(3), i8.from(4), i32.from(7), i32.from(7),
		structs(str.upTo(12), uuid.from(13), structs(i32, i32.from(9), i64, i32.from(12), i64.from(5), i32)),
		structs(str.upTo(12), uuid.from(13), values(i32)).from(7),
		str.from(11),
	},
	kmsg.ListOffsets: {
		i32, i8.from(2),
		structs(str, structs(i32, i32.from(4), i64, i32.upTo(0))),
		i32.from(10),
	},
	kmsg.Metadata:    {structs(uuid.from(10), str), flag.from(4), flag.from(8).upTo(10), flag.from(8)},
	kmsg.ApiVersions: {str.from(3), str.from(3), str.from(5), i32.from(5)},
	kmsg.CreateTopics: {
		structs(str, i32, i16, structs(i32, values(i32)), structs(str, str)),
		i32, flag.from(1),
	},
	kmsg.DeleteTopics:                 {values(str).upTo(5), structs(str, uuid).from(6), i32},
	kmsg.DeleteRecords:                {structs(str, structs(i32, i64)), i32},
	kmsg.OffsetForLeaderEpoch:         {i32.from(3), structs(str, structs(i32, i32.from(2), i32))},
	kmsg.DescribeConfigs:              {structs(i8, str, values(str)), flag.from(1), flag.from(3)},
	kmsg.AlterConfigs:                 {structs(i8, str, structs(str, str)), flag},
	kmsg.CreatePartitions:             {structs(str, i32, structs(values(i32))), i32, flag},
	kmsg.IncrementalAlterConfigs:      {structs(i8, str, structs(str, i8, str)), flag},
	kmsg.ListPartitionReassignments:   {i32, structs(str, values(i32))},
	kmsg.DescribeLogDirs:              {structs(str, values(i32))},
	kmsg.ListConfigResources:          {values(i8).from(1)},
	kmsg.DescribeTopicPartitions:      {structs(str), i32, optional(str, i32)},
	kmsg.SASLHandshake:                {str},
	kmsg.SASLAuthenticate:             {blob},
	kmsg.DescribeACLs:                 aclFields,
	kmsg.CreateACLs:                   {structs(aclFields...)},
	kmsg.DeleteACLs:                   {structs(aclFields...)},
	kmsg.DescribeClientQuotas:         {structs(str, i8, str), flag},
	kmsg.DescribeUserSCRAMCredentials: {structs(str)},
	kmsg.DescribeCluster:              {flag, i8.from(1), flag.from(2)},
}
