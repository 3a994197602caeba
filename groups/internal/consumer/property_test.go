package consumer_test

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/picokafka/picokafka/groups/internal/classic"
	"github.com/picokafka/picokafka/groups/internal/consumer"
)

// process is a consumer of either protocol. What it owns, it is reading.
type process struct {
	client
	classic bool
	told    []consumer.Partition // the last assignment that it received
}

// TestNoPartitionIsEverReadTwice runs members of both protocols through lost
// replies, slow releases, restarts and changing topics. Once that stops, the
// group must settle with every subscribed partition read.
func TestNoPartitionIsEverReadTwice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := &simulation{world: newWorld(t), t: t, processes: make([]*process, 5)}
		for i := range s.processes {
			s.start(i)
		}
		for range rapid.IntRange(1, 150).Draw(t, "steps") {
			s.step(rapid.IntRange(0, len(s.processes)-1).Draw(t, "process"))
			s.readers()
		}
		for range 20 { // Long enough for those that crashed to expire.
			for _, p := range s.processes {
				s.talk(p, false)
				p.Owned.Partitions = p.told
				s.readers()
			}
			s.wait(session / 4)
		}
		if s.State() != consumer.Stable || s.Size() != len(s.processes) {
			t.Fatalf("it ends as %+v", s.Describe(s.topics))
		}
		s.checkCoverage()
	})
}

type simulation struct {
	*world
	t         *rapid.T
	processes []*process
	started   int
}

var topicNames = []string{"a", "b", "c"}

func (s *simulation) start(i int) {
	s.started++
	p := &process{client: *newClient(fmt.Sprint("p", s.started)), classic: rapid.IntRange(0, 2).Draw(s.t, "protocol") == 0}
	if p.classic {
		p.MemberID = ""
	}
	if i < 2 {
		p.InstanceID = fmt.Sprint("instance", i)
	}
	s.subscribe(p)
	s.processes[i] = p
}

func (s *simulation) subscribe(p *process) {
	p.Topics = append([]string{}, rapid.SliceOfN(rapid.SampledFrom(topicNames), 0, 3).Draw(s.t, "topics")...)
	if !p.classic {
		p.Pattern = new(rapid.SampledFrom([]string{"", "", "[ab]", "[bc]"}).Draw(s.t, "pattern"))
		p.Assignor = new(rapid.SampledFrom([]string{"uniform", "range"}).Draw(s.t, "assignor"))
	}
}

func (s *simulation) step(i int) {
	p := s.processes[i]
	actions := []string{"talk", "talk", "talk", "talk", "obey", "obey", "lose reply", "subscribe", "stop", "crash", "wait", "topics", "restart"}
	switch rapid.SampledFrom(actions).Draw(s.t, "action") {
	case "talk":
		s.talk(p, false)
	case "obey":
		p.Owned.Partitions = p.told
	case "lose reply":
		s.talk(p, true)
	case "subscribe":
		if s.subscribe(p); p.classic {
			s.joinAndSync(p, false)
		}
	case "stop":
		if p.Epoch = consumer.LeaveEpoch; p.InstanceID != "" && !p.classic {
			p.Epoch = consumer.AwayEpoch
		}
		_, _ = s.send(p.client) // It may not be a member.
		s.start(i)
	case "crash":
		s.start(i)
	case "wait":
		s.wait(20 * time.Second)
	case "topics":
		name := rapid.SampledFrom(topicNames).Draw(s.t, "topic")
		if topic, _ := s.topics.ByName(name); topic.Partitions > 4 {
			s.topics = s.topics.Without(name)
		} else {
			s.topics = s.topics.With(name, topic.Partitions+2)
		}
	case "restart":
		before := s.Describe(s.topics)
		if s.restart(); !reflect.DeepEqual(before, s.Describe(s.topics)) {
			s.t.Fatalf("was %+v, is %+v", before, s.Describe(s.topics))
		}
	}
	s.save()
}

// talk sends a heartbeat. A process starts on new partitions at once, but stops
// reading old ones only when it obeys.
func (s *simulation) talk(p *process, loseReply bool) {
	if p.classic {
		if s.Heartbeat(s.now, caller(&p.client)) != nil {
			s.joinAndSync(p, loseReply)
		}
		return
	}
	result, err := s.send(p.client)
	switch {
	case loseReply, errors.Is(err, consumer.ErrUnreleasedInstance):
	case err != nil:
		p.Epoch, p.Owned.Partitions, p.told = consumer.JoinEpoch, nil, nil
	default:
		p.Epoch, p.told = result.Epoch, result.Assigned
		p.Owned.Partitions = slices.Concat(p.told, slices.DeleteFunc(slices.Clone(p.Owned.Partitions), func(q consumer.Partition) bool { return slices.Contains(p.told, q) }))
	}
}

func (s *simulation) joinAndSync(p *process, loseReply bool) {
	if errors.Is(s.Heartbeat(s.now, caller(&p.client)), classic.ErrUnknownMember) {
		p.MemberID, p.Owned.Partitions = "", nil
	}
	if loseReply {
		_ = s.join(new(p.client)) // Whatever the answer, it is lost.
	}
	s.rejoin(&p.client)
	p.told = p.Owned.Partitions
}

// readers returns who reads what, among those that the group has not given up on.
func (s *simulation) readers() map[consumer.Partition]*process {
	readers, members := map[consumer.Partition]*process{}, s.Describe(s.topics).Members
	for _, p := range s.processes {
		if !slices.ContainsFunc(members, func(m consumer.MemberSummary) bool { return m.ID == p.MemberID }) {
			continue
		}
		for _, partition := range p.Owned.Partitions {
			if other := readers[partition]; other != nil {
				s.t.Fatalf("%s and %s both read %v", p.MemberID, other.MemberID, partition)
			}
			readers[partition] = p
		}
	}
	return readers
}

func (s *simulation) checkCoverage() {
	readers := s.readers()
	for _, topic := range s.topics {
		subscribes := func(p *process) bool {
			return slices.Contains(p.Topics, topic.Name) || p.Pattern != nil && regexp.MustCompile("^"+*p.Pattern+"$").MatchString(topic.Name)
		}
		for index := range topic.Partitions {
			reader := readers[s.partition(topic.Name, index)]
			if reader == nil && slices.ContainsFunc(s.processes, subscribes) || reader != nil && !subscribes(reader) {
				s.t.Fatalf("%s%d is read by %+v in %+v", topic.Name, index, reader, s.Describe(s.topics))
			}
		}
	}
}
