package shape

import "github.com/twmb/franz-go/pkg/kmsg"

// groupLayouts are those of the coordinator, group and offset APIs.
var groupLayouts = map[kmsg.Key][]field{
	kmsg.OffsetCommit: {
		str, i32.from(1), str.from(1), str.from(7), i64.from(2).upTo(4),
		structs(str.upTo(9), uuid.from(10), structs(i32, i64, i64.from(1).upTo(1), i32.from(6), str)),
	},
	kmsg.OffsetFetch: {
		str.upTo(7), structs(str, values(i32)).upTo(7),
		structs(str, str.from(9), i32.from(9), structs(str.upTo(9), uuid.from(10), values(i32))).from(8),
		flag.from(7),
	},
	kmsg.FindCoordinator: {str.upTo(3), i8.from(1), values(str).from(4)},
	kmsg.JoinGroup:       {str, i32, i32.from(1), str, str.from(5), str, structs(str, blob), str.from(8)},
	kmsg.Heartbeat:       {str, i32, str, str.from(3)},
	kmsg.LeaveGroup:      {str, str.upTo(2), structs(str, str, str.from(5)).from(3)},
	kmsg.SyncGroup:       {str, i32, str, str.from(3), str.from(5), str.from(5), structs(str, blob)},
	kmsg.DescribeGroups:  {values(str), flag.from(3)},
	kmsg.ListGroups:      {values(str).from(4), values(str).from(5)},
	kmsg.DeleteGroups:    {values(str)},
	kmsg.OffsetDelete:    {str, structs(str, structs(i32))},
	kmsg.TxnOffsetCommit: {
		str, str, i64, i16, i32.from(3), str.from(3), str.from(3),
		structs(str.upTo(5), uuid.from(6), structs(i32, i64, i32.from(2), str)),
	},
	kmsg.ConsumerGroupHeartbeat: {str, str, i32, str, str, i32, values(str), str.from(1), str, structs(uuid, values(i32))},
	kmsg.ConsumerGroupDescribe:  {values(str), flag},
}
