package broker_test

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/brokertest"
	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/objstore"
)

func at(parent *broker.Topic, offset, subOffset int64) *broker.ForkSpec {
	return &broker.ForkSpec{Parent: parent, Offset: offset, SubOffset: subOffset}
}

// fork makes a fork of the site's topic the site's topic.
func (s *site) fork(path string, offset, subOffset int64, records ...string) *broker.Topic {
	s.t.Helper()
	return s.use(s.owner(1, 0), broker.StreamSpec{
		Path: path, Records: valued(records...), Fork: at(s.topic, offset, subOffset),
	})
}

// flush gets all of the site's topic into data objects, by moving it.
func (s *site) flush() { s.Move(s.topic, 0, 3-s.owner(1, 0)) }

func TestStreamIsBornWithItsRecordsAndClosed(t *testing.T) {
	afterEachUpheaval(t, func(s *site, via int32) {
		s.use(via, broker.StreamSpec{Path: "/a", Records: valued("a", "b"), Closed: true})
	}, func(s *site, via int32) {
		s.wantCommitted(via, 0, 0, "a", "b")
		s.wantRefusal(via, broker.Write{Records: valued("x")}, storage.ErrClosed)
	})
}

func TestForkAtASubOffset(t *testing.T) {
	inCluster(t, 1, func(s *site) {
		text := s.use(1, broker.StreamSpec{Path: "/text", Records: valued("ab", "cdef")})
		s.fork("/text/1", 1, 3, "g")
		s.wantCommitted(1, 0, 0, "ab", "cde", "g")
		json := s.use(1, broker.StreamSpec{Path: "/json", ContentType: "application/json", Records: valued("1", "2", "3")})
		s.mustSend(1, broker.Write{Records: valued("4")})
		s.fork("/json/1", 1, 1)
		s.mustSend(1, broker.Write{Records: valued("9")})
		s.wantCommitted(1, 0, 0, "1", "2", "9")
		for _, fork := range []*broker.ForkSpec{at(text, 1, 5), at(text, 2, 1), at(text, 3, 0), at(text, 3, 1), at(json, 1, 3), at(json, -2, 0)} {
			_, _, err := s.Node(1).CreateStream(s.t.Context(), broker.StreamSpec{Path: "/bad", Fork: fork})
			wantIs(s.t, fmt.Sprint(fork.Parent.Path, " at ", fork.Offset, fork.SubOffset), err, broker.ErrInvalidFork)
		}
	})
}

func TestRepeatedForkComparesItsPlace(t *testing.T) {
	inCluster(t, 1, func(s *site) {
		other := s.use(1, broker.StreamSpec{Path: "/other", Records: valued("a"), Expiry: idleFor(time.Hour)})
		parent := s.use(1, broker.StreamSpec{Path: "/parent", Records: valued("a"), Expiry: idleFor(time.Hour)})
		if s.fork("/fork", -1, 0).Expiry() != parent.Expiry() {
			s.t.Error("the fork lacks its parent's TTL")
		}
		s.topic = parent
		s.mustSend(1, broker.Write{Records: valued("b")})
		for fork, want := range map[*broker.ForkSpec]error{
			at(parent, -1, 0): nil, at(parent, 1, 0): nil,
			at(parent, 2, 0): broker.ErrTopicExists, at(parent, 1, 1): broker.ErrTopicExists, at(other, 1, 0): broker.ErrTopicExists, nil: broker.ErrTopicExists,
		} {
			_, _, err := s.Node(1).CreateStream(s.t.Context(), broker.StreamSpec{Path: "/fork", Fork: fork, Expiry: parent.Expiry()})
			wantIs(s.t, fmt.Sprint(fork), err, want)
		}
	})
}

func TestDeletedParentKeepsItsPathUntilItsLastForkGoes(t *testing.T) {
	inCluster(t, 2, func(s *site) {
		root := s.use(1, broker.StreamSpec{Path: "/root", Records: valued("a")})
		middle := s.fork("/middle", -1, 0, "b")
		leaf := s.fork("/leaf", -1, 0)
		for _, topic := range []*broker.Topic{middle, root} {
			must(s.t, s.Node(1).DeleteTopic(s.t.Context(), topic))
			s.wantLookup(1, topic.Path, broker.ErrGone)
			_, _, err := s.Node(2).CreateStream(s.t.Context(), broker.StreamSpec{Path: topic.Path})
			wantIs(s.t, "creating it again", err, broker.ErrTopicExists)
		}
		s.wantCommitted(1, 0, 0, "a", "b")
		must(s.t, s.Node(1).DeleteTopic(s.t.Context(), leaf))
		s.wantLookup(1, "/root", broker.ErrNoTopic)
		s.use(1, broker.StreamSpec{Path: "/middle"})
	})
}

// countingBucket counts the bytes of data objects that are written.
type countingBucket struct {
	objstore.Store
	written *atomic.Int64
}

func (b countingBucket) Put(ctx context.Context, key string, parts ...[]byte) error {
	b.written.Add(int64(len(slices.Concat(parts...))))
	return b.Store.Put(ctx, key, parts...)
}

