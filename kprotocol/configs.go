package kprotocol

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/topicconfig"
)

type (
	configEntry   = kmsg.DescribeConfigsResponseResourceConfig
	configSynonym = kmsg.DescribeConfigsResponseResourceConfigConfigSynonym
)

const (
	kafkaRelease = "4.4"

	// configEntryBytes is the memory of an entry with its synonyms.
	configEntryBytes = 256
	// configFramingBytes is an entry's or a synonym's size on the wire, but for its strings.
	configFramingBytes = 12
)

// defaultTopicConfigs is shared by the responses for all topics without
// overrides, and is never changed.
var defaultTopicConfigs = describeTopicConfig(nil)

// unsetSynonyms have no value on a Kafka with default settings, which therefore
// leaves them out of a topic's description.
var unsetSynonyms = []string{"log.flush.interval.ms", "log.retention.ms", "log.roll.jitter.ms", "log.roll.ms"}

var errManyConfigs = refuse(kerr.InvalidRequest, "the response is full: ask for fewer resources at a time")

// describeConfigs (key 32) knows topics and this broker.
func (h *handler) describeConfigs(ctx context.Context, req *kmsg.DescribeConfigsRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.DescribeConfigsResponse)
	h.refresh(ctx)
	// Tools ask for every topic at once, and most topics have only defaults.
	defaults := selectConfigs(defaultTopicConfigs, nil, req)
	room := maxDescribedConfigBytes
	for _, asked := range req.Resources {
		result := kmsg.NewDescribeConfigsResponseResource()
		result.ResourceType, result.ResourceName = asked.ResourceType, asked.ResourceName
		err := errManyConfigs
		if room > 0 {
			var entries []configEntry
			entries, err = h.resourceConfigs(ctx, asked)
			if len(asked.ConfigNames) == 0 && isDefaultTopicConfigs(entries) {
				result.Configs = defaults
			} else {
				result.Configs = selectConfigs(entries, asked.ConfigNames, req)
				room -= configEntryBytes * len(result.Configs)
			}
			room -= configWireBytes(result.Configs)
		}
		result.ErrorCode, result.ErrorMessage = h.outcome(err)
		resp.Resources = append(resp.Resources, result)
	}
	return resp
}

func (h *handler) resourceConfigs(ctx context.Context, asked kmsg.DescribeConfigsRequestResource) ([]configEntry, error) {
	switch name := asked.ResourceName; {
	case asked.ResourceType == kmsg.ConfigResourceTypeTopic:
		topic, err := h.broker.ReadableTopic(ctx, name)
		if err != nil {
			return nil, blameName(name, err)
		}
		return topicConfigs(topic.Config), nil
	case asked.ResourceType != kmsg.ConfigResourceTypeBroker:
		return nil, refuse(kerr.InvalidRequest, "only topics and brokers have configs, not resource type %d", asked.ResourceType)
	}
	if err := checkClusterRead(ctx); err != nil {
		return nil, err
	}
	switch name := asked.ResourceName; {
	case name == "":
		return nil, nil // The cluster-wide dynamic defaults, of which there are none.
	case name != strconv.Itoa(int(h.broker.NodeID())):
		return nil, refuse(kerr.InvalidRequest, "this is broker %d, not %q", h.broker.NodeID(), name)
	default:
		return h.brokerConfigs(), nil
	}
}

// selectConfigs copies the named entries, or all for no name, with the parts
// that the request wants.
func selectConfigs(entries []configEntry, names []string, req *kmsg.DescribeConfigsRequest) []configEntry {
	var selected []configEntry
	if len(names) == 0 {
		selected = make([]configEntry, 0, len(entries))
	}
	for _, entry := range entries {
		if len(names) > 0 && !slices.Contains(names, entry.Name) {
			continue
		}
		if !req.IncludeSynonyms {
			entry.ConfigSynonyms = nil
		}
		if !req.IncludeDocumentation {
			entry.Documentation = nil
		}
		selected = append(selected, entry)
	}
	return selected
}

func configWireBytes(entries []configEntry) (bytes int) {
	for _, entry := range entries {
		bytes += configFramingBytes + len(entry.Name) + len(*entry.Value)
		if entry.Documentation != nil {
			bytes += len(*entry.Documentation)
		}
		for _, synonym := range entry.ConfigSynonyms {
			bytes += configFramingBytes + len(synonym.Name) + len(*synonym.Value)
		}
	}
	return bytes
}

func topicConfigs(config *topicconfig.Config) []configEntry {
	if config == nil {
		return defaultTopicConfigs
	}
	return describeTopicConfig(config)
}

func isDefaultTopicConfigs(entries []configEntry) bool {
	return len(entries) > 0 && &entries[0] == &defaultTopicConfigs[0]
}

