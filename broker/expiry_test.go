package broker_test

import (
	"errors"
	"testing"
	"time"

	"github.com/picokafka/picokafka/broker"
)

func idleFor(ttl time.Duration) broker.Expiry {
	return broker.Expiry{Kind: broker.ExpiresIdle, Ms: ttl.Milliseconds()}
}

// use makes a new stream the site's topic.
func (s *site) use(via int32, spec broker.StreamSpec) *broker.Topic {
	s.t.Helper()
	topic, created, err := s.Node(via).CreateStream(s.t.Context(), spec)
	if err != nil || !created {
		s.t.Fatalf("creating %s: %v, %v", spec.Path, created, err)
	}
	s.topic = topic
	s.Await("the stream", func() bool { return true })
	return topic
}

func (s *site) wantLookup(via int32, path string, want error) {
	s.t.Helper()
	_, err := s.Node(via).TopicByPath(s.t.Context(), path)
	if !errors.Is(err, want) || errors.Is(err, broker.ErrGone) != errors.Is(want, broker.ErrGone) {
		s.t.Fatalf("looking up %s: got %v, want %v", path, err, want)
	}
}

func TestIdleStreamExpiresAndUseRenewsIt(t *testing.T) {
	for _, ttl := range []time.Duration{2 * time.Second, 3 * time.Minute} {
		inCluster(t, 2, func(s *site) {
			s.use(1, broker.StreamSpec{Path: "/a", Expiry: idleFor(ttl)})
			for _, use := range []func(){
				func() { s.mustSend(1, broker.Write{Records: valued("a")}) },
				func() { s.wantCommitted(1, 0, 0, "a") },
				func() { s.wantCommitted(1, 0, 0, "a") },
			} {
				time.Sleep(ttl * 6 / 10)
				use()
			}
			time.Sleep(ttl - time.Millisecond)
			s.wantLookup(2, "/a", nil)
			time.Sleep(ttl/10 + time.Second + time.Millisecond)
			s.wantLookup(2, "/a", broker.ErrNoTopic)
		})
	}
}

func TestStreamExpiresAtItsTimeThoughNobodyLooks(t *testing.T) {
	inCluster(t, 1, func(s *site) {
		at := broker.Expiry{Kind: broker.ExpiresAt, Ms: s.Node(1).Now().UnixMilli() + 2500}
		s.use(1, broker.StreamSpec{Path: "/a", Expiry: at})
		s.use(1, broker.StreamSpec{Path: "/b", Expiry: at, Records: valued("b")})
		time.Sleep(2 * time.Second)
		s.wantCommitted(1, 0, 0, "b")
		time.Sleep(500 * time.Millisecond)
		s.use(1, broker.StreamSpec{Path: "/a"}) // The name is free at once.
		time.Sleep(time.Second)
		for topic := range s.Node(1).VisibleTopics(s.t.Context(), "/b", "") {
			s.t.Errorf("%s is still there", topic.Path)
		}
	})
}

func TestAppendsDoNotWaitForARenewalThatIsFarOff(t *testing.T) {
	inCluster(t, 1, func(s *site) {
		s.use(1, broker.StreamSpec{Path: "/a", Expiry: idleFor(2 * time.Minute)})
		time.Sleep(20 * time.Second)
		s.Link(1).SetPlan(loseAll)
		s.mustSend(1, broker.Write{Records: valued("a")})
	})
}

func TestAppendKeepsItsStreamThoughItsRenewalIsLost(t *testing.T) {
	inCluster(t, 2, func(s *site) {
		s.use(1, broker.StreamSpec{Path: "/a", Expiry: idleFor(2 * time.Minute)})
		owner := s.owner(1, 0)
		time.Sleep(time.Minute)
		s.Link(owner).SetPlan(loseAll)
		s.mustSend(owner, broker.Write{Records: valued("a")})
		s.Kill(owner)
		time.Sleep(time.Minute + 55*time.Second)
		s.wantLookup(3-owner, "/a", nil)
		time.Sleep(20 * time.Second)
		s.wantLookup(3-owner, "/a", broker.ErrNoTopic)
	})
}

func TestBadExpiryIsRefused(t *testing.T) {
	inCluster(t, 1, func(s *site) {
		for _, ttl := range []time.Duration{-time.Second, broker.MaxTTL + time.Second} {
			_, _, err := s.Node(1).CreateStream(s.t.Context(), broker.StreamSpec{Path: "/a", Expiry: idleFor(ttl)})
			wantIs(s.t, ttl.String(), err, broker.ErrInvalidExpiry)
		}
	})
}
