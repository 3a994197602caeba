//go:build realtools

package differential

import (
	"flag"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
)

var (
	firstSeed      = flag.Uint64("seed", 1, "the first seed of the random scripts")
	seedCount      = flag.Uint64("seeds", 4, "how many seeds each random script is played with")
	showTranscript = flag.Bool("transcript", false, "print each request with Kafka's reply")
)

const (
	// concurrentPlays exceeds the cores since a script mostly waits for a disk.
	concurrentPlays = 12
	// maxReportedSteps keeps what follows from the first difference from burying it.
	maxReportedSteps = 8
	maxReportedBytes = 1500
)

// script is a sequence of requests. It may take ids and epochs from replies, as a client does.
type script struct {
	name string
	play func(*client)
}

// randomScript draws its requests from a seed.
type randomScript struct {
	name string
	play func(*client, dice)
}

// performance is a script at a choice of versions.
type performance struct {
	script
	choose versionChoice
	seed   *uint64
}

func performances() (all []performance) {
	for _, s := range slices.Concat(clusterScripts, topicScripts, configScripts, produceScripts, fetchScripts, offsetScripts,
		classicScripts, consumerScripts, transactionScripts) {
		all = append(all,
			performance{script: script{s.name + "/oldest", s.play}, choose: oldest},
			performance{script: script{s.name + "/newest", s.play}, choose: newest})
	}
	for _, s := range randomScripts {
		for i := range *seedCount {
			seed := *firstSeed + i
			play := func(c *client) { s.play(c, newDice(seed)) }
			all = append(all, performance{script{fmt.Sprintf("%s/seed-%d", s.name, seed), play}, mixed(seed), &seed})
		}
	}
	return all
}

// suite gathers what all scripts have shown.
type suite struct {
	*pair
	mu       sync.Mutex
	played   int
	outcomes map[apiVersion]outcome
	occurred map[*pattern]bool
}

type apiVersion struct {
	key     kmsg.Key
	version int16
}

func TestPicokafkaAnswersAsKafkaDoes(t *testing.T) {
	s := &suite{pair: startBrokers(t), outcomes: map[apiVersion]outcome{}, occurred: map[*pattern]bool{}}
	all := performances()
	var players errgroup.Group
	players.SetLimit(concurrentPlays)
	for _, p := range all {
		players.Go(func() error {
			t.Run(p.name, func(t *testing.T) { s.perform(t, p) })
			return nil
		})
	}
	check(t, players.Wait())
	if s.played < len(all) {
		return // The rest needs every script, and -run has left some out.
	}
	t.Run("every API is covered", s.expectCoverage)
	t.Run("every intended difference occurs", s.expectIntendedDifferences)
}

func (s *suite) perform(t *testing.T, p performance) {
	shared := setting{s.prefix + strings.ReplaceAll(p.name, "/", "-") + "-", s.sharedVersions(), p.choose}
	var kafka, pico transcript
	var both sync.WaitGroup
	both.Go(func() { kafka = play(s.kafka, shared, p.play) })
	both.Go(func() { pico = play(s.pico, shared, p.play) })
	both.Wait()

	s.mu.Lock()
	defer s.mu.Unlock()
	s.played++
	if *showTranscript {
		t.Log(kafka.String())
	}
	s.expectAgreement(t, kafka, pico)
	if kafka.err != nil {
		t.Errorf("against Kafka the script stopped after %d steps: %v", len(kafka.exchanges), kafka.err)
	}
	if pico.err != nil {
		t.Errorf("against picokafka the script stopped after %d steps: %v", len(pico.exchanges), pico.err)
	}
	if t.Failed() && p.seed != nil {
		t.Logf("to repeat: go test -tags realtools ./compat/differential -run '/%s$' -seed %d -seeds 1 -transcript", p.name, *p.seed)
	}
}

func (s *suite) expectAgreement(t *testing.T, kafka, pico transcript) {
	t.Helper()
	reported := 0
	for i := range min(len(kafka.exchanges), len(pico.exchanges)) {
		step := kafka.exchanges[i]
		s.cover(step)
		theirRequest, theirs := kafka.normalised(i)
		ourRequest, ours := pico.normalised(i)
		if parted := compare("", theirRequest, ourRequest); len(parted) > 0 {
			t.Errorf("%s: the requests differ from here on: %v", kafka.title(i), parted)
			return
		}
		found := slices.DeleteFunc(compare("", theirs, ours), func(d difference) bool { return s.intended(step, d) })
		if len(found) == 0 {
			continue
		}
		report := fmt.Sprintf("%s\n  request:   %s\n  Kafka:     %s\n  picokafka: %s", kafka.title(i), clip(theirRequest), clip(theirs), clip(ours))
		for _, d := range found {
			report += "\n  ! " + clip(d)
		}
		t.Error(report)
		if reported++; reported == maxReportedSteps && !*showTranscript {
			return
		}
	}
	if kafka.err == nil && pico.err == nil && len(kafka.exchanges) != len(pico.exchanges) {
		t.Errorf("Kafka was sent %d requests, and picokafka %d", len(kafka.exchanges), len(pico.exchanges))
	}
}

