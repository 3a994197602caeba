//go:build realtools

package differential

import (
	"crypto/sha256"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// settle waits for what a broker still does after its reply.
func (c *client) settle(req kmsg.Request, reply kmsg.Response) {
	validates := reflect.ValueOf(req).Elem().FieldByName("ValidateOnly")
	if reply == nil || !outcomeOf(reply).succeeded || validates.IsValid() && validates.Bool() {
		return
	}
	switch req := req.(type) {
	case *kmsg.CreateTopicsRequest:
		c.awaitMetadata()
		for _, topic := range reply.(*kmsg.CreateTopicsResponse).Topics {
			if topic.ErrorCode == 0 {
				c.learnTopicID(topic.Topic)
			}
		}
	case *kmsg.DeleteTopicsRequest, *kmsg.CreatePartitionsRequest, *kmsg.AlterConfigsRequest, *kmsg.IncrementalAlterConfigsRequest:
		c.awaitMetadata()
	case *kmsg.JoinGroupRequest:
		if c.broker.lags && reply.(*kmsg.JoinGroupResponse).Generation == 1 {
			c.awaitListed(req.Group)
		}
	case *kmsg.EndTxnRequest:
		c.awaitTransaction(req.TransactionalID, func(state string) bool { return !strings.HasPrefix(state, "Prepare") })
	}
}

// awaitMetadata returns once each part of Kafka has applied every change that was acknowledged.
// One thread takes a batch of changes first to the cache that DescribeConfigs reads, and then to the logs and
// coordinators. So if one later change has been seen and then a second is, the first one's batch is through.
func (c *client) awaitMetadata() {
	if !c.broker.lags {
		return
	}
	const counter = "retention.bytes"
	topic := "barrier-" + c.prefix
	for range 2 {
		c.barriers++
		value := strconv.Itoa(c.barriers)
		var change kmsg.Request = alterConfigs(topic, counter+"="+value)
		if c.barriers == 1 {
			change = createTopics(newTopic(topic, 1, counter+"="+value))
		}
		if outcomeOf(c.quietly(change)).failed {
			c.stopf("cannot change %s", topic)
		}
		c.await("a change of "+topic, func() bool {
			configs := c.quietly(describeConfigs(topic, counter)).(*kmsg.DescribeConfigsResponse).Resources[0].Configs
			return len(configs) == 1 && *configs[0].Value == value
		})
	}
}

// awaitListed waits for Kafka to store a new group, which it shows to readers only then.
func (c *client) awaitListed(group string) {
	c.await("group "+group, func() bool {
		listed := c.quietly(kmsg.NewPtrListGroupsRequest()).(*kmsg.ListGroupsResponse).Groups
		return slices.ContainsFunc(listed, func(g kmsg.ListGroupsResponseGroup) bool { return g.Group == group })
	})
}

func (c *client) awaitTransaction(id string, reached func(state string) bool) {
	c.await("a state of transaction "+id, func() bool {
		return reached(c.quietly(describeTransactions(id)).(*kmsg.DescribeTransactionsResponse).TransactionStates[0].State)
	})
}

// awaitCoordinators makes Kafka create its internal topics, and waits until it has read them.
func (c *client) awaitCoordinators() {
	loading := []int16{kerr.CoordinatorNotAvailable.Code, kerr.CoordinatorLoadInProgress.Code, kerr.NotCoordinator.Code}
	requests := []kmsg.Request{findCoordinator(groupKey, "any"), offsetFetch("any"), kmsg.NewPtrListGroupsRequest()}
	if _, ok := c.versions[kmsg.DescribeTransactions]; ok {
		requests = append(requests, findCoordinator(transactionKey, "any"), describeTransactions("any"))
	}
	for _, req := range requests {
		c.await("the coordinators", func() bool {
			return !slices.ContainsFunc(errorCodes(c.quietly(req)), func(code int16) bool { return slices.Contains(loading, code) })
		})
	}
}

func (c *client) learnTopicID(topic string) {
	reply := c.quietly(metadata(topic)).(*kmsg.MetadataResponse)
	c.topicIDs[topic] = reply.Topics[0].TopicID
	c.names.learn(reply)
}

// topicID is the id that a topic last had. For one that never existed it is an id that no broker knows.
func (c *client) topicID(topic string) [16]byte {
	if id, ok := c.topicIDs[topic]; ok {
		return id
	}
	digest := sha256.Sum256([]byte(topic))
	id := [16]byte(digest[:16])
	c.names.topics[id] = "no id of " + c.names.short(topic)
	return id
}

// withTopicIDs returns the request as the broker will decode it. A script names topics, and the versions
// that carry only ids get those here.
func (c *client) withTopicIDs(req kmsg.Request) kmsg.Request {
	var filled []reflect.Value
	eachStruct(reflect.ValueOf(req), func(item reflect.Value) {
		topic, id := item.FieldByName("Topic"), item.FieldByName("TopicID")
		if topic.Kind() == reflect.String && id.IsValid() && id.IsZero() {
			id.Set(reflect.ValueOf(c.topicID(topic.String())))
			filled = append(filled, id)
		}
	})
	sent := kmsg.RequestForKey(req.Key())
	sent.SetVersion(req.GetVersion())
	if err := sent.ReadFrom(req.AppendTo(nil)); err != nil {
		c.stopf("the script's %s cannot be decoded: %w", kmsg.NameForKey(req.Key()), err)
	}
	for _, id := range filled {
		id.SetZero() // The script may send it again once the topic has a new id.
	}
	return sent
}
