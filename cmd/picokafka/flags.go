package main

import (
	"cmp"
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/cmd/picokafka/internal/report"
	"github.com/picokafka/picokafka/httpview"
	"github.com/picokafka/picokafka/storage"
)

type serveFlags struct {
	NodeID    int32  `group:"Identity" default:"1" help:"This node's id. Kafka clients see it as the broker id."`
	NodeEpoch int64  `group:"Identity" placeholder:"N" help:"Fencing token, which must rise at each start. By default the time in milliseconds."`
	ClusterID string `group:"Identity" default:"picomq" help:"The cluster id that Kafka clients see."`
	Slots     int32  `group:"Identity" default:"1" help:"This node's weight: its share of the cluster's partitions. 0 takes none."`

	HeartbeatIntervalSec seconds `group:"Cluster" default:"1" help:"How often the node tells its peers that it is alive."`
	NodeTimeoutSec       seconds `group:"Cluster" default:"4" help:"How long a node may be silent before its peers take its partitions."`

	Listen              string  `group:"Listeners" default:"127.0.0.1:4437" help:"Where streams are served over HTTP."`
	HTTPAddress         string  `group:"Listeners" name:"http-address" placeholder:"URL" help:"The URL at which clients reach this node. By default that of --listen."`
	AdminListen         string  `group:"Listeners" default:"127.0.0.1:9090" help:"Where the admin API, /health and /ready are served."`
	AdminAddress        string  `group:"Listeners" placeholder:"URL" help:"The URL at which other nodes reach the admin listener. By default that of --admin-listen."`
	NoAdmin             bool    `group:"Listeners" help:"Do not open the admin listener."`
	KafkaListen         string  `group:"Listeners" default:"127.0.0.1:9092" help:"Where Kafka is served."`
	KafkaAdvertise      string  `group:"Listeners" placeholder:"HOST:PORT" help:"The address that Kafka clients are told to use. By default that of --kafka-listen."`
	NoKafka             bool    `group:"Listeners" help:"Do not open the Kafka listener."`
	Backlog             int     `group:"Listeners" default:"1024" help:"Connections that may wait to be accepted, on each listener."`
	MaxConnections      int     `group:"Listeners" default:"65536" help:"The most connections of Kafka and stream clients together. Lowered to fit the limit on open files."`
	InsecureAllowRemote bool    `group:"Listeners" help:"Allow a listener beyond loopback although it asks for no token."`
	ShutdownDrainSec    seconds `group:"Listeners" default:"0" help:"How long /ready fails before the listeners close at a stop."`
	ShutdownTimeoutSec  seconds `group:"Listeners" default:"10" help:"How long a stop waits for each of its hand-over, requests in flight and the last flush."`

	Auth                   requirement  `group:"Security" default:"off" enum:"off,required" help:"Whether both HTTP listeners ask for a token: off or required."`
	KafkaAuth              requirement  `group:"Security" default:"off" enum:"off,required" help:"Whether Kafka clients must log in with a token, by SASL: off or required."`
	AuthBootstrapToken     string       `group:"Security" placeholder:"TOKEN" help:"A token to store with every right, unless it is there. Other users can see flags, so prefer the file."`
	AuthBootstrapTokenFile string       `group:"Security" placeholder:"FILE" help:"A file that holds that token."`
	AllowedHosts           allowedHosts `group:"Security" placeholder:"NAME,..." help:"The names by which HTTP clients may call this node, besides its own, or * for all. By default all, but on an open loopback listener."`

	TLSCertificate         string  `group:"TLS" name:"tls-certificate" placeholder:"FILE" help:"The PEM certificate chain of every listener. The TLS files are reloaded when they change, and on SIGHUP."`
	TLSKey                 string  `group:"TLS" name:"tls-key" placeholder:"FILE" help:"Its PEM private key."`
	TLSCACertificate       string  `group:"TLS" name:"tls-ca-certificate" placeholder:"FILE" help:"PEM roots to trust in calls to other nodes, besides the system's."`
	TLSHandshakeTimeoutSec seconds `group:"TLS" name:"tls-handshake-timeout-sec" default:"10" help:"How long a client may take over its handshake."`

	LogFormat string `group:"Logs" default:"text" enum:"text,json" help:"The form of the log on standard error: text or json."`
	LogLevel  string `group:"Logs" default:"info" enum:"debug,info,warn,error" help:"The least that is logged: debug, info, warn or error."`

	storageFlags `embed:""`

	SchemaRegistry string `group:"Storage" placeholder:"URI" help:"A bucket, in the form of --storage, that gets a copy of each schema file, and whose files are imported."`

	WALCacheSize        byteSize `group:"Engine" name:"wal-cache-size" default:"200MiB" help:"Memory for the newest records, those not yet in data objects among them."`
	BlockCacheSize      byteSize `group:"Engine" default:"100MiB" help:"Memory for blocks read from data objects."`
	WALUploadThreshold  byteSize `group:"Engine" name:"wal-upload-threshold" placeholder:"SIZE" help:"Bytes in the WAL that start a flush: 100MiB, but at most 2/5 of the WAL cache."`
	WALUploadIntervalMs int64    `group:"Engine" name:"wal-upload-interval-ms" default:"30000" help:"Also flush this often. 0 turns that off."`

	UpkeepIntervalSec seconds  `group:"Engine" default:"10" help:"How often retention, compaction, merging and deletion run."`
	UpkeepMemorySize  byteSize `group:"Engine" default:"96MiB" help:"Memory for compaction and merging while they run."`
	DeleteGraceSec    seconds  `group:"Engine" default:"60" help:"How long an object that is no longer needed stays in the bucket."`

	AutoCreateTopics             bool     `group:"Kafka" default:"true" negatable:"" help:"Create a topic when a client first asks for it."`
	DefaultPartitions            int32    `group:"Kafka" default:"1" help:"Partitions of a topic that is created without a number."`
	KafkaListLimit               int      `group:"Kafka" default:"50000" help:"Size at which a listing of all topics stops taking streams made over HTTP."`
	KafkaMaxRequestSize          byteSize `group:"Kafka" default:"100MiB" help:"The largest Kafka request."`
	MaxGroups                    int      `group:"Kafka" default:"100000" help:"The most consumer groups on this node."`
	MaxPartitions                int      `group:"Kafka" default:"10000000" help:"The most partitions of all topics and streams together."`
	TransactionMaxTimeoutMs      int64    `group:"Kafka" default:"900000" help:"The longest timeout that a transactional producer may ask for."`
	GroupInitialRebalanceDelayMs int64    `group:"Kafka" default:"3000" help:"How long an empty group waits for more members before it rebalances."`

	GroupConsumerHeartbeatIntervalMs int64 `group:"Kafka" default:"5000" help:"How often a member with group.protocol=consumer is told to send a heartbeat."`
	GroupConsumerSessionTimeoutMs    int64 `group:"Kafka" default:"45000" help:"How long such a member may be silent before it loses its partitions."`

	Protocol           string   `group:"HTTP" default:"pico" enum:"pico,ds" help:"The protocol at /: pico, or ds for Durable Streams. Both are always under /_pico/ and /_ds/."`
	MaxRequestSize     byteSize `group:"HTTP" default:"32MiB" help:"The largest HTTP request body."`
	MaxChunkSize       byteSize `group:"HTTP" default:"64KiB" help:"Bytes of records in a read that names no limit."`
	Routing            string   `group:"HTTP" default:"redirect" enum:"redirect,local" help:"For a stream of another node: redirect the client to it, or serve it here (local) by forwarding."`
	LongPollTimeoutSec seconds  `group:"HTTP" default:"25" help:"How long a long poll waits for records."`
	SSEMaxDurationSec  seconds  `group:"HTTP" name:"sse-max-duration-sec" default:"55" help:"How long server-sent events go on before the client must connect again."`

	CORSOrigins httpview.Origins `group:"HTTP" name:"cors-origins" placeholder:"ORIGIN,..." help:"The origins whose pages may use streams and the admin API, or * for all. By default those on loopback."`
}

