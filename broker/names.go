package broker

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// MaxPathBytes is the length of the longest stream path.
	MaxPathBytes = 1024

	maxTopicNameBytes   = 249
	maxContentTypeBytes = 256
	defaultContentType  = "application/octet-stream"
	// groupTopicName is kept from clients, which take it for Kafka's own.
	groupTopicName = "__consumer_offsets"
)

// CheckTopicName returns ErrInvalidName unless a Kafka topic may have the name.
func CheckTopicName(name string) error {
	illegal := func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("._-", r)
	}
	switch {
	case len(name) == 0 || len(name) > maxTopicNameBytes:
		return fmt.Errorf("%w: a topic name has 1 to %d characters, not %d", ErrInvalidName, maxTopicNameBytes, len(name))
	case strings.ContainsFunc(name, illegal):
		return fmt.Errorf("%w: topic %q has a character other than ASCII letters, digits, '.', '_' and '-'", ErrInvalidName, name)
	case name == "." || name == ".." || name == groupTopicName:
		return fmt.Errorf("%w: topic %q is reserved", ErrInvalidName, name)
	}
	return nil
}

// checkPath allows only paths that a URL can carry unchanged.
func checkPath(path string) error {
	switch {
	case len(path) > MaxPathBytes:
		return fmt.Errorf("%w: a path has at most %d bytes, not %d", ErrInvalidName, MaxPathBytes, len(path))
	case !isPrintable(path):
		return fmt.Errorf("%w: path %q is not UTF-8, or has a control character", ErrInvalidName, path)
	case !strings.HasPrefix(path, "/"):
		return fmt.Errorf("%w: path %q does not start with a slash", ErrInvalidName, path)
	case strings.HasPrefix(path, "/_"):
		return fmt.Errorf("%w: paths that start with /_ are reserved", ErrInvalidName)
	}
	for segment := range strings.SplitSeq(path[1:], "/") {
		if segment == "" || segment == "." || segment == ".." {
			return fmt.Errorf(`%w: path %q has an empty, "." or ".." segment`, ErrInvalidName, path)
		}
	}
	return nil
}

func checkContentType(contentType string) error {
	if len(contentType) > maxContentTypeBytes || !isPrintable(contentType) {
		return fmt.Errorf("%w: a content type is at most %d bytes of text", ErrInvalidName, maxContentTypeBytes)
	}
	return nil
}

func isPrintable(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl)
}

// topicNameOf derives a Kafka name from a path, or returns "" if none is legal.
func topicNameOf(path string) string {
	name := strings.ReplaceAll(path[1:], "/", ".")
	if CheckTopicName(name) != nil {
		return ""
	}
	return name
}

// sameMediaType ignores case and parameters.
func sameMediaType(a, b string) bool {
	a, _, _ = strings.Cut(a, ";")
	b, _, _ = strings.Cut(b, ";")
	return strings.EqualFold(strings.TrimSpace(a), strings.TrimSpace(b))
}

func isJSON(t *Topic) bool { return sameMediaType(t.ContentType, "application/json") }
