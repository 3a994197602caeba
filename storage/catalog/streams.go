package catalog

// CreateStream adds an empty stream at epoch 0. The owner must be a known node.
func (c *Catalog) CreateStream(owner int32) StreamID {
	id := c.nextStream
	c.nextStream++
	c.streams.Set(id, Stream{Owner: owner, epochBase: -c.nodes[owner].Restarts})
	c.countStreams(owner, 1)
	return id
}

// DeleteStream removes a stream, if it is there, at time now.
func (c *Catalog) DeleteStream(id StreamID, now int64) {
	stream, ok := c.streams.Delete(id)
	if !ok {
		return
	}
	c.trim(id, &stream, stream.End, now)
	c.moveCheckpoint(&stream, Checkpoint{}, now)
	c.countStreams(stream.Owner, -1)
	c.moves.Delete(id)
}

func (c *Catalog) countStreams(owner int32, change int64) {
	node := c.nodes[owner]
	node.Streams += change
	c.nodes[owner] = node
}

// trim raises the stream's start, and drops the extents that are wholly below it.
func (c *Catalog) trim(id StreamID, stream *Stream, start, now int64) {
	stream.Start = max(stream.Start, start)
	var reached []Extent
	for x := range c.Extents(id, -1) {
		if x.Start >= stream.Start {
			break
		}
		reached = append(reached, x)
	}
	for _, x := range reached {
		c.markHoled(x.Object)
		if x.End <= stream.Start {
			c.removeExtent(stream, x, now)
		}
	}
}

// addExtent adds x, unless a trim has overtaken all of it.
func (c *Catalog) addExtent(stream *Stream, x Extent) {
	if x.Start < stream.Start {
		c.markHoled(x.Object)
	}
	if x.End > stream.Start {
		c.extents.Set(x)
		stream.Bytes += int64(x.Bytes)
		c.reference(x.Object, x.Bytes)
	}
}

func (c *Catalog) removeExtent(stream *Stream, x Extent, now int64) {
	c.extents.Delete(x)
	stream.Bytes -= int64(x.Bytes)
	c.dereference(x.Object, x.Bytes, now)
}

func (c *Catalog) moveCheckpoint(stream *Stream, to Checkpoint, now int64) {
	if to.Object != 0 {
		c.reference(to.Object, to.Span.Len)
	}
	if from := stream.Checkpoint; from.Object != 0 {
		c.dereference(from.Object, from.Span.Len, now)
	}
	stream.Checkpoint = to
}
