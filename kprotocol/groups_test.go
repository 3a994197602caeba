package kprotocol

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/groups"
)

// groupClient is a member of one group that speaks each API at version, or at
// the newest that is served if that is lower.
type groupClient struct {
	*client
	version    int16
	group      string
	id         string
	instance   *string
	generation int32
}

// newestGroupVersion is the last at which offsets are named by their topics' names.
const newestGroupVersion = 9

func (s *testServer) groupClient(t *testing.T, group string, version int16) *groupClient {
	return &groupClient{client: s.dial(t), version: version, group: group, generation: -1}
}

// atEachGroupVersion runs test on a server that has topics a and b.
func atEachGroupVersion(t *testing.T, test func(*testing.T, *testServer, int16)) {
	for version := range int16(newestGroupVersion + 1) {
		t.Run(fmt.Sprint("v", version), func(t *testing.T) { test(t, startGroupServer(t), version) })
	}
}

func startGroupServer(t *testing.T, options ...option) *testServer {
	s := startServer(t, options...)
	s.createTopic(t, "a", 2)
	s.createTopic(t, "b", 1)
	return s
}

func askGroup[R kmsg.Response](c *groupClient, req kmsg.Request) R {
	c.t.Helper()
	c.sendVersioned(req)
	return receive[R](c.client)
}

func (c *groupClient) sendVersioned(req kmsg.Request) {
	req.SetVersion(min(c.version, newAPITable()[kmsg.Key(req.Key())].maxVersion))
	c.send(req)
}

var subscriptionToA = (&kmsg.ConsumerMemberMetadata{Topics: []string{"a"}}).AppendTo(nil)

func (c *groupClient) joinRequest() *kmsg.JoinGroupRequest {
	return &kmsg.JoinGroupRequest{
		Group: c.group, MemberID: c.id, InstanceID: c.instance, SessionTimeoutMillis: 60_000, RebalanceTimeoutMillis: 60_000,
		ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: subscriptionToA}},
	}
}

// beginJoin sends the join that the group will hold, having got an id if it needs one.
func (c *groupClient) beginJoin() {
	c.t.Helper()
	if c.version >= 4 && c.id == "" && c.instance == nil {
		resp := askGroup[*kmsg.JoinGroupResponse](c, c.joinRequest())
		wantCode(c.t, resp.ErrorCode, kerr.MemberIDRequired)
		c.id = resp.MemberID
	}
	c.sendVersioned(c.joinRequest())
}

func (c *groupClient) endJoin() *kmsg.JoinGroupResponse {
	c.t.Helper()
	resp := receive[*kmsg.JoinGroupResponse](c.client)
	wantCode(c.t, resp.ErrorCode, nil)
	c.id, c.generation = resp.MemberID, resp.Generation
	return resp
}

// syncRequest assigns to each member its own id.
func (c *groupClient) syncRequest(members []kmsg.JoinGroupResponseMember) *kmsg.SyncGroupRequest {
	req := &kmsg.SyncGroupRequest{
		Group: c.group, MemberID: c.id, InstanceID: c.instance, Generation: c.generation,
		ProtocolType: new("consumer"), Protocol: new("range"),
	}
	for _, m := range members {
		req.GroupAssignment = append(req.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: m.MemberID, MemberAssignment: []byte(m.MemberID)})
	}
	return req
}

func (c *groupClient) wantAssignment(members []kmsg.JoinGroupResponseMember, want string) {
	c.t.Helper()
	resp := askGroup[*kmsg.SyncGroupResponse](c, c.syncRequest(members))
	wantCode(c.t, resp.ErrorCode, nil)
	wantSame(c.t, "assignment", string(resp.MemberAssignment), want)
}

func (c *groupClient) formGroup() {
	c.t.Helper()
	c.beginJoin()
	members := c.endJoin().Members
	c.wantAssignment(members, c.id)
}

func (c *groupClient) heartbeat() int16 {
	return askGroup[*kmsg.HeartbeatResponse](c, &kmsg.HeartbeatRequest{Group: c.group, MemberID: c.id, InstanceID: c.instance, Generation: c.generation}).ErrorCode
}

func (c *groupClient) leave() int16 {
	resp := askGroup[*kmsg.LeaveGroupResponse](c, &kmsg.LeaveGroupRequest{
		Group: c.group, MemberID: c.id, Members: []kmsg.LeaveGroupRequestMember{{MemberID: c.id, InstanceID: c.instance}},
	})
	if resp.Version >= 3 && resp.ErrorCode == 0 {
		wantSame(c.t, "member", resp.Members[0].MemberID, c.id)
		return resp.Members[0].ErrorCode
	}
	return resp.ErrorCode
}