func (s *suite) intended(step exchange, d difference) bool {
	for _, entry := range intendedDifferences {
		for i := range entry.patterns {
			if p := &entry.patterns[i]; p.matches(step, d) {
				s.occurred[p] = true
				return true
			}
		}
	}
	return false
}

func (s *suite) expectIntendedDifferences(t *testing.T) {
	for _, entry := range intendedDifferences {
		for i := range entry.patterns {
			if p := &entry.patterns[i]; !s.occurred[p] {
				t.Errorf("no longer occurs: %s %q %s (%s)", p.api.Name(), p.step, p.path, entry.reason)
			}
		}
	}
}

func (s *suite) cover(step exchange) {
	at := apiVersion{kmsg.Key(step.req.Key()), step.req.GetVersion()}
	now := outcome{failed: true}
	if step.reply != nil {
		now = outcomeOf(step.reply)
		now.succeeded = !now.failed
	}
	before := s.outcomes[at]
	s.outcomes[at] = outcome{before.succeeded || now.succeeded, before.failed || now.failed}
}

// failsFrom has the first version in which a request can make one healthy Kafka without security
// answer with an error, for each API where that is not the oldest.
var failsFrom = map[kmsg.Key]int16{
	kmsg.ApiVersions: 3, kmsg.FindCoordinator: 1, kmsg.DescribeCluster: 1, kmsg.DescribeGroups: 6, kmsg.OffsetFetch: 7, kmsg.ListTransactions: 2,
	kmsg.ListConfigResources: 1,
	kmsg.ListGroups:          math.MaxInt16, kmsg.DescribeLogDirs: math.MaxInt16, kmsg.ListPartitionReassignments: math.MaxInt16,
}

// neverSucceed need security.
var neverSucceed = []kmsg.Key{kmsg.DescribeACLs, kmsg.CreateACLs, kmsg.DeleteACLs, kmsg.SASLHandshake, kmsg.SASLAuthenticate}

func (s *suite) expectCoverage(t *testing.T) {
	shared := s.sharedVersions()
	for _, key := range slices.Sorted(maps.Keys(s.pico.versions)) {
		r, ok := shared[key]
		if !ok || r.empty() {
			t.Errorf("Kafka has no version of %s that picokafka advertises", key.Name())
			continue
		}
		for _, version := range slices.Compact([]int16{r.oldest, r.newest}) {
			seen, refused := s.outcomes[apiVersion{key, version}], key == kmsg.Produce && version < firstBatchProduce
			switch {
			case seen == outcome{}:
				t.Errorf("no script sent %s v%d", key.Name(), version)
			case !seen.succeeded && !slices.Contains(neverSucceed, key) && !refused:
				t.Errorf("no script made %s v%d succeed", key.Name(), version)
			case !seen.failed && version >= failsFrom[key]:
				t.Errorf("no script made %s v%d fail", key.Name(), version)
			}
		}
	}
}

func (r transcript) normalised(i int) (request, reply field) {
	request, reply = r.names.normalise(r.exchanges[i].req), field{value: "hangs up"}
	if r.exchanges[i].reply != nil {
		reply = r.names.normalise(r.exchanges[i].reply)
	}
	return request, reply
}

func (r transcript) title(i int) string {
	step := r.exchanges[i]
	return fmt.Sprintf("step %d, %q, %s v%d", i+1, step.step, kmsg.NameForKey(step.req.Key()), step.req.GetVersion())
}

func (r transcript) String() string {
	var text strings.Builder
	for i := range r.exchanges {
		request, reply := r.normalised(i)
		fmt.Fprintf(&text, "\n%s\n  > %s\n  < %s", r.title(i), clip(request), clip(reply))
	}
	return text.String()
}

func clip(v fmt.Stringer) string {
	text := v.String()
	if len(text) > maxReportedBytes {
		return text[:maxReportedBytes] + "..."
	}
	return text
}
