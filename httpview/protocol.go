package httpview

// Protocol is a way to use streams over HTTP.
type Protocol string

// The protocols, by their names in --protocol.
const (
	Pico           Protocol = "pico"
	DurableStreams Protocol = "ds"
)

const (
	picoPrefix = "/_pico"
	dsPrefix   = "/_ds"
)

// mount is a protocol under a prefix, which is not part of a stream's name.
type mount struct {
	prefix   string
	words    *words
	entrance entrance
}

// words is how a protocol says what both of them have.
type words struct {
	// The names of headers. A protocol that cannot tell a stream's start leaves it empty.
	start, next, upToDate, closed, cursor string
	ttl, expiresAt                        string
	schema, schemaValidate                string
	writerID, writerEpoch, writerSeq      string
	expectedSeq, receivedSeq              string

	// seqName and formatSeq are for a position in a stream.
	seqName   string
	formatSeq func(int64) string

	// tellsGone answers 410, not 404, for a deleted stream that has forks.
	tellsGone bool
	// cachesPolls lets caches keep a long poll's records.
	cachesPolls bool
	// awaitsFirstSeq takes a new producer that does not start at 0 for one whose first request is still on its way.
	awaitsFirstSeq bool
}

func (w *words) replyHeaders() []string {
	return []string{w.next, w.upToDate, w.closed, w.cursor, w.ttl, w.expiresAt, w.schema, w.schemaValidate, w.writerEpoch, w.writerSeq, w.expectedSeq, w.receivedSeq}
}

func (c call) setStart(seq int64) {
	if c.words.start != "" {
		c.setHeader(c.words.start, c.words.formatSeq(seq))
	}
}

func (c call) setPlace(at place) {
	c.setHeader(c.words.next, c.words.formatSeq(at.next))
	c.setFlag(c.words.upToDate, at.upToDate)
	c.setFlag(c.words.closed, at.closed)
}
