// Package objstore is the narrow interface to a bucket, and its back end on a
// file system.
//
// Invariants:
//   - An object appears whole or not at all, and is durable when Put returns.
//   - A Put that reports failure may still have landed.
//   - Keys are trusted. The engine puts no user's text in one, and the schema
//     registry only names that cannot leave their directory.
package objstore

import (
	"context"
	"errors"
)

var (
	// ErrNotFound means that no object has the key.
	ErrNotFound = errors.New("no such object")
	// ErrExists means that PutIfAbsent found the key taken.
	ErrExists = errors.New("object exists")
	// ErrCannotLink means that a Linker cannot reach the file. A Put will do.
	ErrCannotLink = errors.New("cannot link into the bucket")
)

// Store is a bucket. It is safe for concurrent use on different keys.
type Store interface {
	// Put stores parts, end to end, under key. It keeps no reference to them.
	Put(ctx context.Context, key string, parts ...[]byte) error
	// PutIfAbsent is Put unless the key is taken, which is ErrExists.
	PutIfAbsent(ctx context.Context, key string, data []byte) error
	// Get returns a whole object, which must not exceed maxBytes.
	Get(ctx context.Context, key string, maxBytes int64) ([]byte, error)
	// ReadAt fills parts, in turn, from pos on. An object too short for that is io.ErrUnexpectedEOF.
	ReadAt(ctx context.Context, key string, pos int64, parts ...[]byte) error
	// Delete removes an object. A missing one is no error.
	Delete(ctx context.Context, key string) error
	// List returns, in no set order, the keys directly under dir, which ends in a slash.
	List(ctx context.Context, dir string) ([]string, error)
	// Locate names the object for a person: a path or a URL, with no secret.
	Locate(key string) string
}

// Linker is a Store that can take a local file as an object without copying it.
type Linker interface {
	// Link makes the file at path the object key, with trailer as all that
	// follows byte pos. The key must not be read before Link returns.
	Link(ctx context.Context, key, path string, pos int64, trailer []byte) error
}
