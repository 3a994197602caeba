package main

import (
	"context"
	"errors"
	"log"

	"github.com/segmentio/kafka-go"
)

// kafkaGoDriver has no copy: kafka-go cannot write a transactional batch.
type kafkaGoDriver struct{ addr string }

func (d kafkaGoDriver) create(ctx context.Context, topic string, partitions int32) error {
	client := kafka.Client{Addr: kafka.TCP(d.addr)}
	resp, err := client.CreateTopics(ctx, &kafka.CreateTopicsRequest{
		Topics: []kafka.TopicConfig{{Topic: topic, NumPartitions: int(partitions), ReplicationFactor: -1}},
	})
	if err != nil {
		return err
	}
	return resp.Errors[topic]
}

func (d kafkaGoDriver) produce(ctx context.Context, topic string, records []record) error {
	messages := make([]kafka.Message, len(records))
	for i, r := range records {
		messages[i] = kafka.Message{Key: r.key, Value: r.value}
	}
	writer := kafka.Writer{Addr: kafka.TCP(d.addr), Topic: topic, ErrorLogger: log.Default()}
	return errors.Join(writer.WriteMessages(ctx, messages...), writer.Close())
}

func (d kafkaGoDriver) consume(ctx context.Context, topic, group string, each func(record)) error {
	reader := kafka.NewReader(kafka.ReaderConfig{Brokers: []string{d.addr}, Topic: topic, GroupID: group, ErrorLogger: log.Default()})
	repeat(ctx, func() error {
		message, err := reader.FetchMessage(ctx)
		if err != nil {
			return err
		}
		each(record{message.Key, message.Value})
		return reader.CommitMessages(ctx, message)
	})
	return reader.Close()
}
