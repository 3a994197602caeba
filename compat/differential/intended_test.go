//go:build realtools

package differential

import (
	"regexp"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// intendedDifferences is every way in which picokafka's replies may differ from Kafka's.
var intendedDifferences = []struct {
	reason   string
	patterns []pattern
}{}

// everyAPI is the key of a pattern that holds for all of them.
const everyAPI kmsg.Key = -1

// pattern describes a difference: the step of a script, the field, and what each broker has there.
// In each text, * stands for anything and | separates alternatives.
type pattern struct {
	api                     kmsg.Key
	step, path, kafka, pico string
}

func (p *pattern) matches(step exchange, d difference) bool {
	return (p.api == everyAPI || p.api == kmsg.Key(step.req.Key())) &&
		fits(p.path, d.path) && fits(p.step, step.step) && fits(p.kafka, d.kafka) && fits(p.pico, d.pico)
}

var wildcards = strings.NewReplacer(`\*`, `.*`, `\|`, `|`)

func fits(pattern, text string) bool {
	return regexp.MustCompile(`^(?:` + wildcards.Replace(regexp.QuoteMeta(pattern)) + `)$`).MatchString(text)
}
