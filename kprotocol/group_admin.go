package kprotocol

import (
	"context"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/groups"
)

// DescribeGroups (key 15). v3 adds authorized operations, v4 instance ids, v6
// an error for what is not a classic group.
func (h *handler) describeGroups(ctx context.Context, req *kmsg.DescribeGroupsRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.DescribeGroupsResponse)
	ids := asked[string]{}
	for _, id := range req.Groups {
		if ids.again(id) {
			continue
		}
		group := h.describeGroup(ctx, id)
		if req.Version >= 6 && group.State == groups.Dead.String() {
			group.ErrorCode, group.ErrorMessage = kerr.GroupIDNotFound.Code, new("no classic group has this id")
		}
		if req.IncludeAuthorizedOperations && group.ErrorCode == 0 {
			group.AuthorizedOperations = groupOperations(access.From(ctx), id)
		}
		resp.Groups = append(resp.Groups, group)
	}
	return resp
}

func (h *handler) describeGroup(ctx context.Context, id string) kmsg.DescribeGroupsResponseGroup {
	group := kmsg.NewDescribeGroupsResponseGroup()
	d, err := h.groups.Describe(ctx, id)
	if group.Group, group.ErrorCode, group.ErrorMessage = id, h.groupCode(err), errorMessage(err); err != nil {
		return group
	}
	group.State, group.ProtocolType, group.Protocol = d.State.String(), d.ProtocolType, d.Protocol
	for _, m := range d.Members {
		member := kmsg.NewDescribeGroupsResponseGroupMember()
		member.MemberID, member.InstanceID = m.ID, nullIfEmpty(m.InstanceID)
		member.ClientID, member.ClientHost = m.ClientID, m.ClientHost
		member.ProtocolMetadata, member.MemberAssignment = m.Metadata, m.Assignment
		group.Members = append(group.Members, member)
	}
	return group
}

// ListGroups (key 16). v4 filters by state, v5 by type.
func (h *handler) listGroups(ctx context.Context, req *kmsg.ListGroupsRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.ListGroupsResponse)
	summaries, err := h.groups.List(ctx)
	resp.ErrorCode = h.groupCode(err)
	states, types := newNameFilter(req.StatesFilter), newNameFilter(req.TypesFilter)
	for _, s := range summaries {
		if states.passes(string(s.State)) && types.passes(string(s.Type)) {
			group := kmsg.NewListGroupsResponseGroup()
			group.Group, group.ProtocolType, group.GroupState, group.GroupType = s.ID, s.ProtocolType, string(s.State), string(s.Type)
			resp.Groups = append(resp.Groups, group)
		}
	}
	return resp
}

// nameFilter passes its names in any case, or every name if it has none.
type nameFilter map[string]bool

func newNameFilter(names []string) nameFilter {
	filter := nameFilter{}
	for _, name := range names {
		filter[strings.ToLower(strings.TrimSpace(name))] = true
	}
	return filter
}

func (f nameFilter) passes(name string) bool { return len(f) == 0 || f[strings.ToLower(name)] }

// DeleteGroups (key 42). Each group succeeds or fails alone. v3 adds a message.
func (h *handler) deleteGroups(ctx context.Context, req *kmsg.DeleteGroupsRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.DeleteGroupsResponse)
	var ids []string
	seen := asked[string]{}
	for _, id := range req.Groups {
		if !seen.again(id) {
			ids = append(ids, id)
		}
	}
	for i, err := range h.groups.Delete(ctx, ids...) {
		group := kmsg.NewDeleteGroupsResponseGroup()
		group.Group, group.ErrorCode, group.ErrorMessage = ids[i], h.groupCode(err), errorMessage(err)
		resp.Groups = append(resp.Groups, group)
	}
	return resp
}
