package main

import (
	"bytes"
	"sync/atomic"
	"testing"
	"testing/iotest"

	"github.com/jackc/pgx/v5/pgproto3"
)

func TestStatementsAreCountedByMessageAndNotByContent(t *testing.T) {
	var stream []byte
	for _, message := range []pgproto3.FrontendMessage{
		&pgproto3.StartupMessage{ProtocolVersion: pgproto3.ProtocolVersion30, Parameters: map[string]string{"user": "QE"}},
		&pgproto3.Query{String: "SELECT 'QE'"},
		&pgproto3.Parse{Query: "SELECT $1"},
		&pgproto3.Bind{Parameters: [][]byte{bytes.Repeat([]byte("QE"), 100_000)}},
		&pgproto3.Execute{}, &pgproto3.Execute{}, &pgproto3.Sync{}, &pgproto3.Terminate{},
	} {
		var err error
		if stream, err = message.Encode(stream); err != nil {
			t.Fatal(err)
		}
	}
	var statements atomic.Int64
	countStatements(iotest.HalfReader(bytes.NewReader(stream)), &statements)
	if got := statements.Load(); got != 3 {
		t.Fatalf("got %d statements, want 3", got)
	}
}