func TestForkSharesItsParentsBytesAndKeepsThem(t *testing.T) {
	var written atomic.Int64
	var bucket objstore.Store
	inCluster(t, 2, func(s *site) {
		parent := s.use(1, broker.StreamSpec{Path: "/parent"})
		s.flush() // The parent's batches get an epoch above 0.
		s.mustSend(1, broker.Write{Records: valued("a" + strings.Repeat(".", 2<<20))})
		s.flush()
		s.mustSend(1, broker.Write{Records: valued("b")})
		before, parentEpoch := written.Load(), s.bounds(1).Epoch
		fork := s.fork("/fork", -1, 0)
		if copied := written.Load() - before; copied > 1000 || s.bounds(1).Epoch < parentEpoch {
			s.t.Errorf("the fork wrote %d bytes, and has epoch %d after %d", copied, s.bounds(1).Epoch, parentEpoch)
		}
		must(s.t, s.Node(1).DeleteTopic(s.t.Context(), parent))
		time.Sleep(10 * time.Second)
		s.wantCommitted(1, 0, 0, "a", "b")
		must(s.t, s.Node(1).DeleteTopic(s.t.Context(), fork))
		s.Await("the bytes to go", func() bool {
			time.Sleep(time.Second)
			sessions, err := bucket.List(s.t.Context(), "data/")
			must(s.t, err)
			return !slices.ContainsFunc(sessions, func(dir string) bool {
				keys, err := bucket.List(s.t.Context(), dir+"/")
				return err != nil || len(keys) > 0
			})
		})
	}, brokertest.WithConfig(func(cfg *broker.Config) {
		bucket, cfg.Bucket = cfg.Bucket, countingBucket{cfg.Bucket, &written}
		cfg.Limits = storage.Limits{UpkeepInterval: time.Second, DeleteGrace: time.Second, FlushInterval: 5 * time.Second}
	}))
}

// placed is a committed record and its offset.
type placed struct {
	offset int64
	value  string
}

// A fork at any offset holds what its parent's readers see below it, whether that
// lies in objects or the WAL, inside a batch, or inside a transaction.
func TestForkHoldsWhatItsParentCommitted(t *testing.T) {
	for seed := range uint64(6) {
		inCluster(t, 2, func(s *site) {
			random := rand.New(rand.NewPCG(seed, 0))
			parent := s.use(1, broker.StreamSpec{Path: "/parent"})
			committed := s.writeAtRandom(random)
			for offset := range s.bounds(1).End + 1 {
				s.topic = parent
				s.fork(fmt.Sprint("/fork/", offset), offset, 0)
				var want []string
				for _, record := range committed {
					if record.offset < offset {
						want = append(want, record.value)
					}
				}
				if ack := s.mustSend(1, broker.Write{Records: valued("own")}); ack.BaseOffset != offset {
					s.t.Errorf("seed %d: the fork at %d goes on at %d", seed, offset, ack.BaseOffset)
				}
				s.wantCommitted(1, 0, 0, append(want, "own")...)
			}
		}, brokertest.WithConfig(func(cfg *broker.Config) { cfg.Limits.UpkeepInterval = time.Second }))
	}
}

// writeAtRandom mixes plain appends, two producers' transactions and flushes.
func (s *site) writeAtRandom(random *rand.Rand) (committed []placed) {
	producers := []*producer{s.producer(1, "p", true), s.producer(1, "q", true)}
	open := make([][]placed, len(producers))
	end := func(i int) {
		if commit := random.IntN(2) == 0; len(open[i]) > 0 {
			if producers[i].end(commit); commit {
				committed = append(committed, open[i]...)
			}
		}
		open[i] = nil
	}
	for range 24 {
		next, i := s.bounds(1).End, random.IntN(len(producers))
		switch random.IntN(6) {
		case 0:
			s.flush()
		case 1:
			end(i)
		case 2:
			s.mustSend(1, broker.Write{Records: valued(fmt.Sprint(next), fmt.Sprint(next+1))})
			committed = append(committed, placed{next, fmt.Sprint(next)}, placed{next + 1, fmt.Sprint(next + 1)})
		default:
			producers[i].write(0, fmt.Sprint(next))
			open[i] = append(open[i], placed{next, fmt.Sprint(next)})
		}
	}
	end(0)
	end(1)
	slices.SortFunc(committed, func(a, b placed) int { return cmp.Compare(a.offset, b.offset) })
	return committed
}

func TestRenameChangesWhatKafkaSees(t *testing.T) {
	inCluster(t, 1, func(s *site) {
		b, topic := s.Node(1), s.use(1, broker.StreamSpec{Path: "/a"})
		wantIs(s.t, "a taken name", b.RenameTopic(s.t.Context(), topic, "orders"), broker.ErrTopicExists)
		wantIs(s.t, "an illegal name", b.RenameTopic(s.t.Context(), topic, "a b"), broker.ErrInvalidName)
		for _, name := range []string{"b", ""} {
			must(s.t, b.RenameTopic(s.t.Context(), topic, name))
			var names []string
			for _, listed := range b.KafkaTopics() {
				names = append(names, listed.Name)
			}
			if got := strings.Join(names, " "); got != strings.TrimSpace("orders "+name) {
				s.t.Errorf("Kafka sees %q", got)
			}
		}
		_, err := b.Topic(s.t.Context(), "a")
		wantIs(s.t, "the old name", err, broker.ErrNoTopic)
	})
}