func describeTopicConfig(config *topicconfig.Config) []configEntry {
	var entries []configEntry
	for _, from := range config.Describe() {
		entry := newConfigEntry(from.Name, from.Value, kmsg.ConfigType(from.Type), from.Doc)
		if from.Overridden {
			setSource(&entry, kmsg.ConfigSourceDynamicTopicConfig)
		}
		if from.BrokerSynonym != "" && !slices.Contains(unsetSynonyms, from.BrokerSynonym) {
			addDefault(&entry, from.BrokerSynonym, from.Default)
		}
		entries = append(entries, entry)
	}
	return entries
}

// brokerConfigs gives this broker's settings under Kafka's names. One that
// differs from Kafka's default counts as set at start-up.
func (h *handler) brokerConfigs() []configEntry {
	settings := h.broker.Settings()
	entries := []configEntry{
		brokerConfig("node.id", h.broker.NodeID(), -1, "The id of this node."),
		brokerConfig("broker.id", h.broker.NodeID(), -1, "The id of this node."),
		brokerConfig("auto.create.topics.enable", settings.AutoCreateTopics, true, "Whether a Metadata request may create the topics it names."),
		brokerConfig("num.partitions", settings.DefaultPartitions, 1, "The partition count of a topic that is created without one."),
		brokerConfig("default.replication.factor", 1, 1, "Always 1: durability comes from the storage."),
		brokerConfig("max.incremental.fetch.session.cache.slots", maxSessions, 1000, "The most fetch sessions on this node."),
		brokerConfig("max.request.partition.size.limit", maxPagePartitions, 2000, "The most partitions in a DescribeTopicPartitions response."),
		brokerConfig("offsets.topic.num.partitions", broker.GroupPartitions, 50, "The partitions over which groups are spread."),
		brokerConfig("log.dirs", logDir, "", "The name by which DescribeLogDirs calls the object store."),
		brokerConfig("inter.broker.protocol.version", kafkaRelease, "", "The Kafka release whose protocol is served. Some consoles turn features off without it."),
		brokerConfig("delete.topic.enable", true, true, "Topics can always be deleted."),
		brokerConfig("socket.request.max.bytes", h.maxRequestBytes, defaultMaxRequestBytes, "The largest request."),
		brokerConfig("fetch.max.bytes", maxFetchBytes, 55<<20, "The most record bytes in a Fetch response, but for one larger batch."),
		brokerConfig("max.connections", h.maxConnections, 1<<31-1, "The most connections to this node, over Kafka and HTTP together."),
		brokerConfig("transaction.max.timeout.ms", settings.MaxTxnTimeout.Milliseconds(), 900_000, "The longest timeout that a transactional producer may ask for."),
		brokerConfig("connections.max.idle.ms", idleTimeout.Milliseconds(), 600_000, "How long a connection may send nothing."),
	}
	for _, from := range (*topicconfig.Config)(nil).Describe() {
		if from.BrokerSynonym != "" {
			entry := newConfigEntry(from.BrokerSynonym, from.Default, kmsg.ConfigType(from.Type), from.Doc)
			entry.ReadOnly = true
			addDefault(&entry, from.BrokerSynonym, from.Default)
			entries = append(entries, entry)
		}
	}
	slices.SortFunc(entries, func(a, b configEntry) int { return strings.Compare(a.Name, b.Name) })
	return entries
}

func brokerConfig[T bool | int | int32 | int64 | string](name string, value, kafkaDefault T, doc string) configEntry {
	kind := kmsg.ConfigTypeInt
	switch any(value).(type) {
	case bool:
		kind = kmsg.ConfigTypeBoolean
	case string:
		kind = kmsg.ConfigTypeString
	case int64:
		kind = kmsg.ConfigTypeLong
	}
	entry := newConfigEntry(name, fmt.Sprint(value), kind, doc)
	entry.ReadOnly = true
	if value != kafkaDefault {
		setSource(&entry, kmsg.ConfigSourceStaticBrokerConfig)
	}
	if fallback := fmt.Sprint(kafkaDefault); fallback != "" {
		addDefault(&entry, name, fallback)
	}
	return entry
}

func newConfigEntry(name, value string, kind kmsg.ConfigType, doc string) configEntry {
	return configEntry{Name: name, Value: &value, ConfigType: kind, Documentation: &doc, IsDefault: true, Source: kmsg.ConfigSourceDefaultConfig}
}

// setSource marks a value as set. Synonyms go from the value in force down to
// the default.
func setSource(entry *configEntry, source kmsg.ConfigSource) {
	entry.IsDefault, entry.Source = false, source
	entry.ConfigSynonyms = append(entry.ConfigSynonyms, configSynonym{Name: entry.Name, Value: entry.Value, Source: source})
}

func addDefault(entry *configEntry, name, value string) {
	entry.ConfigSynonyms = append(entry.ConfigSynonyms, configSynonym{Name: name, Value: &value, Source: kmsg.ConfigSourceDefaultConfig})
}
