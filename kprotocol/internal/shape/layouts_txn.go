package shape

import "github.com/twmb/franz-go/pkg/kmsg"

// txnLayouts are those of the producer and transaction APIs.
var txnLayouts = map[kmsg.Key][]field{
	kmsg.InitProducerID: {str, i32, i64.from(3), i16.from(3)},
}
