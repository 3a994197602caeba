//go:build realtools

package differential

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"net"
	"runtime/debug"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// setting is what both brokers' runs of a script have in common.
type setting struct {
	prefix   string // Starts each topic, group and transactional id.
	versions versionRanges
	choose   versionChoice
}

// exchange is one recorded request and its reply, which is nil if the broker hung up.
type exchange struct {
	step  string
	req   kmsg.Request
	reply kmsg.Response
}

// transcript is what one broker made of a script.
type transcript struct {
	exchanges []exchange
	names     *names
	err       error // Why the script stopped early.
}

// client is a script's view of one broker.
type client struct {
	setting
	transcript
	broker   *broker
	bounds   versionRanges // What the script has narrowed the versions to.
	idle     []*conn
	opened   []*conn
	topicIDs map[string][16]byte
	barriers int
}

// stop is the panic with which a script gives up.
type stop struct{ error }

func play(b *broker, s setting, script func(*client)) (result transcript) {
	c := &client{setting: s, broker: b, bounds: versionRanges{}, topicIDs: map[string][16]byte{}}
	c.names = newNames(s.prefix, b.addr)
	c.since(kmsg.Produce, firstBatchProduce)
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case stop:
			c.err = cause
		default: // A script has indexed a reply that lacks the item.
			c.err = fmt.Errorf("%v\n%s", cause, debug.Stack())
		}
		for _, conn := range c.opened {
			conn.Close()
		}
		c.names.until = time.Now()
		result = c.transcript
	}()
	script(c)
	return result
}

func (c *client) stopf(format string, args ...any) { panic(stop{fmt.Errorf(format, args...)}) }

// name makes a name that no other script uses.
func (c *client) name(short string) string { return c.prefix + short }

// since keeps an API at or above a version from here on.
func (c *client) since(key kmsg.Key, version int16) {
	c.narrow(key, versionRange{version, math.MaxInt16})
}

// upTo keeps an API at or below a version from here on.
func (c *client) upTo(key kmsg.Key, version int16) { c.narrow(key, versionRange{0, version}) }

func (c *client) narrow(key kmsg.Key, r versionRange) {
	if before, ok := c.bounds[key]; ok {
		r = r.within(before)
	}
	c.bounds[key] = r
}

// section undoes the since and upTo of steps once they are over.
func (c *client) section(steps func()) {
	before := maps.Clone(c.bounds)
	steps()
	c.bounds = before
}

// version is that of the next request, if it has this key.
func (c *client) version(key kmsg.Key) int16 {
	r, ok := c.versions[key]
	if bounds, narrowed := c.bounds[key]; narrowed {
		r = r.within(bounds)
	}
	if _, served := c.broker.versions[key]; !ok || !served || r.empty() {
		c.stopf("the brokers share no version of %s that the script can use", key.Name())
	}
	return c.choose(r, len(c.exchanges))
}

// call is a request in flight.
type call struct {
	client *client
	conn   *conn
	req    kmsg.Request
}

// send sends a request on a connection of its own. Each topic that it names is given its id as well.
func (c *client) send(req kmsg.Request, version int16) *call {
	req.SetVersion(version)
	conn := c.connection()
	req = c.withTopicIDs(req)
	if err := conn.write(req); err != nil && !errors.Is(err, errHungUp) {
		c.stopf("send %s: %w", kmsg.NameForKey(req.Key()), err)
	}
	return &call{c, conn, req}
}

func (c *client) connection() *conn {
	if last := len(c.idle) - 1; last >= 0 {
		conn := c.idle[last]
		c.idle = c.idle[:last]
		return conn
	}
	socket, err := net.DialTimeout("tcp", c.broker.addr, patience)
	if err != nil {
		c.stopf("connect: %w", err)
	}
	c.opened = append(c.opened, &conn{Conn: socket})
	return c.opened[len(c.opened)-1]
}

// wait returns the reply, or nil if the broker hung up.
func (k *call) wait() kmsg.Response {
	reply, err := k.conn.read(k.req)
	if errors.Is(err, errHungUp) {
		return nil
	}
	if err != nil {
		k.client.stopf("read the reply to %s: %w", kmsg.NameForKey(k.req.Key()), err)
	}
	k.client.idle = append(k.client.idle, k.conn)
	return reply
}

// finish waits for the reply and records it.
func (k *call) finish(step string) kmsg.Response { return k.client.record(step, k.req, k.wait()) }

func (c *client) record(step string, req kmsg.Request, reply kmsg.Response) kmsg.Response {
	c.exchanges = append(c.exchanges, exchange{step, req, reply})
	c.names.learn(reply)
	c.settle(req, reply)
	return reply
}

// start sends a request whose reply is held back, such as a JoinGroup.
func (c *client) start(req kmsg.Request) *call { return c.send(req, c.version(kmsg.Key(req.Key()))) }

// do sends a request and records its reply.
func (c *client) do(step string, req kmsg.Request) kmsg.Response {
	return c.doAt(c.version(kmsg.Key(req.Key())), step, req)
}

// doAt is do at one version.
func (c *client) doAt(version int16, step string, req kmsg.Request) kmsg.Response {
	sent, reply := c.ask(req, version)
	return c.record(step, sent, reply)
}

// ask returns a request as it was sent, and its reply.
func (c *client) ask(req kmsg.Request, version int16) (kmsg.Request, kmsg.Response) {
	produce, _ := req.(*kmsg.ProduceRequest)
	if c.broker.lags && (produce != nil && produce.TransactionID != nil || kmsg.Key(req.Key()) == kmsg.TxnOffsetCommit) {
		c.broker.verifying.Lock()
		defer c.broker.verifying.Unlock()
	}
	k := c.send(req, version)
	return k.req, k.wait()
}

// doUntil repeats a request until its reply is final, and records only that reply.
func (c *client) doUntil(step string, req kmsg.Request, final func(kmsg.Response) bool) kmsg.Response {
	var sent kmsg.Request
	var reply kmsg.Response
	c.await(step, func() bool {
		sent, reply = c.ask(req, c.version(kmsg.Key(req.Key())))
		return reply == nil || final(reply)
	})
	return c.record(step, sent, reply)
}

// quietly sends a request at its newest version, for the script's own use. It is not compared.
func (c *client) quietly(req kmsg.Request) kmsg.Response {
	key := kmsg.Key(req.Key())
	r, ok := c.broker.versions[key]
	if !ok {
		c.stopf("%s is not advertised", key.Name())
	}
	_, reply := c.ask(req, min(r.newest, req.MaxVersion()))
	if reply == nil {
		c.stopf("%s: %w", key.Name(), errHungUp)
	}
	return reply
}

// await polls, ever less often, until the condition holds.
func (c *client) await(what string, holds func() bool) {
	const longestPause = 100 * time.Millisecond
	deadline := time.Now().Add(patience)
	for pause := 2 * time.Millisecond; !holds(); pause = min(2*pause, longestPause) {
		if time.Now().After(deadline) {
			c.stopf("gave up waiting for: %s", what)
		}
		time.Sleep(pause)
	}
}
