package main

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/IBM/sarama"
)

func (d saramaDriver) copy(ctx context.Context, job copyJob) error {
	config := saramaConfig()
	config.Producer.Transaction.ID = job.group
	config.Producer.Idempotent = true
	config.Producer.RequiredAcks = sarama.WaitForAll
	config.Net.MaxOpenRequests = 1
	config.Consumer.IsolationLevel = sarama.ReadCommitted
	config.Consumer.Offsets.AutoCommit.Enable = false
	producer, err := sarama.NewSyncProducer([]string{d.addr}, config)
	if err != nil {
		return err
	}
	defer producer.Close()

	ctx, leave := context.WithCancel(ctx)
	defer leave()
	var (
		mu      sync.Mutex
		read    = consumed{next: map[int32]*sarama.PartitionOffsetMetadata{}}
		copyErr error
	)
	err = d.join(ctx, config, job.source, job.group, func(session sarama.ConsumerGroupSession, m *sarama.ConsumerMessage) {
		mu.Lock()
		defer mu.Unlock()
		read.records = append(read.records, record{m.Key, m.Value})
		read.next[m.Partition] = &sarama.PartitionOffsetMetadata{Partition: m.Partition, Offset: m.Offset + 1}
		if len(read.records) == job.count {
			copyErr = transact(producer, job, read, sarama.NewConsumerGroupMetadataFromSession(session, job.group, nil))
			leave()
		}
	})
	return errors.Join(copyErr, err)
}

type consumed struct {
	records []record
	next    map[int32]*sarama.PartitionOffsetMetadata
}

// transact writes what was read, and its offsets, in one transaction for each outcome.
func transact(producer sarama.SyncProducer, job copyJob, read consumed, member *sarama.ConsumerGroupMetadata) error {
	offsets := map[string][]*sarama.PartitionOffsetMetadata{job.source: slices.Collect(maps.Values(read.next))}
	for _, outcome := range job.outcomes {
		if err := producer.BeginTxn(); err != nil {
			return err
		}
		if err := send(producer, job.target, read.records); err != nil {
			return err
		}
		if err := producer.AddOffsetsToTxnWithGroupMetadata(offsets, member); err != nil {
			return err
		}
		end := producer.AbortTxn
		if outcome == "commit" {
			end = producer.CommitTxn
		}
		if err := end(); err != nil {
			return err
		}
	}
	return nil
}
