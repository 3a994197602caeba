package kprotocol

import "time"

// The limits that docs/limits.md states. Those of a request's shape are in
// package shape.

const (
	// maxPendingProduces limits a connection's unanswered Produce requests.
	maxPendingProduces = 128
	// maxBuilders limits the responses of unforeseeable size that are built at a time.
	maxBuilders = 4
	// maxTopicsPerChange limits a request that creates, grows, alters or deletes topics.
	maxTopicsPerChange = 10_000
	// maxNewPartitions limits what one request that creates or grows topics adds.
	maxNewPartitions = 100_000
	// maxPagePartitions limits a DescribeTopicPartitions response, as in Kafka.
	maxPagePartitions = 2000
	// maxRefusedStarts limits the refused first batches that a connection remembers.
	maxRefusedStarts = 1024
)

// Connections that have yet to log in.
const (
	maxLoggingIn = 1000
	// loginGrace is how long one of them is safe from a newcomer that finds no room.
	loginGrace   = time.Second
	loginTimeout = 10 * time.Second
	// maxLoginFrameBytes fits the read buffer, so such a frame takes no shared memory.
	maxLoginFrameBytes = 4 << 10
	maxLoginRequests   = 8
)

// The cache of fetch sessions.
const (
	maxSessions   = 10_000
	sessionBudget = 256 << 20
	// sessionBytes and sessionPartitionBytes are what a session is charged, but
	// for the names of its topics.
	sessionBytes          = 1 << 10
	sessionPartitionBytes = 512
	// sessionGrace is how long a session is safe from eviction, once made. After
	// as long without use, any other may displace it.
	sessionGrace = 2 * time.Minute
)

// Sizes of one request or response.
const (
	defaultMaxRequestBytes = 100 << 20
	// maxOtherRequestBytes limits requests other than Produce, which are copied.
	maxOtherRequestBytes = 32 << 20
	// maxFetchBytes limits the records of a response, but for one larger batch.
	maxFetchBytes = 16 << 20
	// maxMetadataBytes limits the topics of a Metadata response, and with that
	// every listing of all topics.
	maxMetadataBytes = 64 << 20
	// maxDescribedConfigBytes limits the entries of a DescribeConfigs response.
	maxDescribedConfigBytes = 96 << 20
	maxErrorMessageBytes    = 1 << 10
)

// Memory that each connection has to itself.
const (
	// readBufferBytes holds a small frame whole.
	readBufferBytes = 8 << 10
	// allowanceBytes covers decoded requests and their responses.
	allowanceBytes = 64 << 10
)

// Memory that all connections share. Each budget's use is told in type memory.
const (
	largeFrameBytes    = 2 << 20
	produceFrameBudget = 64 << 20
	otherFrameBudget   = 16 << 20
	largeFrameBudget   = 128 << 20
	idleFrameBytes     = 64 << 20
	decodedBudget      = 128 << 20
	waitingBudget      = 128 << 20
	recordBudget       = 128 << 20
	metadataBudget     = 128 << 20
	responseBudget     = 128 << 20
)

const (
	// idleTimeout closes a connection that sends nothing.
	idleTimeout = 10 * time.Minute
	// stallTimeout is the period in which a frame under way, in either
	// direction, must make progress, and transferTimeout the time it has in all.
	stallTimeout    = 15 * time.Second
	transferTimeout = 2 * time.Minute
	// paceGrace is how far a request may lag the pace that transferTimeout sets.
	paceGrace = 5 * time.Second
	// lingerTimeout is how long a closing connection lets its last response travel.
	lingerTimeout = 250 * time.Millisecond

	// handlerTimeout limits a request that is not meant to wait.
	handlerTimeout = 30 * time.Second
	// frameBudgetWait is how long a request queues to be read. Clients give up by then,
	// which goes unnoticed while nothing is read.
	frameBudgetWait = 30 * time.Second
	// minRequestTimeout and maxWait clamp the times that clients ask for.
	minRequestTimeout = time.Second
	maxWait           = 5 * time.Minute
	// crowdedWait is all that a request may wait when waitingBudget is spent.
	crowdedWait = time.Second
	// fetchReadTimeout ends a hanging read well before clients give up on the request.
	fetchReadTimeout = 10 * time.Second
	// recordBudgetWait is how long a fetch queues before it goes without records.
	recordBudgetWait = 5 * time.Second
)
