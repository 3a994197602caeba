package main

import (
	"context"
	"errors"
	"log"

	"github.com/IBM/sarama"
)

type saramaDriver struct{ addr string }

// saramaConfig is the defaults, and what a SyncProducer and a new group need.
func saramaConfig() *sarama.Config {
	sarama.Logger = log.Default()
	config := sarama.NewConfig()
	config.Producer.Return.Successes = true
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	return config
}

func (d saramaDriver) create(_ context.Context, topic string, partitions int32) error {
	admin, err := sarama.NewClusterAdmin([]string{d.addr}, saramaConfig())
	if err != nil {
		return err
	}
	defer admin.Close()
	return admin.CreateTopic(topic, &sarama.TopicDetail{NumPartitions: partitions, ReplicationFactor: -1}, false)
}

func (d saramaDriver) produce(_ context.Context, topic string, records []record) error {
	producer, err := sarama.NewSyncProducer([]string{d.addr}, saramaConfig())
	if err != nil {
		return err
	}
	return errors.Join(send(producer, topic, records), producer.Close())
}

func send(producer sarama.SyncProducer, topic string, records []record) error {
	messages := make([]*sarama.ProducerMessage, len(records))
	for i, r := range records {
		messages[i] = &sarama.ProducerMessage{Topic: topic, Key: sarama.ByteEncoder(r.key), Value: sarama.ByteEncoder(r.value)}
	}
	err := producer.SendMessages(messages)
	if failed, ok := errors.AsType[sarama.ProducerErrors](err); ok {
		return failed[0] // The list's own message is only a count.
	}
	return err
}

func (d saramaDriver) consume(ctx context.Context, topic, group string, each func(record)) error {
	return d.join(ctx, saramaConfig(), topic, group, func(session sarama.ConsumerGroupSession, m *sarama.ConsumerMessage) {
		each(record{m.Key, m.Value})
		session.MarkMessage(m, "")
	})
}

// join is a member of the group until ctx ends.
func (d saramaDriver) join(ctx context.Context, config *sarama.Config, topic, group string, handler messageHandler) error {
	member, err := sarama.NewConsumerGroup([]string{d.addr}, group, config)
	if err != nil {
		return err
	}
	repeat(ctx, func() error { return member.Consume(ctx, []string{topic}, handler) }) // It returns at each rebalance.
	return member.Close()
}

// messageHandler is called from one goroutine for each partition.
type messageHandler func(sarama.ConsumerGroupSession, *sarama.ConsumerMessage)

func (messageHandler) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (messageHandler) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (h messageHandler) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for m := range claim.Messages() {
		h(session, m)
	}
	return nil
}