// storageFlags say where a cluster keeps what it stores.
type storageFlags struct {
	MetaURL string `group:"Storage" name:"meta-url" default:"sqlite:./data/meta.db" help:"The metadata database: sqlite:PATH, sqlite::memory: or postgres://USER@HOST/DATABASE."`
	Storage string `group:"Storage" default:"-2@file://./objects" help:"The bucket for data: file://DIR, s3://BUCKET or mem://."`
	WAL     string `group:"Storage" name:"wal" placeholder:"URI" help:"Where the write-ahead log is, in the form of --storage or as postgres://USER@HOST/DATABASE. By default in that bucket."`
}

const (
	maxClusterIDBytes = 255
	maxHeartbeatSec   = 600
	maxHandshakeSec   = 600
	maxCacheBytes     = 1 << 40
	minRequestBytes   = 1 << 10
	minPeriodSec      = 0.01
	maxWait           = 24 * time.Hour
)

// check refuses values that are of the right type but cannot work.
func (f *serveFlags) check() error {
	return cmp.Or(
		within("--node-id", f.NodeID, 0, math.MaxInt32),
		within("--node-epoch", f.NodeEpoch, 0, math.MaxInt64-1),
		within("the length of --cluster-id", len(f.ClusterID), 1, maxClusterIDBytes),
		within("--slots", f.Slots, 0, broker.MaxSlots),
		within("--heartbeat-interval-sec", f.HeartbeatIntervalSec, minPeriodSec, maxHeartbeatSec),
		within("--node-timeout-sec, which must exceed --heartbeat-interval-sec,", f.NodeTimeoutSec, f.HeartbeatIntervalSec+minPeriodSec, seconds(maxWait.Seconds())),
		within("--backlog", f.Backlog, 1, math.MaxInt32),
		within("--max-connections", f.MaxConnections, 1, math.MaxInt32),
		within("--shutdown-drain-sec", f.ShutdownDrainSec, 0, seconds(maxWait.Seconds())),
		within("--shutdown-timeout-sec", f.ShutdownTimeoutSec, 0, seconds(maxWait.Seconds())),
		within("--wal-cache-size", f.WALCacheSize, storage.MinCacheBytes, maxCacheBytes),
		within("--block-cache-size", f.BlockCacheSize, storage.MinCacheBytes, maxCacheBytes),
		within("--wal-upload-threshold, which --wal-cache-size limits,", f.WALUploadThreshold, 0, f.WALCacheSize),
		within("--wal-upload-interval-ms", f.WALUploadIntervalMs, 0, maxWait.Milliseconds()),
		within("--upkeep-interval-sec", f.UpkeepIntervalSec, minPeriodSec, seconds(maxWait.Seconds())),
		within("--upkeep-memory-size", f.UpkeepMemorySize, storage.MinCacheBytes, storage.MaxUpkeepBytes),
		within("--delete-grace-sec", f.DeleteGraceSec, minPeriodSec, seconds(maxWait.Seconds())),
		within("--default-partitions", f.DefaultPartitions, 1, broker.MaxPartitions),
		within("--kafka-list-limit", f.KafkaListLimit, 0, math.MaxInt32),
		within("--kafka-max-request-size", f.KafkaMaxRequestSize, minRequestBytes, storage.MaxBatchBytes),
		within("--max-groups", f.MaxGroups, 1, math.MaxInt32),
		within("--max-partitions", f.MaxPartitions, 1, math.MaxInt32),
		within("--transaction-max-timeout-ms", f.TransactionMaxTimeoutMs, 1, broker.TxnIDExpiry.Milliseconds()),
		within("--group-initial-rebalance-delay-ms", f.GroupInitialRebalanceDelayMs, 0, maxWait.Milliseconds()),
		within("--group-consumer-heartbeat-interval-ms", f.GroupConsumerHeartbeatIntervalMs, 1, maxWait.Milliseconds()-1),
		within("--group-consumer-session-timeout-ms, which must exceed --group-consumer-heartbeat-interval-ms,",
			f.GroupConsumerSessionTimeoutMs, f.GroupConsumerHeartbeatIntervalMs+1, maxWait.Milliseconds()),
		within("--max-request-size", f.MaxRequestSize, minRequestBytes, storage.MaxBatchBytes),
		within("--max-chunk-size", f.MaxChunkSize, 1, storage.MaxBatchBytes),
		within("--long-poll-timeout-sec", f.LongPollTimeoutSec, minPeriodSec, seconds(maxWait.Seconds())),
		within("--sse-max-duration-sec", f.SSEMaxDurationSec, minPeriodSec, seconds(maxWait.Seconds())),
		within("--tls-handshake-timeout-sec", f.TLSHandshakeTimeoutSec, minPeriodSec, maxHandshakeSec),
		f.checkTLS(),
		f.checkAddresses(),
	)
}

