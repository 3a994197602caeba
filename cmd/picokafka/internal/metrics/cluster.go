package metrics

import (
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/cmd/picokafka/internal/certs"
	"github.com/picokafka/picokafka/httpview"
	"github.com/picokafka/picokafka/storage/metalog"
)

// censusLife is how long a census is reused, in multiples of the time that it took.
const censusLife = 200

// census is the figures whose cost grows with the cluster.
type census struct {
	broker.Inventory
	unlisted int
}

type censusCache struct {
	mu    sync.Mutex
	last  census
	until time.Time
}

func (c *censusCache) take(b *broker.Broker) census {
	c.mu.Lock()
	defer c.mu.Unlock()
	if began := time.Now(); began.After(c.until) {
		c.last = census{b.Inventory(), b.UnlistedTopics()}
		c.until = time.Now().Add(min(censusLife*time.Since(began), time.Minute))
	}
	return c.last
}

var nodeStates = []broker.NodeState{broker.NodeStarting, broker.NodeServing, broker.NodeLeaving, broker.NodeSilent, broker.NodeFenced, broker.NodeStopped}

func (s sheet) cluster(n Node, c census) {
	b := n.Broker
	s.with("node", strconv.Itoa(int(b.NodeID())), "cluster_id", strings.ToValidUTF8(b.Settings().ClusterID, "?")).gauge("pico_node_info", "Who this node is.", 1)
	s.flag("pico_ready", "Whether /ready says 200.", n.Serving() && b.Registered())
	nodes, owned, unavailable := map[broker.NodeState]int{}, int64(0), int64(0)
	for _, node := range b.NodeStatuses() {
		if nodes[node.State]++; node.ID == b.NodeID() {
			owned = node.Streams
		} else if _, running := b.Peer(node.ID); !running {
			unavailable += node.Streams
		}
	}
	for _, state := range nodeStates {
		s.with("state", string(state)).gauge("pico_nodes", "The cluster's nodes, as this one sees them.", float64(nodes[state]))
	}
	s.gauge("pico_owned_streams", "Partitions that this node owns.", float64(owned))
	s.gauge("pico_unavailable_streams", "Partitions whose owner is not running.", float64(unavailable))
	s.gauge("pico_streams", "The cluster's partitions.", float64(c.Streams))
	s.gauge("pico_pending_transfers", "Partitions that are moving to another node.", float64(c.Transfers))
	s.gauge("pico_objects", "The cluster's data objects that are in use.", float64(c.Objects))
	s.gauge("pico_object_bytes", "The size of the data objects that are in use.", float64(c.ObjectBytes))
	s.gauge("pico_dead_objects", "Data objects that wait to be deleted.", float64(c.DeadObjects))
	s.gauge("pico_kafka_unlisted_topics", "Streams that --kafka-list-limit keeps out of Kafka's listing of all topics.", float64(c.unlisted))
}

func (s sheet) metadata(f broker.Figures, snapshots metalog.SnapshotStats) {
	log := f.Metadata
	s.gauge("pico_metadata_applied_index", "The last row of the metadata log that this node has applied.", float64(log.Applied))
	s.gauge("pico_metadata_lag_rows", "Rows that the database or a peer is known to have, and this node has not applied.", float64(f.MetadataLag))
	s.gauge("pico_metadata_staleness_seconds", "Time since this node last read a shared metadata log to its head.", log.Staleness.Seconds())
	s.histogram("pico_metadata_commit_duration_seconds", "Time to store and apply a row of the metadata log.", log.Commits)
	const failures, help = "pico_metadata_errors_total", "Calls to the metadata database that failed."
	s.with("operation", "commit").counter(failures, help, log.CommitErrors)
	s.with("operation", "read").counter(failures, help, log.ReadErrors)
	s.with("operation", "heartbeat").counter(failures, help, f.HeartbeatErrors)
	s.counter("pico_metadata_snapshots_total", "Snapshots of the metadata that this node has written.", uint64(snapshots.Taken))
	s.counter("pico_metadata_snapshot_errors_total", "Snapshots that failed.", uint64(snapshots.Failed))
}

func (s sheet) groups(f *httpview.GroupFigures) {
	if s.flag("pico_groups_listed", "Whether the node could list its groups in this scrape.", f.Listed); !f.Listed {
		return
	}
	measured := 0
	for _, g := range f.Groups {
		s := s.with("group", g.ID)
		if s.gauge("pico_group_members", "Members of a group.", float64(g.Members)); g.Lag != nil {
			s.gauge("pico_group_lag_records", "Offsets between a group's commits and the ends of its partitions.", float64(*g.Lag))
			measured++
		}
	}
	s.gauge("pico_groups", "Groups that this node coordinates and the scraper may see.", float64(f.Count))
	s.gauge("pico_groups_without_lag", "Those of them whose lag this scrape lacks.", float64(f.Count-measured))
}

func (s sheet) tls(f certs.Figures) {
	if !f.Expiry.IsZero() {
		s.gauge("pico_tls_certificate_expiry_timestamp_seconds", "The earliest expiry in the chain that is in use.", float64(f.Expiry.Unix()))
	}
	s.flag("pico_tls_files_refused", "Whether the TLS files on disk are bad, so that earlier ones are in use.", f.Refused)
	s.counter("pico_tls_reloads_total", "Reloads of the TLS files that succeeded.", f.Reloads)
	s.counter("pico_tls_reload_errors_total", "Bad versions of the TLS files.", f.ReloadErrors)
	s.counter("pico_tls_handshake_errors_total", "Clients' TLS handshakes that failed or took too long.", f.HandshakeErrors)
}
