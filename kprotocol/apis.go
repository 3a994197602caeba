package kprotocol

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// api is one row of the table that both dispatch and ApiVersions read.
type api struct {
	key                    kmsg.Key
	minVersion, maxVersion int16
	// waits marks a handler that blocks until something else happens. Its
	// context has no timeout, and ends when the client hangs up or Shutdown
	// begins. Other handlers are left to finish, within handlerTimeout.
	waits bool
	// serve answers the request. An error closes the connection.
	serve func(ctx context.Context, c *conn, req *request) error
}

type apiTable map[kmsg.Key]*api

// newAPITable lists what is served. Minimum versions are low because
// librdkafka turns a feature on only if its first version is in range.
func newAPITable() apiTable {
	rows := slices.Concat(groupAPIs, txnAPIs, []api{
		{key: kmsg.Produce, minVersion: 0, maxVersion: 13, serve: serveProduce},
		{key: kmsg.Fetch, minVersion: 4, maxVersion: 18, serve: serveFetch, waits: true},
		route(0, 11, (*handler).listOffsets),
		{key: kmsg.Metadata, minVersion: 0, maxVersion: 13, serve: serveMetadata},
		route(0, 5, (*handler).apiVersions),
		route(0, 1, (*handler).saslHandshake),
		route(0, 2, (*handler).saslAuthenticate),
		route(0, 7, (*handler).createTopics),
		route(0, 6, (*handler).deleteTopics),
		route(0, 2, (*handler).deleteRecords),
		route(0, 4, (*handler).offsetForLeaderEpoch),
		route(0, 4, (*handler).describeConfigs),
		route(0, 2, (*handler).alterConfigs),
		route(0, 3, (*handler).createPartitions),
		route(0, 1, (*handler).incrementalAlterConfigs),
		route(0, 0, (*handler).listPartitionReassignments),
		route(0, 2, (*handler).describeCluster),
		route(0, 5, (*handler).describeLogDirs),
		route(0, 1, (*handler).listConfigResources),
		route(0, 0, (*handler).describeTopicPartitions),
		route(0, 3, (*handler).describeACLs),
		route(0, 3, (*handler).createACLs),
		route(0, 3, (*handler).deleteACLs),
		route(0, 1, (*handler).describeClientQuotas),
		route(0, 0, (*handler).describeUserSCRAMCredentials),
	})
	table := make(apiTable, len(rows))
	for i := range rows {
		table[rows[i].key] = &rows[i]
	}
	return table
}

// route makes the row of a handler that turns one request into one response.
func route[R kmsg.Request](minVersion, maxVersion int16, handle func(*handler, context.Context, R) kmsg.Response) api {
	var kind R
	return api{
		key:        kmsg.Key(kind.Key()),
		minVersion: minVersion,
		maxVersion: maxVersion,
		serve: func(ctx context.Context, c *conn, req *request) error {
			// A client that hears nothing by its own timeout cannot tell that it may retry.
			if timed, ok := req.body.(kmsg.TimeoutRequest); ok && timed.Timeout() > 0 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, max(milliseconds(timed.Timeout()), minRequestTimeout))
				defer cancel()
			}
			build := func() kmsg.Response { return handle(&c.handler, ctx, req.body.(R)) }
			if mayAnswerAtLength(req.body) {
				return c.respondInTurn(ctx, req.correlationID, build)
			}
			return c.respond(req.correlationID, build())
		},
	}
}

// mayAnswerAtLength reports a request whose size says little about its response's.
func mayAnswerAtLength(req kmsg.Request) bool {
	switch req := req.(type) {
	case *kmsg.DescribeConfigsRequest, *kmsg.DescribeGroupsRequest, *kmsg.ConsumerGroupDescribeRequest,
		*kmsg.DescribeProducersRequest, *kmsg.DescribeTransactionsRequest, *kmsg.ListTransactionsRequest:
		return true
	case *kmsg.ListConfigResourcesRequest, *kmsg.DescribeUserSCRAMCredentialsRequest:
		return true
	case *kmsg.DescribeLogDirsRequest:
		return req.Topics == nil
	case *kmsg.DescribeTopicPartitionsRequest:
		return true
	case *kmsg.OffsetFetchRequest:
		if req.Version < 8 {
			return req.Version >= 2 && req.Topics == nil
		}
		return slices.ContainsFunc(req.Groups, func(g kmsg.OffsetFetchRequestGroup) bool { return g.Topics == nil })
	default:
		return false
	}
}

// waiting marks the row's handler as one that blocks for long.
func (a api) waiting() api {
	a.waits = true
	return a
}

func (a *api) supports(version int16) bool {
	return a.minVersion <= version && version <= a.maxVersion
}
