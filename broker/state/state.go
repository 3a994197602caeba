// Package state is the cluster's metadata as a pure value: the engine's
// catalog, and the topics, nodes, transactions, schemas and tokens on top of it.
//
// Invariants:
//   - Applying a command does no I/O, reads no clock and draws no random number,
//     so every node replays the log to the same state.
//   - A rejected command changes nothing, and a fenced session's are all rejected.
//   - A topic and its streams come and go in one command.
//   - No two topics share an id, a path or a Kafka name.
//   - The path of a deleted topic stays taken for as long as it has forks.
//   - A transaction is decided once, and is over only when each of its streams
//     has been reported as marked, or deleted.
//   - A published View, and every Topic and Txn in it, never changes.
package state

import (
	"bytes"
	"errors"
	"iter"
	"maps"
	"strings"
	"sync"

	"github.com/tidwall/btree"

	"github.com/picokafka/picokafka/broker/topicconfig"
	"github.com/picokafka/picokafka/storage/catalog"
)

// Reasons for rejecting a command.
var (
	ErrTopicExists       = errors.New("topic already exists")
	ErrNoTopic           = errors.New("no such topic")
	ErrInvalidPartitions = errors.New("invalid number of partitions")
	ErrNoNode            = errors.New("no such node")
	ErrNodeInUse         = errors.New("the node is still in use")
)

// MaxPartitions is the most partitions that a topic can have. Stored commands are held to it, so it may only rise.
const MaxPartitions = 100_000

// Topic is a named list of streams.
type Topic struct {
	ID          [16]byte
	Name        string // For Kafka. Empty if Kafka cannot see the topic.
	Path        string // For HTTP.
	ContentType string
	Config      *topicconfig.Config
	Fork        *Fork // Nil unless it is one.

	life    *life
	streams []catalog.StreamID
	// derived says that Name was made from Path, and nobody asked for it.
	derived bool
}

// Partitions is the number of partitions.
func (t *Topic) Partitions() int32 { return int32(len(t.streams)) }

// Streams returns the partitions' streams, which the caller must not change.
func (t *Topic) Streams() []catalog.StreamID { return t.streams }

// View is the state after some command.
type View struct {
	Catalog *catalog.Catalog

	nodes        map[int32]Node
	imbalance    uint64 // See Imbalance.
	renames      uint64 // See Renames.
	groupStreams []catalog.StreamID
	byID         *btree.BTreeG[*Topic]
	byPath       *btree.BTreeG[*Topic]
	byName       *btree.BTreeG[*Topic] // Those with a Name.
	listing      *btree.BTreeG[*Topic] // The same: derived names last, then oldest first.
	mortal       *btree.BTreeG[*Topic] // Those with a deadline.
	tended       *btree.BTreeG[*Topic] // Those whose config removes records, oldest first.
	lineage      lineage
	txns         txnTable
	registry     *Registry
	tokens       tokenTable
}

func newView() *View {
	index := func(less func(a, b *Topic) bool) *btree.BTreeG[*Topic] {
		return btree.NewBTreeGOptions(less, btree.Options{NoLocks: true})
	}
	return &View{
		registry: newRegistry(),
		tokens:   newTokenTable(),

		Catalog: catalog.New(),
		txns:    newTxnTable(),
		mortal:  index(byDeadline),
		tended:  index(func(a, b *Topic) bool { return a.streams[0] < b.streams[0] }),
		lineage: newLineage(),
		nodes:   map[int32]Node{},
		byID:    index(func(a, b *Topic) bool { return bytes.Compare(a.ID[:], b.ID[:]) < 0 }),
		byPath:  index(func(a, b *Topic) bool { return a.Path < b.Path }),
		byName:  index(func(a, b *Topic) bool { return a.Name < b.Name }),
		listing: index(func(a, b *Topic) bool {
			if a.derived != b.derived {
				return b.derived
			}
			return a.streams[0] < b.streams[0]
		}),
	}
}

