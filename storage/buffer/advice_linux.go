//go:build !race

package buffer

import "golang.org/x/sys/unix"

// adviseHugePages makes first touch and direct I/O cheaper. It is only a hint.
func adviseHugePages(memory []byte) { _ = unix.Madvise(memory, unix.MADV_HUGEPAGE) }

// populate is only a hint too, which Linux before 5.14 refuses.
func populate(memory []byte) { _ = unix.Madvise(memory, unix.MADV_POPULATE_WRITE) }
