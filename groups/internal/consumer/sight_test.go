package consumer

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/picokafka/picokafka/broker/access"
)

func TestSightMatchesAsItsMatchersDo(t *testing.T) {
	// These are also the characters that the stored form gives a meaning.
	text := rapid.StringOfN(rapid.RuneFrom([]rune("/1=*!")), 0, 3, -1)
	matcher := rapid.Custom(func(t *rapid.T) access.Matcher {
		return access.Matcher{Text: text.Draw(t, "text"), Prefix: rapid.Bool().Draw(t, "prefix")}
	})
	rapid.Check(t, func(t *rapid.T) {
		matchers := access.Matchers(rapid.SliceOfN(matcher, 0, 4).Draw(t, "matchers"))
		for _, path := range rapid.SliceOfN(text, 20, 20).Draw(t, "paths") {
			if got, want := NewSight(matchers).sees(Topic{Path: path}), path != "" && matchers.Match(path); got != want {
				t.Fatalf("path %q: got %t, want %t", path, got, want)
			}
		}
	})
}
