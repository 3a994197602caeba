package differential

import (
	"fmt"
	"net"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// names replaces what each broker chooses for itself. The replacement is one to one, so an id
// that turns up in the wrong place, or is handed out twice, still makes a difference.
type names struct {
	prefix      string
	port        string
	from, until time.Time // The run of the script.

	topics       map[[16]byte]string
	incarnations map[string]int
	members      map[string]string
	producers    map[int64]string
	sessions     map[int64]string
}

// memberSuffix is the part of a member id that a broker draws: a UUID in hex after the client's name, or one in base64.
var memberSuffix = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$|^[\w-]{22}$`)

func newNames(prefix, addr string) *names {
	_, port, _ := net.SplitHostPort(addr)
	return &names{
		prefix: prefix, port: port, from: time.Now(),
		topics: map[[16]byte]string{{}: "zero"}, incarnations: map[string]int{},
		members: map[string]string{}, producers: map[int64]string{}, sessions: map[int64]string{},
	}
}

// learn names the ids that a reply hands out, in the order of the script.
func (n *names) learn(reply kmsg.Response) {
	switch reply := reply.(type) {
	case *kmsg.CreateTopicsResponse:
		for _, topic := range reply.Topics {
			n.learnTopic(topic.Topic, topic.TopicID)
		}
	case *kmsg.MetadataResponse:
		for _, topic := range reply.Topics {
			if topic.Topic != nil {
				n.learnTopic(*topic.Topic, topic.TopicID)
			}
		}
	case *kmsg.JoinGroupResponse:
		n.learnMember(reply.MemberID)
	case *kmsg.ConsumerGroupHeartbeatResponse:
		if reply.MemberID != nil {
			n.learnMember(*reply.MemberID)
		}
	case *kmsg.InitProducerIDResponse:
		if reply.ErrorCode == 0 && reply.ProducerID >= 0 {
			enrol(n.producers, "producer", reply.ProducerID)
		}
	case *kmsg.FetchResponse:
		if reply.SessionID > 0 {
			enrol(n.sessions, "session", int64(reply.SessionID))
		}
	}
}

func (n *names) learnTopic(name string, id [16]byte) {
	if _, known := n.topics[id]; !known {
		n.incarnations[name]++
		n.topics[id] = fmt.Sprintf("id %d of %s", n.incarnations[name], n.short(name))
	}
}

func (n *names) learnMember(id string) {
	if _, known := n.members[id]; !known && memberSuffix.MatchString(id) {
		n.members[id] = memberSuffix.ReplaceAllString(id, fmt.Sprintf("<member %d>", len(n.members)+1))
	}
}

func enrol(known map[int64]string, kind string, id int64) {
	if _, ok := known[id]; !ok {
		known[id] = fmt.Sprintf("%s %d", kind, len(known)+1)
	}
}

// short drops the script's prefix, which is the same for both brokers.
func (n *names) short(text string) string { return strings.ReplaceAll(text, n.prefix, "") }

func (n *names) topic(id [16]byte) string {
	if name, ok := n.topics[id]; ok {
		return name
	}
	return fmt.Sprintf("%x", id)
}

func (n *names) text(field, value string) string {
	if name, ok := n.members[value]; ok && (field == "MemberID" || field == "LeaderID") {
		return name
	}
	return n.short(value)
}

func (n *names) number(field string, value int64) string {
	plain, name := strconv.FormatInt(value, 10), ""
	switch {
	case strings.HasPrefix(field, "ProducerID"):
		name = n.producers[value]
	case field == "SessionID":
		name = n.sessions[value]
	case field == "Port" && plain == n.port:
		name = "own port"
	case strings.HasSuffix(field, "Timestamp") || field == "LogAppendTime":
		name = n.time(value)
	}
	if name == "" {
		return plain
	}
	return name
}

// clockSlack allows for a broker whose clock is read less often than ours.
const clockSlack = 5 * time.Second

// origin dates the scripts' records. It is too old to be taken for a broker's clock, and too young for retention.
var origin = time.Now().Add(-6 * time.Hour).UnixMilli()

func (n *names) time(millis int64) string {
	at := time.UnixMilli(millis)
	switch {
	case at.After(n.from.Add(-clockSlack)) && at.Before(n.until.Add(clockSlack)):
		return "now"
	case millis >= origin && millis < origin+time.Hour.Milliseconds():
		return fmt.Sprintf("origin+%d", millis-origin)
	default:
		return ""
	}
}

// dropOthers removes from a listing the topics, groups and transactions of other scripts.
func (n *names) dropOthers(reply kmsg.Response) {
	eachStruct(reflect.ValueOf(reply), func(item reflect.Value) {
		for _, listed := range []struct{ list, key string }{
			{"Topics", "Topic"}, {"Groups", "Group"}, {"TransactionStates", "TransactionalID"}, {"ConfigResources", "Name"},
		} {
			list := item.FieldByName(listed.list)
			if !list.IsValid() {
				continue
			}
			kept := reflect.MakeSlice(list.Type(), 0, 0)
			for i := range list.Len() {
				if strings.HasPrefix(reflect.Indirect(list.Index(i).FieldByName(listed.key)).String(), n.prefix) {
					kept = reflect.Append(kept, list.Index(i))
				}
			}
			list.Set(kept)
		}
	})
}
