package kprotocol

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/broker/access"
)

// These APIs answer as a Kafka does that has no authorizer and no quotas.
// Tools and MirrorMaker ask, and go on after such an answer.

var (
	errNoAuthorizer = refuse(kerr.SecurityDisabled, "there are no ACLs: every client may do everything")
	errScopes       = refuse(kerr.SecurityDisabled, "there are no ACLs: a token's scope says what it may do, and the admin API issues tokens")
)

func refuseACLs(ctx context.Context) error {
	if access.From(ctx) == nil {
		return errNoAuthorizer
	}
	return cmp.Or(checkClusterRead(ctx), errScopes)
}

// describeACLs (key 29).
func (h *handler) describeACLs(ctx context.Context, req *kmsg.DescribeACLsRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.DescribeACLsResponse)
	resp.ErrorCode, resp.ErrorMessage = h.outcome(refuseACLs(ctx))
	return resp
}

// createACLs (key 30).
func (h *handler) createACLs(ctx context.Context, req *kmsg.CreateACLsRequest) kmsg.Response {
	var result kmsg.CreateACLsResponseResult
	result.ErrorCode, result.ErrorMessage = h.outcome(refuseACLs(ctx))
	resp := req.ResponseKind().(*kmsg.CreateACLsResponse)
	resp.Results = slices.Repeat([]kmsg.CreateACLsResponseResult{result}, len(req.Creations))
	return resp
}

// deleteACLs (key 31).
func (h *handler) deleteACLs(ctx context.Context, req *kmsg.DeleteACLsRequest) kmsg.Response {
	var result kmsg.DeleteACLsResponseResult
	result.ErrorCode, result.ErrorMessage = h.outcome(refuseACLs(ctx))
	resp := req.ResponseKind().(*kmsg.DeleteACLsResponse)
	resp.Results = slices.Repeat([]kmsg.DeleteACLsResponseResult{result}, len(req.Filters))
	return resp
}

// describeClientQuotas (key 48) finds none, if the filter is valid.
func (h *handler) describeClientQuotas(ctx context.Context, req *kmsg.DescribeClientQuotasRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.DescribeClientQuotasResponse)
	if resp.ErrorCode, resp.ErrorMessage = h.outcome(cmp.Or(checkClusterRead(ctx), checkQuotaFilter(req.Components))); resp.ErrorCode == 0 {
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
	errNoCredential = refuse(kerr.ResourceNotFound, "this user has no SCRAM credential that the client may list")
	errRepeatedUser = refuse(kerr.DuplicateResource, "the request names this user more than once")
)

type scramUser = kmsg.DescribeUserSCRAMCredentialsResponseResult

// tokenCredentials are those of every token for Kafka. Kafka numbers SHA-256 and SHA-512 from 1.
var tokenCredentials = []kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo{
	{Mechanism: 1, Iterations: access.SCRAMIterations}, {Mechanism: 2, Iterations: access.SCRAMIterations},
}

// describeUserSCRAMCredentials (key 50) shows tokens as users.
func (h *handler) describeUserSCRAMCredentials(ctx context.Context, req *kmsg.DescribeUserSCRAMCredentialsRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.DescribeUserSCRAMCredentialsResponse)
	if resp.ErrorCode, resp.ErrorMessage = h.outcome(checkClusterRead(ctx)); resp.ErrorCode != 0 {
		return resp
	}
	if len(req.Users) == 0 {
		for t := range h.listableTokens(ctx, "") {
			if isSCRAMUser(t) {
				resp.Results = append(resp.Results, scramUser{User: t.ID, CredentialInfos: tokenCredentials})
			}
		}
	}
	for _, asked := range distinct(req.Users, func(u kmsg.DescribeUserSCRAMCredentialsRequestUser) string { return u.Name }) {
		result, err := scramUser{User: asked.key}, errNoCredential
		if asked.repeated {
			err = errRepeatedUser
		} else if h.hasSCRAMUser(ctx, asked.key) {
			result.CredentialInfos, err = tokenCredentials, nil
		}
		result.ErrorCode, result.ErrorMessage = h.outcome(err)
		resp.Results = append(resp.Results, result)
	}
	return resp
}

// listableTokens yields none to a client that has not logged in: other listeners may still ask for them.
func (h *handler) listableTokens(ctx context.Context, prefix string) iter.Seq[*access.Token] {
	if access.From(ctx) == nil {
		return func(func(*access.Token) bool) {}
	}
	h.refresh(ctx)
	return h.broker.Tokens(ctx, prefix, "")
}

func isSCRAMUser(t *access.Token) bool { return t.Scope.Audiences&access.Kafka != 0 }

func (h *handler) hasSCRAMUser(ctx context.Context, id string) bool {
	for first := range h.listableTokens(ctx, id) {
		return first.ID == id && isSCRAMUser(first)
	}
	return false
}
