package registry

import (
	"container/list"
	"fmt"
	"sync"

	"github.com/picokafka/picokafka/broker/state"
	"github.com/picokafka/picokafka/schemas"
)

const (
	maxCacheBytes = 128 << 20
	// A compiled schema is taken to weigh entryBytes, and so many times its text and that of its references.
	entryBytes, compiledGrowth = 8 << 10, 16
)

// compiled is a stored schema, ready for use.
type compiled struct {
	*schemas.Schema
	digest state.Digest
	bytes  int
	// parts splits it as an envelope, once.
	parts func() (parts, error)
}

// parts are the schemas of a record's key and value. A nil one checks nothing.
type parts struct{ key, value *schemas.Schema }

// cache keeps the most recently used schemas. Its keys are digests, since an import can give an id a new meaning.
type cache struct {
	mu        sync.Mutex
	byDigest  map[state.Digest]*list.Element
	recent    list.List
	bytesLeft int
}

func newCache(maxBytes int) *cache {
	return &cache{byDigest: map[state.Digest]*list.Element{}, bytesLeft: maxBytes}
}

func (c *cache) get(digest state.Digest) *compiled {
	c.mu.Lock()
	defer c.mu.Unlock()
	element := c.byDigest[digest]
	if element == nil {
		return nil
	}
	c.recent.MoveToFront(element)
	return element.Value.(*compiled)
}

func (c *cache) put(s *compiled) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byDigest[s.digest] != nil {
		return
	}
	c.byDigest[s.digest], c.bytesLeft = c.recent.PushFront(s), c.bytesLeft-s.bytes
	for c.bytesLeft < 0 {
		oldest := c.recent.Remove(c.recent.Back()).(*compiled)
		delete(c.byDigest, oldest.digest)
		c.bytesLeft += oldest.bytes
	}
}

// compiler serves one request from one view. It takes the cache's lock once for each id.
type compiler struct {
	cache *cache
	view  *state.Registry
	byID  map[int32]*compiled
}

func (r *Registry) compiler(view *state.Registry) *compiler {
	return &compiler{cache: r.cache, view: view, byID: map[int32]*compiled{}}
}

// compile takes an id that the view has.
func (c *compiler) compile(id int32) (*compiled, error) {
	if s := c.byID[id]; s != nil {
		return s, nil
	}
	stored := c.view.Schema(id)
	s := c.cache.get(stored.Digest)
	if s == nil {
		schema, err := c.compileText(schemas.Format(stored.Format), stored.Text, stored.Refs)
		if err != nil {
			return nil, fmt.Errorf("the stored schema %d: %w", id, err)
		}
		s = &compiled{Schema: schema, digest: stored.Digest, bytes: entryBytes + compiledGrowth*c.textBytes(id, map[int32]bool{})}
		s.parts = sync.OnceValues(func() (p parts, err error) {
			p.key, p.value, err = schema.Parts()
			return p, err
		})
		c.cache.put(s)
	}
	c.byID[id] = s
	return s, nil
}

func (c *compiler) compileText(format schemas.Format, text string, refs []state.SchemaRef) (*schemas.Schema, error) {
	var references []schemas.Reference
	for _, ref := range refs {
		s, err := c.compile(ref.ID)
		if err != nil {
			return nil, err
		}
		references = append(references, schemas.Reference{Name: ref.Name, Schema: s.Schema})
	}
	return schemas.Compile(format, text, references)
}

func (c *compiler) textBytes(id int32, counted map[int32]bool) int {
	if counted[id] {
		return 0
	}
	counted[id] = true
	stored := c.view.Schema(id)
	bytes := len(stored.Text)
	for _, ref := range stored.Refs {
		bytes += c.textBytes(ref.ID, counted)
	}
	return bytes
}

func (c *compiler) partsOf(v state.Version) (parts, error) {
	s, err := c.compile(v.ID)
	switch {
	case err != nil:
		return parts{}, err
	case v.IsEnvelope():
		return s.parts()
	}
	return parts{value: s.Schema}, nil
}

// Serialized returns a stored schema as ?format=serialized gives it.
func (r *Registry) Serialized(view *state.Registry, id int32) (string, error) {
	s, err := r.compiler(view).compile(id)
	if err != nil {
		return "", err
	}
	return s.Serialized(), nil
}
