//go:build realtools

package differential

import (
	"math/rand/v2"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// firstBatchProduce is the oldest Produce that works. Both brokers advertise from 0, for librdkafka's sake.
const firstBatchProduce = 3

type versionRange struct{ oldest, newest int16 }

type versionRanges map[kmsg.Key]versionRange

func rangesOf(resp *kmsg.ApiVersionsResponse) versionRanges {
	ranges := versionRanges{}
	for _, api := range resp.ApiKeys {
		ranges[kmsg.Key(api.ApiKey)] = versionRange{api.MinVersion, api.MaxVersion}
	}
	return ranges
}

// within narrows r to the bounds. If none of r lies there, the result is empty.
func (r versionRange) within(bounds versionRange) versionRange {
	return versionRange{max(r.oldest, bounds.oldest), min(r.newest, bounds.newest)}
}

func (r versionRange) empty() bool { return r.oldest > r.newest }

// sharedVersions narrows each of Kafka's ranges to picokafka's. An API that picokafka lacks keeps
// its range, so that a script for it shows Kafka's replies and fails.
func (p *pair) sharedVersions() versionRanges {
	shared := versionRanges{}
	for key, r := range p.kafka.versions {
		if ours, ok := p.pico.versions[key]; ok {
			r = r.within(ours)
		}
		shared[key] = r
	}
	return shared
}

// versionChoice picks the version of a script's nth recorded request.
type versionChoice func(r versionRange, n int) int16

func oldest(r versionRange, _ int) int16 { return r.oldest }
func newest(r versionRange, _ int) int16 { return r.newest }

// mixed picks any version. It keeps no state, so both brokers get the same however long each is polled.
func mixed(seed uint64) versionChoice {
	return func(r versionRange, n int) int16 {
		return r.oldest + int16(rand.New(rand.NewPCG(seed, uint64(n))).IntN(int(r.newest-r.oldest)+1))
	}
}
