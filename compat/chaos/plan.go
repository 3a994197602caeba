package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

const (
	minEpisodeFaults, maxEpisodeFaults = 3, 7
	// episodeSpread is the time within which an episode's faults begin.
	episodeSpread = 10 * time.Second
	// A fault may last up to three node timeouts, so that some end before a failover, some during it and some after.
	minFaultDuration, maxFaultDuration = 100 * time.Millisecond, 3 * nodeTimeout
)

type action string

const (
	kill        action = "kill"
	killAtStart action = "kill, also while starting"
	terminate   action = "terminate"
	pause       action = "pause"
	cut         action = "cut"
	silence     action = "silence"
	strand      action = "strand"
	loseAnswers action = "lose answers"
)

type target string

const (
	nodeProcess    target = "node"
	postgresServer target = "Postgres"
	minioServer    target = "MinIO"
	postgresLink   target = "link to Postgres"
	s3Link         target = "link to S3"
	clientLink     target = "link from clients"
	storageLinks   target = "links to Postgres and S3"
)

type faultKind struct {
	action   action
	target   target
	allNodes bool
}

func (k faultKind) String() string {
	if k.allNodes {
		return fmt.Sprintf("%s: %s (all nodes)", k.action, k.target)
	}
	return fmt.Sprintf("%s: %s", k.action, k.target)
}

type fault struct {
	faultKind
	node            int // Its index, if the fault is for one node.
	start, duration time.Duration
}

// fullDeck has every kind of fault, and the faults of one node's process several times.
func fullDeck() []faultKind {
	deck := slices.Concat(
		slices.Repeat([]faultKind{{kill, nodeProcess, false}, {pause, nodeProcess, false}}, 4),
		slices.Repeat([]faultKind{{killAtStart, nodeProcess, false}, {terminate, nodeProcess, false}}, 2),
	)
	for _, a := range []action{kill, pause} {
		deck = append(deck, faultKind{a, nodeProcess, true}, faultKind{a, postgresServer, false}, faultKind{a, minioServer, false})
	}
	for _, a := range []action{cut, silence, strand, loseAnswers} {
		for _, link := range []target{postgresLink, s3Link, clientLink} {
			deck = append(deck, faultKind{a, link, false}, faultKind{a, link, true})
		}
	}
	// Such a node is replaced while clients still reach it, and has no way to learn of that.
	return append(deck, faultKind{cut, storageLinks, false}, faultKind{silence, storageLinks, false})
}

// planner deals faults from a shuffled deck, so that a few minutes see every kind.
type planner struct {
	rng  *rand.Rand
	deck []faultKind
}

func newPlanner(seed, round uint64) *planner {
	return &planner{rng: rand.New(rand.NewPCG(seed, round))}
}

func (p *planner) episode() []fault {
	var faults []fault
	for range minEpisodeFaults + p.rng.IntN(maxEpisodeFaults-minEpisodeFaults+1) {
		f := fault{p.deal(), p.rng.IntN(nodeCount), p.between(0, episodeSpread), p.between(minFaultDuration, maxFaultDuration)}
		// A kill alone seldom meets a write that is not durable yet. One that follows a cut meets many.
		if f.action == kill && f.target == nodeProcess && p.rng.IntN(2) == 0 {
			lead := p.between(nodeTimeout/4, nodeTimeout)
			faults = append(faults, fault{faultKind{cut, storageLinks, f.allNodes}, f.node, f.start, lead + minFaultDuration})
			f.start += lead
		}
		faults = append(faults, f)
	}
	return faults
}

func (p *planner) deal() (kind faultKind) {
	if len(p.deck) == 0 {
		p.deck = fullDeck()
		p.rng.Shuffle(len(p.deck), func(i, j int) { p.deck[i], p.deck[j] = p.deck[j], p.deck[i] })
	}
	kind, p.deck = p.deck[0], p.deck[1:]
	return kind
}

func (p *planner) between(least, most time.Duration) time.Duration {
	return (least + time.Duration(p.rng.Int64N(int64(most-least)))).Truncate(time.Millisecond)
}