func (v *View) clone() *View {
	return &View{
		Catalog: v.Catalog.Clone(), nodes: maps.Clone(v.nodes), imbalance: v.imbalance, renames: v.renames, groupStreams: v.groupStreams,
		byID: v.byID.Copy(), byPath: v.byPath.Copy(), byName: v.byName.Copy(), listing: v.listing.Copy(), txns: v.txns.clone(),
		mortal: v.mortal.Copy(), tended: v.tended.Copy(), lineage: v.lineage.clone(), registry: v.registry, tokens: v.tokens.clone(),
	}
}

// TopicByID returns nil if there is no such topic.
func (v *View) TopicByID(id [16]byte) *Topic { return get(v.byID, Topic{ID: id}) }

// TopicByName returns nil if there is no such topic.
func (v *View) TopicByName(name string) *Topic { return get(v.byName, Topic{Name: name}) }

// TopicByPath returns nil if there is no such topic.
func (v *View) TopicByPath(path string) *Topic { return get(v.byPath, Topic{Path: path}) }

// probes spares each lookup the allocation of its key, which escapes to the index's comparison.
var probes = sync.Pool{New: func() any { return new(Topic) }}

func get(index *btree.BTreeG[*Topic], key Topic) *Topic {
	probe, _ := probes.Get().(*Topic)
	*probe = key
	t, _ := index.Get(probe)
	probes.Put(probe)
	return t
}

// TopicsByPath yields, in path order, the topics under prefix that come after after.
func (v *View) TopicsByPath(prefix, after string) iter.Seq[*Topic] {
	return func(yield func(*Topic) bool) {
		v.byPath.Ascend(&Topic{Path: max(prefix, after)}, func(t *Topic) bool {
			return strings.HasPrefix(t.Path, prefix) && (t.Path == after || yield(t))
		})
	}
}

// TendedTopics yields those that have retention or compaction, so that upkeep need not look at the rest.
func (v *View) TendedTopics() iter.Seq[*Topic] { return v.tended.Scan }

// KafkaTopics returns every topic whose name was asked for, and then the oldest
// others while all have at most limit partitions. It also counts those it left out.
func (v *View) KafkaTopics(limit int) (topics []*Topic, omitted int) {
	for t := range v.listing.Scan {
		if limit -= len(t.streams); t.derived && limit < 0 {
			break
		}
		topics = append(topics, t)
	}
	return topics, v.listing.Len() - len(topics)
}

// GroupStreams returns the partitions of the hidden topic that holds consumer
// groups, which the caller must not change.
func (v *View) GroupStreams() []catalog.StreamID { return v.groupStreams }

// put adds t, or replaces an older version of it that has the same names, config and deadline.
func (v *View) put(t *Topic) {
	v.byID.Set(t)
	v.byPath.Set(t)
	v.lineage.link(t.ID, t.Fork)
	if t.life != nil {
		v.mortal.Set(t)
	}
	if t.Config.Cleanup().Removes() {
		v.tended.Set(t)
	}
	if t.Name != "" {
		v.byName.Set(t)
		v.listing.Set(t)
	}
}

func (v *View) replace(old, t *Topic) {
	v.remove(old)
	v.put(t)
}

// delete removes a topic and its streams at time now.
func (v *View) delete(t *Topic, now int64) {
	v.remove(t)
	v.lineage.bury(tombstone{id: t.ID, path: t.Path, fork: t.Fork})
	for _, stream := range t.streams {
		v.Catalog.DeleteStream(stream, now)
	}
	v.settleDeleted(now)
}

func (v *View) remove(t *Topic) {
	if t.life != nil {
		v.mortal.Delete(t)
	}
	v.tended.Delete(t)
	v.byID.Delete(t)
	v.byPath.Delete(t)
	if t.Name != "" {
		v.byName.Delete(t)
		v.listing.Delete(t)
	}
}
