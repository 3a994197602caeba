package kprotocol

import (
	"log/slog"
	"time"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/groups"
)

// handler translates the requests of one connection, one at a time.
type handler struct {
	broker           *broker.Broker
	groups           *groups.Coordinator
	log              *slog.Logger
	observer         observer
	apis             apiTable
	maxRequestBytes  int
	maxMetadataBytes int
	maxConnections   int

	refusedStarts refusedStarts

	clientID   string // Of the request being handled.
	clientHost string // As Kafka prints it: "/127.0.0.1".
}

func milliseconds(n int32) time.Duration { return time.Duration(n) * time.Millisecond }
