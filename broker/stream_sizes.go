package broker

import "github.com/picokafka/picokafka/storage/catalog"

const (
	// sizesPerPage is small, since deletions leave gaps between ids.
	sizesPerPage = 32
	// streamsPerLookup is about how many streams a pass over the catalog reads in the time of one lookup.
	streamsPerLookup = 32
)

// streamSizes gives the stored bytes of streams in any order. A lookup in the catalog
// misses the processor's cache many times, so once the lookups have cost as much as
// a pass over it would, it makes that pass. That takes about 9 bytes for each stream.
type streamSizes struct {
	view    *catalog.Catalog
	lookups int
	pages   map[catalog.StreamID]*[sizesPerPage]int64
}

func (s *streamSizes) of(id catalog.StreamID) int64 {
	if s.pages == nil {
		if s.lookups++; s.lookups*streamsPerLookup < s.view.StreamCount() {
			stream, _ := s.view.Stream(id)
			return stream.Bytes
		}
		s.copyAll()
	}
	if page := s.pages[id/sizesPerPage]; page != nil {
		return page[id%sizesPerPage]
	}
	return 0
}

func (s *streamSizes) copyAll() {
	s.pages = map[catalog.StreamID]*[sizesPerPage]int64{}
	for id, stream := range s.view.Streams() {
		if stream.Bytes == 0 {
			continue
		}
		page := s.pages[id/sizesPerPage]
		if page == nil {
			page = new([sizesPerPage]int64)
			s.pages[id/sizesPerPage] = page
		}
		page[id%sizesPerPage] = stream.Bytes
	}
}
