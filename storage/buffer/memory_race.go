//go:build race

package buffer

// The race detector watches only the Go heap, so under it all buffers live
// there. The runtime starts every large allocation on a page boundary.

func allocate(size int) []byte { return make([]byte, size) }

func free([]byte) {}

func populate([]byte) {}
