package kprotocol

import (
	"context"
	"maps"
	"regexp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// softwareLabel is Kafka's rule for a client's name and version.
var softwareLabel = regexp.MustCompile(`^[[:alnum:]]([[:alnum:].-]*[[:alnum:]])?$`)

const (
	// librdkafkaAPIVersions is the version at which librdkafka asks.
	librdkafkaAPIVersions = 3
	// firstAPIVersionsWithLevelZero may say that a feature can be turned off.
	firstAPIVersionsWithLevelZero = 4
	// firstProduceWithBatches is the first whose clients send the format that is stored.
	firstProduceWithBatches = 3

	// featuresEpoch must rise when a level does, since clients keep the newest.
	featuresEpoch = 1
)

// feature switches clients to a newer protocol, once its API has the version.
type feature struct {
	name    string
	level   int16
	key     kmsg.Key
	version int16
}

var features = []feature{
	{"group.version", 1, kmsg.ConsumerGroupHeartbeat, 1},
	{"transaction.version", 2, kmsg.EndTxn, 5},
}

// apiVersions (key 18).
func (h *handler) apiVersions(_ context.Context, req *kmsg.ApiVersionsRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.ApiVersionsResponse)
	if resp.ErrorCode = h.code(h.checkAPIVersions(req)); resp.ErrorCode != 0 {
		return resp
	}
	for _, key := range slices.Sorted(maps.Keys(h.apis)) {
		row := h.apis[key].advertised()
		// Older clients are better told at once than refused batch by batch. But
		// librdkafka compresses only if it sees Produce v0.
		if key == kmsg.Produce && req.Version != librdkafkaAPIVersions {
			row.MinVersion = firstProduceWithBatches
		}
		resp.ApiKeys = append(resp.ApiKeys, row)
	}
	resp.FinalizedFeaturesEpoch = featuresEpoch
	for _, f := range features {
		if api := h.apis[f.key]; api == nil || !api.supports(f.version) {
			continue
		}
		if req.Version >= firstAPIVersionsWithLevelZero {
			resp.SupportedFeatures = append(resp.SupportedFeatures, kmsg.ApiVersionsResponseSupportedFeature{Name: f.name, MaxVersion: f.level})
		}
		resp.FinalizedFeatures = append(resp.FinalizedFeatures, kmsg.ApiVersionsResponseFinalizedFeature{Name: f.name, MinVersionLevel: f.level, MaxVersionLevel: f.level})
	}
	return resp
}

// checkAPIVersions sends a client back to its seeds if it meant to reach another
// node, whose address this one has taken over (KIP-1242).
func (h *handler) checkAPIVersions(req *kmsg.ApiVersionsRequest) error {
	switch {
	case req.Version >= 3 && (!softwareLabel.MatchString(req.ClientSoftwareName) || !softwareLabel.MatchString(req.ClientSoftwareVersion)):
		return kerr.InvalidRequest
	case req.Version < 5, req.ClusterID == nil && req.NodeID == noNode:
		return nil
	case req.ClusterID == nil, req.NodeID == noNode:
		return kerr.InvalidRequest
	case *req.ClusterID != h.broker.Settings().ClusterID, req.NodeID != h.broker.NodeID():
		return kerr.RebootstrapRequired
	default:
		return nil
	}
}

// unsupportedAPIVersions tells a newer client, in the v0 layout that all can
// read, at which version to ask again.
func (h *handler) unsupportedAPIVersions() kmsg.Response {
	resp := kmsg.NewPtrApiVersionsResponse()
	resp.ErrorCode = kerr.UnsupportedVersion.Code
	resp.ApiKeys = append(resp.ApiKeys, h.apis[kmsg.ApiVersions].advertised())
	return resp
}

func (a *api) advertised() kmsg.ApiVersionsResponseApiKey {
	return kmsg.ApiVersionsResponseApiKey{ApiKey: a.key.Int16(), MinVersion: a.minVersion, MaxVersion: a.maxVersion}
}