func within[N cmp.Ordered](name string, value, least, most N) error {
	return report.Within(name, value, least, most)
}

func (f *serveFlags) limits() storage.Limits {
	return storage.Limits{
		TailCacheBytes:  int64(f.WALCacheSize),
		BlockCacheBytes: int64(f.BlockCacheSize),
		FlushBytes:      int64(f.WALUploadThreshold),
		FlushInterval:   time.Duration(f.WALUploadIntervalMs) * time.Millisecond,
		UpkeepInterval:  f.UpkeepIntervalSec.duration(),
		UpkeepBytes:     int64(f.UpkeepMemorySize),
		DeleteGrace:     f.DeleteGraceSec.duration(),
	}
}

// requirement says whether a listener asks for tokens.
type requirement string

const required requirement = "required"

// seconds may have a fraction.
type seconds float64

func (s seconds) duration() time.Duration { return time.Duration(float64(s) * float64(time.Second)) }

// byteSize is a count of bytes, which may be written with KiB, MiB or GiB.
type byteSize int64

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *byteSize) UnmarshalText(text []byte) error {
	digits, shift := string(text), 0
	for i, unit := range []string{"KiB", "MiB", "GiB"} {
		if rest, ok := strings.CutSuffix(string(text), unit); ok {
			digits, shift = strings.TrimSpace(rest), 10*(i+1)
		}
	}
	count, err := strconv.ParseUint(digits, 10, 63-shift)
	if err != nil {
		return errors.New("it is not a size: give a whole number of bytes, KiB, MiB or GiB")
	}
	*s = byteSize(count << shift)
	return nil
}
