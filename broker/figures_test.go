package broker_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/brokertest"
	"github.com/picokafka/picokafka/storage/batch"
	"github.com/picokafka/picokafka/storage/metalog/metalogtest"
)

func TestANodeThatCannotReadTheLogLearnsOfItsLagFromPeers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := brokertest.NewCluster(t, 2)
		c.Link(2).SetPlan(func(method string) metalogtest.Fault {
			if method == "Head" {
				return metalogtest.LoseRequest
			}
			return metalogtest.None
		})
		defer c.Link(2).SetPlan(nil)
		if _, err := c.Node(1).CreateTopic(t.Context(), broker.TopicSpec{Name: "t", Partitions: 1}); err != nil {
			t.Fatal(err)
		}
		time.Sleep(brokertest.NodeTimeout)
		if ahead, behind := c.Node(1).Figures().MetadataLag, c.Node(2).Figures().MetadataLag; ahead != 0 || behind != 1 {
			t.Errorf("the lags are %d and %d", ahead, behind)
		}
	})
}

func TestARankingAddsUpPartitionsAndKeepsTheBusiest(t *testing.T) {
	b := brokertest.New(t)
	fill := func(name string, partitions int32, bytes int) {
		topic, err := b.CreateTopic(t.Context(), broker.TopicSpec{Name: name, Partitions: partitions})
		for index := int32(0); index < partitions && err == nil; index++ {
			p, _ := b.Partition(topic, index)
			_, err = p.AppendRecords(t.Context(), []batch.Record{{Value: make([]byte, bytes)}})
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	for i := range broker.RankedTopics + 20 {
		fill(fmt.Sprint("t", i), 1, 100+10*i)
	}
	fill("wide", 100, 1)
	top, err := b.NewRankings().ByRate(t.Context())
	if err != nil || len(top) != broker.RankedTopics {
		t.Fatalf("got %d topics, %v", len(top), err)
	}
	if got := fmt.Sprint(top[0].Topic.Name, " ", top[1].Topic.Name, " ", top[len(top)-1].Topic.Name); got != "wide t275 t21" {
		t.Fatalf("the first two and the last are %s", got)
	}
}
