package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	roomPrefix  = "chat.rooms." // The streams under /chat/rooms/.
	countsTopic = "chat-counts" // The stream /chat-counts, which the page reads.
	// discovery is how soon a new room is noticed.
	discovery = time.Second
)

type counts struct {
	Total int            `json:"total"`
	Rooms map[string]int `json:"rooms"`
}

// count reads every room from its start, as it would from any Kafka broker.
func count(ctx context.Context, brokers []string) error {
	client, err := kgo.NewClient(
		kgo.SeedBrokers(brokers...),
		kgo.ConsumeRegex(), kgo.ConsumeTopics("^"+regexp.QuoteMeta(roomPrefix)),
		kgo.MetadataMinAge(discovery), kgo.MetadataMaxAge(discovery),
		kgo.DefaultProduceTopic(countsTopic), kgo.AllowAutoTopicCreation(),
	)
	if err != nil {
		return err
	}
	defer client.Close()

	seen := counts{Rooms: map[string]int{}}
	for {
		fetches := client.PollFetches(ctx)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		fetches.EachError(func(topic string, _ int32, err error) { fmt.Fprintln(os.Stderr, "reading", topic, err) })
		if fetches.NumRecords() == 0 {
			continue
		}
		fetches.EachRecord(func(record *kgo.Record) {
			seen.Total++
			seen.Rooms[strings.TrimPrefix(record.Topic, roomPrefix)]++
		})
		value, err := json.Marshal(seen)
		if err != nil {
			return err
		}
		fmt.Printf("%s\n", value)
		client.Produce(ctx, &kgo.Record{Value: value}, nil) // If one is lost, the next replaces it.
	}
}