func (c *groupClient) describe() kmsg.DescribeGroupsResponseGroup {
	c.t.Helper()
	resp := askGroup[*kmsg.DescribeGroupsResponse](c, &kmsg.DescribeGroupsRequest{Groups: []string{c.group, c.group}, IncludeAuthorizedOperations: true})
	wantSame(c.t, "descriptions of a group named twice", len(resp.Groups), 1)
	if resp.Version >= 6 && resp.Groups[0].State == "Dead" {
		wantCode(c.t, resp.Groups[0].ErrorCode, kerr.GroupIDNotFound)
	} else {
		wantCode(c.t, resp.Groups[0].ErrorCode, nil)
	}
	return resp.Groups[0]
}

func (c *groupClient) deleteGroup() int16 {
	c.t.Helper()
	resp := askGroup[*kmsg.DeleteGroupsResponse](c, &kmsg.DeleteGroupsRequest{Groups: []string{c.group, c.group}})
	wantSame(c.t, "deletions of a group named twice", len(resp.Groups), 1)
	return resp.Groups[0].ErrorCode
}

func TestFindCoordinator(t *testing.T) {
	atEachGroupVersion(t, func(t *testing.T, s *testServer, version int16) {
		c := s.groupClient(t, "g", version)
		find := func(keyType int8) kmsg.FindCoordinatorResponseCoordinator {
			resp := askGroup[*kmsg.FindCoordinatorResponse](c, &kmsg.FindCoordinatorRequest{CoordinatorType: keyType, CoordinatorKey: "g", CoordinatorKeys: []string{"f", "g"}})
			if version < 4 {
				return kmsg.FindCoordinatorResponseCoordinator{NodeID: resp.NodeID, Host: resp.Host, Port: resp.Port, ErrorCode: resp.ErrorCode, ErrorMessage: resp.ErrorMessage}
			}
			wantSame(t, "key", resp.Coordinators[1].Key, "g")
			return resp.Coordinators[1]
		}
		found := find(groupKey)
		wantCode(t, found.ErrorCode, nil)
		wantSame(t, "coordinator", fmt.Sprintf("%d at %s:%d", found.NodeID, found.Host, found.Port), "1 at "+s.addr)
		if version == 0 {
			return
		}
		wantSame(t, "transactions' coordinator", find(transactionKey).Port, found.Port)
		found = find(2)
		wantCode(t, found.ErrorCode, kerr.InvalidRequest)
		wantSame(t, "node", found.NodeID, -1)
	})
}

func TestAGroupsLifeOnTheWire(t *testing.T) {
	atEachGroupVersion(t, func(t *testing.T, s *testServer, version int16) {
		first, second := s.groupClient(t, "g", version), s.groupClient(t, "g", version)
		wantSame(t, "state", first.describe().State, "Dead")
		wantCode(t, first.heartbeat(), kerr.UnknownMemberID)
		wantCode(t, first.leave(), kerr.UnknownMemberID)
		first.formGroup()

		second.beginJoin()
		var code int16
		for deadline := time.Now().Add(patience); code == 0 && time.Now().Before(deadline); {
			code = first.heartbeat()
		}
		wantCode(t, code, kerr.RebalanceInProgress)
		first.beginJoin()
		led, followed := first.endJoin(), second.endJoin()
		wantSame(t, "leader's view", fmt.Sprint(led.Generation, len(led.Members), led.LeaderID, *led.Protocol), fmt.Sprint(2, 2, first.id, "range"))
		wantSame(t, "follower's view", fmt.Sprint(followed.Generation, len(followed.Members), followed.LeaderID), fmt.Sprint(2, 0, first.id))
		wantSame(t, "metadata", string(led.Members[1].ProtocolMetadata), string(subscriptionToA))
		first.wantAssignment(led.Members, first.id)
		second.wantAssignment(nil, second.id)

		d := first.describe()
		m := d.Members[1]
		wantSame(t, "group", d.State+" "+d.ProtocolType+" "+d.Protocol, "Stable consumer range")
		wantSame(t, "member", m.ClientID+" "+m.ClientHost+" "+string(m.MemberAssignment), "test /127.0.0.1 "+second.id)
		wantSame(t, "has operations", d.AuthorizedOperations == 3400, version >= 3)
		wantCode(t, first.deleteGroup(), kerr.NonEmptyGroup)

		second.generation--
		wantCode(t, second.heartbeat(), kerr.IllegalGeneration)
		wantCode(t, first.leave(), nil)
		wantCode(t, second.leave(), nil)
		wantSame(t, "state", first.describe().State, "Empty")
		wantCode(t, first.deleteGroup(), nil)
		wantCode(t, first.deleteGroup(), kerr.GroupIDNotFound)
	})
}

