//go:build !race && !linux

package buffer

func adviseHugePages([]byte) {}

func populate([]byte) {}
