package main

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestTheBacklogReachesTheKernel(t *testing.T) {
	listener, err := endpoint{flag: httpFlag, address: "127.0.0.1:0"}.listen(&serveFlags{Backlog: 7})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	file, err := listener.File()
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	// Of a listening socket, Linux reports the backlog in this field.
	if info, err := unix.GetsockoptTCPInfo(int(file.Fd()), unix.IPPROTO_TCP, unix.TCP_INFO); err != nil || info.Sacked != 7 {
		t.Fatalf("got %+v, %v", info, err)
	}
}
