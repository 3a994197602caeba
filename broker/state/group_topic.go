package state

import "github.com/picokafka/picokafka/broker/topicconfig"

// GroupTopicName is Kafka's name for the topic that holds consumer groups.
const GroupTopicName = "__consumer_offsets"

// GroupTopicID is that topic's id. It is not a random UUID, so no other has it.
var GroupTopicID = [16]byte([]byte("consumer_offsets"))

var groupTopicConfig = topicconfig.Stored(map[string]string{"cleanup.policy": "compact"})

// GroupTopic shows the groups' streams as a topic, for readers. It is in no
// index, so nothing that changes or writes to a topic can find it.
func (v *View) GroupTopic() *Topic {
	return &Topic{ID: GroupTopicID, Name: GroupTopicName, Config: groupTopicConfig, streams: v.groupStreams}
}

// IsInternal reports whether t is the groups' topic.
func (t *Topic) IsInternal() bool { return t.ID == GroupTopicID }
