// Package storage is the engine: it keeps streams of record batches durable in
// one shared write-ahead log, and moves them from there into data objects.
//
//	Append -> stream lock: dedupe, offsets, copy into a frame -> WAL -> wake readers, acknowledge
//	                                                          \-> group of frames -> data object -> commit -> trim
//
// A frame's memory is also the tail cache, so a batch is copied once.
//
// Invariants:
//   - A batch is acknowledged, and readable, only once its frame and every
//     earlier one are durable. It keeps its offset for good.
//   - A batch that has its offset is never dropped or skipped: its write is
//     retried until it succeeds or the engine stops. So an append either fails
//     before it is enqueued, or has an unknown outcome.
//   - Nothing waits for memory, the disk or the database under a stream's lock.
//   - Groups are flushed in order, each with its streams' producer state as of
//     exactly its last frame.
//   - A stream is handed over only once it takes no appends and all of it is
//     flushed. Its state in memory holds for one epoch.
//   - A closed stream's end never moves, and it is shown as closed only once that is durable.
//   - The last stable offset counts only durable markers, so it never falls.
//     Compaction stays below it.
//   - A stream has state in memory only while the tail cache holds a batch of
//     it, which it does at least until that batch's flush is in the catalog.
//
// Locks are taken in the order stream, then journal or stream table.
package storage
