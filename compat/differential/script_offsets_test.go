//go:build realtools

package differential

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var offsetScripts = []script{
	{"offsets", commitAndFetchOffsets},
	{"offsets-batched", fetchOffsetsOfGroups},
	{"delete-offsets", deleteOffsetsAndGroups},
}

func commitAndFetchOffsets(c *client) {
	topic, group, missing := c.createTopic("t", 3), c.name("g"), c.name("missing")
	read := func() {
		c.do("read them", offsetFetch(group, partition{topic, 0, 0}, partition{topic, 1, 0}, partition{topic, 2, 0}))
	}
	described := func(index int32, epoch int32, text string) kmsg.Request {
		return edit(offsetCommit(group, partition{topic, index, 9}), func(r *kmsg.OffsetCommitRequest) {
			r.Topics[0].Partitions[0].LeaderEpoch, r.Topics[0].Partitions[0].Metadata = epoch, &text
		})
	}
	read()
	c.do("a generation of a missing group", edit(offsetCommit(group, partition{topic, 0, 1}), func(r *kmsg.OffsetCommitRequest) { r.Generation, r.MemberID = 1, "m" }))
	c.do("commit", offsetCommit(group, partition{topic, 0, 5}, partition{topic, 1, -3}))
	c.do("an epoch and metadata", described(2, 4, "ünï"))
	read()
	c.do("a generation of an empty group", edit(offsetCommit(group, partition{topic, 0, 1}), func(r *kmsg.OffsetCommitRequest) { r.Generation = 0 }))
	c.do("a member of an empty group", edit(offsetCommit(group, partition{topic, 0, 2}), func(r *kmsg.OffsetCommitRequest) { r.MemberID = "m" }))
	c.do("the longest metadata", described(1, -1, strings.Repeat("x", 4096)))
	c.do("longer metadata", described(2, -1, strings.Repeat("x", 4097)))
	c.do("good and bad partitions", offsetCommit(group, partition{topic, 3, 1}, partition{topic, 0, 6}, partition{topic, -1, 1}, partition{missing, 0, 1}))
	read()
	c.do("a partition twice", offsetCommit(group, partition{topic, 0, 8}, partition{topic, 0, 7}))
	c.do("no partitions", offsetCommit(group))
	c.do("with a retention", edit(offsetCommit(group, partition{topic, 1, 4}), func(r *kmsg.OffsetCommitRequest) { r.RetentionTimeMillis = 3_600_000 }))
	read()
	c.do("missing partitions", offsetFetch(group, partition{topic, 3, 0}, partition{missing, 0, 0}))
	c.do("read a partition twice", offsetFetch(group, partition{topic, 0, 0}, partition{topic, 0, 0}))
	c.do("a group without a name", offsetCommit("", partition{topic, 0, 1}))
	c.do("read that group", offsetFetch("", partition{topic, 0, 0}))
	c.do("describe the group", describeGroups(group))
	c.list("list it", kmsg.NewPtrListGroupsRequest())
	c.since(kmsg.OffsetFetch, 2)
	c.do("read all", offsetFetch(group))
	c.do("read all of a missing group", offsetFetch(missing))
}

func fetchOffsetsOfGroups(c *client) {
	topic, a, b := c.createTopic("t", 2), c.name("a"), c.name("b")
	c.do("commit", offsetCommit(a, partition{topic, 0, 1}))
	c.do("commit", offsetCommit(b, partition{topic, 1, 2}))
	c.since(kmsg.OffsetFetch, 8)
	together := func(requests ...*kmsg.OffsetFetchRequest) kmsg.Request {
		all := kmsg.NewPtrOffsetFetchRequest()
		for _, req := range requests {
			all.Groups = append(all.Groups, req.Groups...)
		}
		return all
	}
	c.do("several groups", together(offsetFetch(b), offsetFetch(c.name("missing")), offsetFetch(a, partition{topic, 0, 0}, partition{topic, 1, 0})))
	c.do("a group twice, for two partitions", together(offsetFetch(a, partition{topic, 0, 0}), offsetFetch(a, partition{topic, 1, 0})))
	c.do("a whole group twice", together(offsetFetch(a), offsetFetch(a)))
	c.do("no topics", edit(offsetFetch(a), func(r *kmsg.OffsetFetchRequest) { r.Groups[0].Topics = []kmsg.OffsetFetchRequestGroupTopic{} }))
	c.do("a member id for a classic group", edit(offsetFetch(a), func(r *kmsg.OffsetFetchRequest) { r.Groups[0].MemberID, r.Groups[0].MemberEpoch = new("m"), 3 }))
}

func deleteOffsetsAndGroups(c *client) {
	read, unread, group, missing := c.createTopic("read", 2), c.createTopic("unread", 1), c.name("g"), c.name("missing")
	all := []partition{{read, 0, 1}, {read, 1, 2}, {unread, 0, 3}}
	c.do("a missing group", offsetDelete(group, all...))
	c.do("a group without a name", offsetDelete("", all...))
	c.do("commit", offsetCommit(group, all...))
	c.do("one offset", offsetDelete(group, all[0]))
	c.do("again, and missing partitions", offsetDelete(group, all[0], partition{read, 7, 0}, partition{missing, 0, 0}))
	c.do("what is left", offsetFetch(group, all...))

	m := c.member(group, "a", read)
	m.joinAlone()
	c.do("of a live group", offsetDelete(group, all...))
	c.do("what is left", offsetFetch(group, all...))
	c.do("delete a live group", deleteGroups(group))
	c.do("leave", m.leave())
	c.do("delete it and a missing one", deleteGroups(group, missing))
	c.do("what is left", offsetFetch(group, all...))
	c.do("describe it", describeGroups(group))
	c.do("commit", offsetCommit(group, all...))
	c.do("delete a group twice", deleteGroups(group, group))
	c.do("delete no groups", deleteGroups())

	worker := c.member(c.name("workers"), "w")
	worker.kind = "connect"
	worker.joinAlone()
	c.do("of a live group of another type", offsetDelete(worker.group, all...))
}
