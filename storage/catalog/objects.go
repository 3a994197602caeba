package catalog

// NewObject describes an object that the proposer has written.
type NewObject struct {
	Serial   uint64
	Run      uint64
	Size     uint32
	Format   byte
	Sections []Section
}

// Section is an extent, a checkpoint or both, of one stream, in a new object.
type Section struct {
	Extent     Extent // If it has no bytes, only its Stream and Start count. Apply fills in its Object.
	Checkpoint Span   // If empty, the stream keeps the one it has.
	// These are for the stream's fields. A Rewrite does not read them, and Unstable only with a Checkpoint.
	Stamp, Unstable, LongestAbort int64
	Closes                        bool
}

// addObject returns the new object with one reference, which the caller drops
// once it has added what points to it. If nothing does, the object dies then.
func (c *Catalog) addObject(writer SessionID, added NewObject) ObjectID {
	object := Object{Name: ObjectName{writer, added.Serial}, Run: added.Run, Size: added.Size, Format: added.Format, Refs: 1}
	for _, section := range added.Sections {
		object.Payload += section.Extent.Bytes + section.Checkpoint.Len
	}
	id := c.nextObject
	c.nextObject++
	c.objects.Set(id, object)
	return id
}

func (c *Catalog) markHoled(id ObjectID) {
	if object, _ := c.objects.Get(id); !object.Holed {
		object.Holed = true
		c.objects.Set(id, object)
	}
}

func (c *Catalog) reference(id ObjectID, bytes uint32) {
	object, _ := c.objects.Get(id)
	object.Refs++
	object.LiveBytes += uint64(bytes)
	c.objects.Set(id, object)
}

func (c *Catalog) dereference(id ObjectID, bytes uint32, now int64) {
	object, _ := c.objects.Get(id)
	object.Refs--
	object.LiveBytes -= uint64(bytes)
	c.objects.Set(id, object)
	if object.Refs == 0 {
		c.dead.Set(id, now)
	}
}
