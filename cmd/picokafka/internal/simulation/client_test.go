package simulation

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// patience is how long a client waits for an answer. It is below longestDelay, so its requests can outlive it.
const patience = 2500 * time.Millisecond

// noAnswer is the code of a request that got no reply.
var noAnswer = kerr.NetworkException.Code

// client speaks the protocols itself, so that each request and its fate is in the history.
// It is slow to forget an owner, and so often asks one that has been replaced.
type client struct {
	*history
	world  *world
	name   string
	dice   *dice
	serial int

	conns        map[port]net.Conn
	owners       map[partition]int32
	coordinators map[string]int32
}

type port struct {
	node int32
	http bool
}

func (w *world) newClient(name string) *client {
	return &client{
		history: w.history, world: w, name: name, dice: newDice(w.seed, name),
		conns: map[port]net.Conn{}, owners: map[partition]int32{}, coordinators: map[string]int32{},
	}
}

func (c *client) close() {
	for to := range c.conns {
		c.hangUp(to)
	}
}

func (c *client) say(format string, args ...any) { c.note(c.name, format, args...) }

// rest paces a client, and reports whether it is to go on.
func (c *client) rest(ctx context.Context) bool { return sleep(ctx, c.dice.upTo(400*time.Millisecond)) }

func (c *client) anyNode() int32 { return pick(c.dice, c.world.nodes...).id }

// connect returns nil if the node does not serve.
func (c *client) connect(to port) net.Conn {
	if p := c.world.nodes[to.node-1].current.Load(); c.conns[to] == nil && p != nil && p.serving.Load() != nil {
		l := p.kafka
		if to.http {
			l = p.http
		}
		c.conns[to] = p.dial(l)
	}
	if conn := c.conns[to]; conn != nil && conn.SetDeadline(time.Now().Add(patience)) == nil {
		return conn
	}
	c.hangUp(to)
	return nil
}

func (c *client) hangUp(to port) {
	if conn := c.conns[to]; conn != nil {
		_ = conn.Close()
	}
	delete(c.conns, to)
}

// pipeline sends requests at once, and returns the replies that came.
func (c *client) pipeline(node int32, requests ...kmsg.Request) (replies []kmsg.Response) {
	to := port{node: node}
	conn := c.connect(to)
	if conn == nil {
		return nil
	}
	var frames []byte
	for i, request := range requests {
		frames = append(frames, new(kmsg.RequestFormatter).AppendRequest(nil, request, int32(i))...)
	}
	_, err := conn.Write(frames)
	for i := 0; err == nil && i < len(requests); i++ {
		var reply kmsg.Response
		if reply, err = c.receive(conn, requests[i], uint32(i)); err == nil {
			replies = append(replies, reply)
		}
	}
	if err != nil {
		c.hangUp(to)
	}
	return replies
}

func (c *client) receive(conn net.Conn, request kmsg.Request, correlation uint32) (kmsg.Response, error) {
	var header [8]byte
	if _, err := io.ReadFull(conn, header[:]); err != nil {
		return nil, err
	}
	body := make([]byte, binary.BigEndian.Uint32(header[:])-4)
	if _, err := io.ReadFull(conn, body); err != nil {
		return nil, err
	}
	reply := request.ResponseKind()
	if reply.IsFlexible() {
		body = body[1:]
	}
	err := reply.ReadFrom(body)
	if err != nil || binary.BigEndian.Uint32(header[4:]) != correlation {
		c.violate("%s got a reply to %s that is malformed or out of turn: %v", c.name, kmsg.NameForKey(request.Key()), err)
	}
	return reply, err
}

// ask returns nil if no reply came.
func ask[Reply kmsg.Response](c *client, node int32, version int16, request kmsg.Request) (reply Reply) {
	request.SetVersion(version)
	if replies := c.pipeline(node, request); len(replies) == 1 {
		return replies[0].(Reply)
	}
	return reply
}

// judge logs a request's code, and reports success. A code on which a real client would give up
// is a violation, as is the denial of a topic that exists, unless the caller expects it.
func (c *client) judge(node int32, what string, code int16, expected ...*kerr.Error) bool {
	if code == 0 {
		c.say("%s: node-%d agrees", what, node)
		return true
	}
	err := kerr.TypedErrorForCode(code)
	c.say("%s: node-%d: %s", what, node, err.Message)
	if (!err.Retriable || err == kerr.UnknownTopicOrPartition || err == kerr.CorruptMessage) && !slices.Contains(expected, err) {
		c.violate("%s was refused by node-%d with %s: %s", c.name, node, err.Message, what)
	}
	return false
}

// isInDoubt reports a code after which a write may have been stored.
func isInDoubt(code int16) bool { return code == noAnswer || code == kerr.RequestTimedOut.Code }

// strays reports that the client is to ask any node, as one with very old metadata might.
func (c *client) strays() bool { return !c.world.calm.Load() && c.dice.percent(15) }

func (c *client) ownerOf(p partition) int32 {
	if c.strays() {
		return c.anyNode()
	}
	if c.owners[p] > 0 {
		return c.owners[p]
	}
	node := c.anyNode()
	reply := ask[*kmsg.MetadataResponse](c, node, 12, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &p.topic}}})
	if reply != nil && reply.Topics[0].ErrorCode == 0 && reply.Topics[0].Partitions[p.index].Leader > 0 {
		node = reply.Topics[0].Partitions[p.index].Leader
	}
	c.owners[p] = node
	return node
}

// doubt may forget the node that has just failed the client.
func doubt[K comparable](c *client, nodes map[K]int32, key K) {
	if c.dice.percent(70) {
		delete(nodes, key)
	}
}

// persist repeats step until it succeeds, which it must within calmTime of the storm's end.
func (c *client) persist(what string, step func() bool) bool {
	for began := time.Now(); !step(); time.Sleep(c.dice.upTo(300 * time.Millisecond)) {
		if c.isViolated() {
			return false
		}
		if time.Since(began) > stormTime+calmTime {
			c.violate("stuck: %s could not %s", c.name, what)
			return false
		}
	}
	return true
}
