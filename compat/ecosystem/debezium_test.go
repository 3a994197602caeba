//go:build realtools

package ecosystem

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/picokafka/picokafka/compat/launch"
)

const ordersTopic = "shop.public.orders"

// shop is a Postgres with one table, which Debezium follows in TestConnectExactlyOnce.
type shop struct {
	postgres *launch.Postgres
	password string
	lastID   int
	events   []string // What Debezium must have published, as describeEvent gives it.
}

func startShop(t *testing.T) *shop {
	t.Helper()
	postgres, err := launch.StartPostgres(deadline(t), "wal_level=logical")
	need(t, err)
	t.Cleanup(postgres.Close)
	s := &shop{postgres: postgres, password: rand.Text(), events: []string{"0: r - old"}}
	check(t, postgres.Exec(deadline(t),
		fmt.Sprintf("CREATE ROLE debezium LOGIN REPLICATION PASSWORD '%s'", s.password),
		"CREATE TABLE orders (id integer PRIMARY KEY, state text NOT NULL)",
		"ALTER TABLE orders REPLICA IDENTITY FULL",
		"GRANT SELECT ON orders TO debezium",
		"CREATE PUBLICATION dbz_publication FOR TABLE orders",
		"INSERT INTO orders VALUES (0, 'old')")) // For the snapshot.
	return s
}

func (s *shop) connector() connectorConfig {
	host, port, _ := net.SplitHostPort(s.postgres.Addr)
	return connectorConfig{
		"connector.class":                "io.debezium.connector.postgresql.PostgresConnector",
		"plugin.name":                    "pgoutput",
		"topic.prefix":                   "shop",
		"database.hostname":              host,
		"database.port":                  port,
		"database.user":                  "debezium",
		"database.password":              s.password,
		"database.dbname":                "postgres",
		"key.converter":                  "org.apache.kafka.connect.json.JsonConverter",
		"key.converter.schemas.enable":   "false",
		"value.converter":                "org.apache.kafka.connect.json.JsonConverter",
		"value.converter.schemas.enable": "false",
	}
}

// change inserts and updates some rows, deletes every second one, and rolls back a change to each of the others.
func (s *shop) change(t *testing.T) {
	t.Helper()
	var statements []string
	for range 20 {
		s.lastID++
		run := func(statement string, events ...string) {
			statements = append(statements, fmt.Sprintf(statement, s.lastID))
			for _, event := range events {
				s.events = append(s.events, fmt.Sprintf("%d: %s", s.lastID, event))
			}
		}
		run("INSERT INTO orders VALUES (%d, 'new')", "c - new")
		run("UPDATE orders SET state = 'paid' WHERE id = %d", "u new paid")
		if s.lastID%2 == 0 {
			run("DELETE FROM orders WHERE id = %d", "d paid -", "tombstone")
		} else {
			run("BEGIN; UPDATE orders SET state = 'lost' WHERE id = %d; ROLLBACK")
		}
	}
	check(t, s.postgres.Exec(deadline(t), statements...))
}

// expectCaptured changes the table. Then every change so far must be there once and in order, over both protocols.
func (s *shop) expectCaptured(t *testing.T, node *launch.Pico) {
	t.Helper()
	topic := readCommitted(t, node.KafkaAddr, ordersTopic)
	topic.atLeast(t, 1) // Changes made before the snapshot would be part of it.
	s.change(t)
	check(t, sameList("events over Kafka", describeEach(topic.all(t, len(s.events)), describeEvent), s.events))
	overHTTP, err := readOverHTTP(deadline(t), node, ordersTopic)
	check(t, err)
	check(t, sameList("events over HTTP", describeEach(overHTTP, describeEvent), s.events))
}

// describeEvent gives the row's id, the operation, and the row's state before and after.
func describeEvent(r *kgo.Record) string {
	var key struct{ ID int }
	if err := json.Unmarshal(r.Key, &key); err != nil {
		return fmt.Sprintf("key %q: %v", r.Key, err)
	}
	if len(r.Value) == 0 {
		return fmt.Sprintf("%d: tombstone", key.ID)
	}
	var event struct {
		Op            string
		Before, After struct{ State string }
	}
	if err := json.Unmarshal(r.Value, &event); err != nil {
		return fmt.Sprintf("value %q: %v", r.Value, err)
	}
	return fmt.Sprintf("%d: %s %s %s", key.ID, event.Op, cmp.Or(event.Before.State, "-"), cmp.Or(event.After.State, "-"))
}

// readOverHTTP returns the keys and values of a topic that one page can hold.
func readOverHTTP(ctx context.Context, node *launch.Pico, topic string) ([]*kgo.Record, error) {
	page, err := askAsRoot[[]struct{ Key, Body string }](ctx, node, http.MethodGet, node.URL("/"+topic+"?bytes=0"), nil)
	records := make([]*kgo.Record, len(page))
	for i, record := range page {
		records[i] = kgo.KeyStringRecord(record.Key, record.Body)
	}
	return records, err
}
