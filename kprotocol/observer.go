package kprotocol

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// observer calls the hooks of a Config. Either may be nil.
type observer struct {
	onAnswer func(api string, took time.Duration)
	onError  func(code string)
}

// begin reads the clock only if someone listens.
func (o observer) begin() time.Time {
	if o.onAnswer == nil {
		return time.Time{}
	}
	return time.Now()
}

func (o observer) answered(key kmsg.Key, began time.Time) {
	if o.onAnswer != nil {
		o.onAnswer(key.Name(), time.Since(began))
	}
}

// told returns code, which is about to be put in a response.
func (o observer) told(code int16) int16 {
	if code != 0 && o.onError != nil {
		o.onError(kerr.TypedErrorForCode(code).Message)
	}
	return code
}
