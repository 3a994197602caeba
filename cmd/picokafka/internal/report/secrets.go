package report

import (
	"regexp"

	"github.com/picokafka/picokafka/broker/access"
)

var tokenShape = regexp.MustCompile(`[\w-]{2,128}\.[\w-]{43}`)

// WithoutTokens is for a message that may repeat an argument: a token could have been typed in any place.
func WithoutTokens(message string) string {
	return tokenShape.ReplaceAllStringFunc(message, func(found string) string {
		for start := range len(found) { // It may have been joined to a flag or another word.
			if _, err := access.ParseCredential(found[start:]); err == nil {
				return found[:start] + "[token]"
			}
		}
		return found
	})
}
