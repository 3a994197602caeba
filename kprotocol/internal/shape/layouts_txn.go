package shape

import "github.com/twmb/franz-go/pkg/kmsg"

// txnLayouts are those of the producer and transaction APIs.
var txnLayouts = map[kmsg.Key][]field{
	kmsg.InitProducerID: {str, i32, i64.from(3), i16.from(3)},
	kmsg.AddPartitionsToTxn: {
		str.upTo(3), i64.upTo(3), i16.upTo(3), structs(str, values(i32)).upTo(3),
		structs(str, i64, i16, flag, structs(str, values(i32))).from(4),
	},
	kmsg.AddOffsetsToTxn:      {str, i64, i16, str},
	kmsg.EndTxn:               {str, i64, i16, flag},
	kmsg.WriteTxnMarkers:      {structs(i64, i16, flag, structs(str, values(i32)), i32, i8.from(2))},
	kmsg.DescribeProducers:    {structs(str, values(i32))},
	kmsg.DescribeTransactions: {values(str)},
	kmsg.ListTransactions:     {values(str), values(i64), i64.from(1), str.from(2)},
}
