//go:build realtools

package compat

import "testing"

func TestHTTPStateSurvivesMovesAndFailover(t *testing.T) {
	for _, routing := range []string{"redirect", "local"} {
		t.Run(routing, func(t *testing.T) {
			c := inParallel(t).newSite(t, walInPostgres).startTrio(t, "--routing="+routing, "--wal-upload-interval-ms=0")
			asked, doomed := c.peer(1), c.peer(3)
			c.awaitBalance(t) // Or the balancing of new nodes would undo the transfers.
			asked.converse(t, plantState...)
			c.awaitBalance(t)
			for _, owner := range []*peer{c.peer(2), doomed} {
				for _, topic := range stateTopics {
					if owner.leaders(t, topic)[0].node != owner.id {
						c.transfer(t, topic, 0, owner)
					}
				}
				asked.expectState(t)
			}

			asked.converse(t, useState[:2]...) // These are only in the WAL when their owner dies.
			awaitExpiry := doomed.plantMortals(t)
			doomed.crash(t)
			for _, topic := range stateTopics {
				c.awaitTakeover(t, topic)
			}
			asked.converse(t,
				exchange{line: "POST /producer", body: "c", headers: asProducer("Pico-", 3, 2), status: 200, want: with("Pico-Start-Seq: ", "Pico-Next-Seq: 3")},
				exchange{line: "POST /_ds/sequence", body: "x", headers: with(plainText, "Stream-Seq: n"), status: 409},
				exchange{line: "POST /closed", body: "x", status: 409, want: with("Pico-Closed: true")},
			)
			asked.converse(t, useState[2:]...)
			awaitExpiry(asked.node)
		})
	}
}