func TestAStaticLeaderReturnsOnTheWire(t *testing.T) {
	for _, version := range []int16{5, 8, 9} {
		t.Run(fmt.Sprint("v", version), func(t *testing.T) {
			s := startGroupServer(t)
			old, returned := s.groupClient(t, "g", version), s.groupClient(t, "g", version)
			old.instance, returned.instance = new("one"), new("one")
			old.formGroup()

			returned.beginJoin()
			resp := returned.endJoin()
			wantSame(t, "generation", resp.Generation, old.generation)
			wantSame(t, "skips the assignment", resp.SkipAssignment, version >= 9)
			wantSame(t, "is told that it leads", resp.LeaderID == returned.id, version >= 9)
			returned.wantAssignment(nil, old.id)
			wantCode(t, old.heartbeat(), kerr.FencedInstanceID)
			wantSame(t, "instance id", *old.describe().Members[0].InstanceID, "one")

			old.id = ""
			wantCode(t, old.leave(), nil)
			wantCode(t, returned.heartbeat(), kerr.UnknownMemberID)
		})
	}
}

func TestRefusedJoinsOnTheWire(t *testing.T) {
	atEachGroupVersion(t, func(t *testing.T, s *testServer, version int16) {
		c := s.groupClient(t, "g", version)
		for want, change := range map[*kerr.Error]func(*kmsg.JoinGroupRequest){
			kerr.InvalidGroupID:            func(r *kmsg.JoinGroupRequest) { r.Group = "" },
			kerr.InvalidSessionTimeout:     func(r *kmsg.JoinGroupRequest) { r.SessionTimeoutMillis = 5999 },
			kerr.InconsistentGroupProtocol: func(r *kmsg.JoinGroupRequest) { r.Protocols = nil },
			kerr.UnknownMemberID:           func(r *kmsg.JoinGroupRequest) { r.MemberID = "stranger" },
			kerr.MessageTooLarge:           func(r *kmsg.JoinGroupRequest) { r.ProtocolType = strings.Repeat("x", 2000) },
		} {
			req := c.joinRequest()
			change(req)
			resp := askGroup[*kmsg.JoinGroupResponse](c, req)
			wantCode(t, resp.ErrorCode, want)
			wantSame(t, "generation", resp.Generation, -1)
			wantSame(t, "member", resp.MemberID, req.MemberID)
			wantSame(t, "the protocol is null", resp.Protocol == nil, version >= 7)
		}
	})
}

func TestSyncGroupMustNameTheProtocolFromV5(t *testing.T) {
	c := startGroupServer(t).groupClient(t, "g", 5)
	c.formGroup()
	for _, protocol := range []*string{nil, new("sticky")} {
		req := c.syncRequest(nil)
		req.Protocol = protocol
		wantCode(t, askGroup[*kmsg.SyncGroupResponse](c, req).ErrorCode, kerr.InconsistentGroupProtocol)
	}
}

func TestAWaitingJoinEndsWithItsConnectionOrTheServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startGroupServer(t, overPipes)
		member, gone, waiting := s.groupClient(t, "g", 9), s.groupClient(t, "g", 9), s.groupClient(t, "g", 9)
		member.formGroup()
		gone.beginJoin()
		waiting.beginJoin()
		gone.wantSilence()
		gone.close()
		synctest.Wait()
		wantSame(t, "members", len(member.describe().Members), 2)

		stopped := make(chan error)
		go func() { stopped <- s.Shutdown(t.Context()) }()
		wantCode(t, receive[*kmsg.JoinGroupResponse](waiting.client).ErrorCode, kerr.CoordinatorNotAvailable)
		must(t, <-stopped)
	})
}

func TestListGroupsFilters(t *testing.T) {
	s := startGroupServer(t)
	s.groupClient(t, "live", 9).formGroup()
	wantCode(t, s.groupClient(t, "idle", 9).commit("a", 0, ""), nil)
	for _, tc := range []struct {
		version       int16
		states, types []string
		want          string
	}{
		{0, nil, nil, "idle,,,;live,consumer,,;"},
		{4, []string{" sTable ", "Dead"}, nil, "live,consumer,Stable,;"},
		{5, nil, []string{"Classic"}, "idle,,Empty,classic;live,consumer,Stable,classic;"},
		{5, nil, []string{"consumer"}, ""},
	} {
		resp := askGroup[*kmsg.ListGroupsResponse](s.groupClient(t, "", tc.version), &kmsg.ListGroupsRequest{StatesFilter: tc.states, TypesFilter: tc.types})
		var got strings.Builder
		for _, g := range resp.Groups {
			fmt.Fprintf(&got, "%s,%s,%s,%s;", g.Group, g.ProtocolType, g.GroupState, g.GroupType)
		}
		wantCode(t, resp.ErrorCode, nil)
		wantSame(t, "groups", got.String(), tc.want)
	}
}

func TestPassingTroubleWithGroupsIsRetriable(t *testing.T) {
	for _, err := range []error{
		groups.ErrNotCoordinator, groups.ErrLoading, groups.ErrUnavailable, groups.ErrUnknownOutcome, groups.ErrNoRoom, groups.ErrNotSaved,
	} {
		if code := new(handler).groupCode(err); !kerr.IsRetriable(kerr.ErrorForCode(code)) {
			t.Errorf("%v has code %d", err, code)
		}
	}
}
