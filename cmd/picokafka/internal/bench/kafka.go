package bench

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/picokafka/picokafka/cmd/picokafka/internal/endpoint"
	"github.com/picokafka/picokafka/cmd/picokafka/internal/profile"
)

// kafkaTarget uses topics of one partition, with acks=all and no linger or compression.
type kafkaTarget struct {
	topics    []string
	token     *endpoint.Token
	connect   []kgo.Opt
	producers []*kgo.Client
	made      []string
}

func newKafkaTarget(c *Command, connection profile.Connection, topics []string) (*kafkaTarget, error) {
	if *connection.HTTP2 {
		return nil, errors.New("--http2 does not go with --protocol kafka")
	}
	t := &kafkaTarget{topics: topics, token: connection.Token, connect: []kgo.Opt{kgo.SeedBrokers(connection.Endpoints()...)}}
	if *cmp.Or(c.TLS, new(connection.Roots != nil)) {
		t.connect = append(t.connect, kgo.DialTLSConfig(&tls.Config{RootCAs: connection.Roots}))
	}
	if t.token != nil { // SCRAM does not show the secret, even to a broker that is not the token's.
		t.connect = append(t.connect, kgo.SASL(scram.Auth{User: t.token.ID, Pass: t.token.Wire()}.AsSha256Mechanism()))
	}
	options := slices.Concat(t.connect, []kgo.Opt{
		kgo.ProducerLinger(0), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.MaxBufferedRecords(c.InFlight * c.Batch),
		kgo.RecordDeliveryTimeout(max(c.Connection.RetryFor, time.Second)),
	})
	if !c.Producer {
		const asWithIdempotence = 5
		// A retry could store a record twice.
		options = append(options, kgo.DisableIdempotentWrite(), kgo.MaxProduceRequestsInflightPerBroker(asWithIdempotence), kgo.RecordRetries(1))
	}
	for range c.Connections {
		producer, err := kgo.NewClient(options...)
		if err != nil {
			t.close()
			return nil, err
		}
		t.producers = append(t.producers, producer)
	}
	return t, nil
}

// explainSilence is for the first request, whose failure may be that of TLS or of the login.
func (t *kafkaTarget) explainSilence(err error) error {
	switch handshake := endpoint.HandshakeError(err); {
	case handshake != nil:
		return fmt.Errorf("no connection to the Kafka listener (--endpoint, --tls): %w", handshake)
	case errors.Is(err, kerr.SaslAuthenticationFailed):
		return fmt.Errorf("%w%s", err, t.token.Advice(http.StatusUnauthorized, ""))
	case endpoint.DialError(err) != nil:
		return fmt.Errorf("no Kafka listener answers (--endpoint): %w", err)
	case t.token != nil:
		return fmt.Errorf("the Kafka listener (--endpoint) did not take %s: %w; check --tls, or give --token= if it asks for none", t.token, err)
	default:
		return fmt.Errorf("the Kafka listener (--endpoint) did not answer: %w; it may need --tls or --token", err)
	}
}

func (t *kafkaTarget) create(ctx context.Context) error {
	if err := t.producers[0].Ping(ctx); err != nil {
		return t.explainSilence(err)
	}
	req := kmsg.NewPtrCreateTopicsRequest()
	for _, topic := range t.topics {
		req.Topics = append(req.Topics, kmsg.CreateTopicsRequestTopic{Topic: topic, NumPartitions: 1, ReplicationFactor: -1})
	}
	resp, err := req.RequestWith(ctx, t.producers[0])
	if err != nil {
		return err
	}
	for _, topic := range resp.Topics {
		if topic.ErrorCode == 0 {
			t.made = append(t.made, topic.Topic)
		}
		err = cmp.Or(err, kerr.ErrorForCode(topic.ErrorCode))
	}
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		return fmt.Errorf("%w%s", err, t.token.Advice(http.StatusForbidden, ""))
	}
	return err
}

func (t *kafkaTarget) remove(ctx context.Context) error {
	if len(t.made) == 0 {
		return nil
	}
	req := kmsg.NewPtrDeleteTopicsRequest()
	req.TopicNames = t.made
	for _, topic := range t.made {
		req.Topics = append(req.Topics, kmsg.DeleteTopicsRequestTopic{Topic: &topic})
	}
	resp, err := req.RequestWith(ctx, t.producers[0])
	if err != nil {
		return err
	}
	for _, topic := range resp.Topics {
		err = cmp.Or(err, kerr.ErrorForCode(topic.ErrorCode))
	}
	return err
}

func (t *kafkaTarget) writer(number int) func(context.Context, int, [][]byte) error {
	producer := t.producers[number%len(t.producers)]
	return func(ctx context.Context, stream int, values [][]byte) error {
		// ProduceSync would outlast ctx for a record that an idempotent client has sent.
		settled := make(chan error, len(values))
		for _, value := range values {
			producer.Produce(ctx, &kgo.Record{Topic: t.topics[stream], Value: value}, func(_ *kgo.Record, err error) { settled <- err })
		}
		for range values {
			select {
			case <-ctx.Done():
				return context.Cause(ctx)
			case err := <-settled:
				if err != nil {
					return err
				}
			}
		}
		return nil
	}
}

func (t *kafkaTarget) read(ctx context.Context, got func([]byte)) error {
	consumer, err := kgo.NewClient(slices.Concat(t.connect, []kgo.Opt{kgo.ConsumeTopics(t.topics...), kgo.ConsumeResetOffset(kgo.NewOffset().AtStart())})...)
	if err != nil {
		return err
	}
	defer consumer.Close()
	for {
		fetches := consumer.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("read: %w", err)
		}
		fetches.EachRecord(func(record *kgo.Record) { got(record.Value) })
	}
}

func (t *kafkaTarget) close() {
	for _, producer := range t.producers {
		producer.Close()
	}
}
