package kprotocol

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/broker/access"
)

func TestObserverHearsOfEachAnswerAndEachCodeOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var heard lockedBuffer
		disk, onDisk := newSlowDisk()
		s := startServer(t, overPipes, onDisk, withConfig(Config{
			RequireLogin: true,
			Observe:      func(api string, took time.Duration) { _, _ = fmt.Fprint(&heard, api, ":", took, " ") },
			ObserveError: func(code string) { _, _ = fmt.Fprint(&heard, code, " ") },
		}))
		s.createTopic(t, "t", 1)
		c := s.dialAs(t, access.Root())

		resume := disk.hold(t)
		c.send(produceRequest("t", batchOf("a")))
		time.Sleep(time.Second)
		resume()
		c.wantProducedAt(0)
		call[kmsg.Response](c, &kmsg.HeartbeatRequest{Group: "g"})
		call[kmsg.Response](c, listOffsetsRequest(9, "absent", latestOffset))
		synctest.Wait()
		wantSame(t, "connections", s.Connections(), 1)
		c.write(rawFrame(999, 0))
		synctest.Wait()
		wantSame(t, "connections", s.Connections(), 0)
		wantSame(t, "heard", heard.String(),
			"SASLHandshake:0s SASLAuthenticate:0s Produce:1s UNKNOWN_MEMBER_ID Heartbeat:0s UNKNOWN_TOPIC_OR_PARTITION ListOffsets:0s ")
	})
}
