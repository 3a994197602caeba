package kprotocol

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// These APIs answer as a Kafka does that has no authorizer, no quotas and no
// SCRAM users. Tools and MirrorMaker ask, and go on after such an answer.

var errNoAuthorizer = refuse(kerr.SecurityDisabled, "there are no ACLs: every client may do everything")

// describeACLs (key 29).
func (h *handler) describeACLs(_ context.Context, req *kmsg.DescribeACLsRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.DescribeACLsResponse)
	resp.ErrorCode, resp.ErrorMessage = h.outcome(errNoAuthorizer)
	return resp
}

// createACLs (key 30).
func (h *handler) createACLs(_ context.Context, req *kmsg.CreateACLsRequest) kmsg.Response {
	var result kmsg.CreateACLsResponseResult
	result.ErrorCode, result.ErrorMessage = h.outcome(errNoAuthorizer)
	resp := req.ResponseKind().(*kmsg.CreateACLsResponse)
	resp.Results = slices.Repeat([]kmsg.CreateACLsResponseResult{result}, len(req.Creations))
	return resp
}

// deleteACLs (key 31).
func (h *handler) deleteACLs(_ context.Context, req *kmsg.DeleteACLsRequest) kmsg.Response {
	var result kmsg.DeleteACLsResponseResult
	result.ErrorCode, result.ErrorMessage = h.outcome(errNoAuthorizer)
	resp := req.ResponseKind().(*kmsg.DeleteACLsResponse)
	resp.Results = slices.Repeat([]kmsg.DeleteACLsResponseResult{result}, len(req.Filters))
	return resp
}

// describeClientQuotas (key 48) finds none, if the filter is valid.
func (h *handler) describeClientQuotas(_ context.Context, req *kmsg.DescribeClientQuotasRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.DescribeClientQuotasResponse)
	if resp.ErrorCode, resp.ErrorMessage = h.outcome(checkQuotaFilter(req.Components)); resp.ErrorCode == 0 {
		resp.Entries = []kmsg.DescribeClientQuotasResponseEntry{}
	}
	return resp
}

func checkQuotaFilter(components []kmsg.DescribeClientQuotasRequestComponent) error {
	seen := map[string]bool{}
	for _, c := range components {
		switch {
		case c.EntityType == "":
			return refuse(kerr.InvalidRequest, "the filter has an empty entity type")
		case seen[c.EntityType]:
			return refuse(kerr.InvalidRequest, "the filter has entity type %q more than once", c.EntityType)
		case c.EntityType != "user" && c.EntityType != "client-id" && c.EntityType != "ip":
			return refuse(kerr.UnsupportedVersion, "unknown entity type %.100q", c.EntityType)
		case c.MatchType < kmsg.QuotasMatchTypeExact || c.MatchType > kmsg.QuotasMatchTypeAny:
			return refuse(kerr.InvalidRequest, "unknown match type %d", c.MatchType)
		case (c.MatchType == kmsg.QuotasMatchTypeExact) != (c.Match != nil):
			return refuse(kerr.InvalidRequest, "an exact match needs a name, and no other takes one")
		}
		seen[c.EntityType] = true
	}
	if seen["ip"] && len(seen) > 1 {
		return refuse(kerr.InvalidRequest, "a filter by ip cannot also be by user or client id")
	}
	return nil
}

var (
	errNoCredential = refuse(kerr.ResourceNotFound, "this user has no SCRAM credential")
	errRepeatedUser = refuse(kerr.DuplicateResource, "the request names this user more than once")
)

// describeUserSCRAMCredentials (key 50).
func (h *handler) describeUserSCRAMCredentials(_ context.Context, req *kmsg.DescribeUserSCRAMCredentialsRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.DescribeUserSCRAMCredentialsResponse)
	for _, asked := range distinct(req.Users, func(u kmsg.DescribeUserSCRAMCredentialsRequestUser) string { return u.Name }) {
		result, err := kmsg.DescribeUserSCRAMCredentialsResponseResult{User: asked.key}, errNoCredential
		if asked.repeated {
			err = errRepeatedUser
		}
		result.ErrorCode, result.ErrorMessage = h.outcome(err)
		resp.Results = append(resp.Results, result)
	}
	return resp
}
