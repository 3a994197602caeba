package metrics

import (
	"sync/atomic"

	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/meter"
	"github.com/picokafka/picokafka/storage/objstore/s3store"
)

func (s sheet) storage(f storage.Figures) {
	s.counter("pico_appended_bytes_total", "Bytes of clients' batches that became durable.", f.Appended.Bytes)
	s.counter("pico_appended_records_total", "Clients' records that became durable.", f.Appended.Records)
	s.counter("pico_read_bytes_total", "Bytes of the batches that were read for clients.", f.Read.Bytes)
	s.counter("pico_read_records_total", "Records in the batches that were read for clients.", f.Read.Records)
	s.histogram("pico_append_duration_seconds", "Time from when a client's batch is enqueued until it is durable.", f.AppendTimes)

	s.counter("pico_wal_writes_total", "Writes to the WAL that succeeded.", f.WALWrites.Count())
	s.counter("pico_wal_write_errors_total", "Writes to the WAL that failed.", f.WALWriteErrors)
	s.counter("pico_wal_written_bytes_total", "Bytes written to the WAL.", f.WALBytes)
	s.histogram("pico_wal_write_duration_seconds", "Time of a write to the WAL.", f.WALWrites)
	s.gauge("pico_wal_unflushed_bytes", "Bytes that are not yet in data objects.", float64(f.UnflushedBytes))
	s.gauge("pico_wal_unflushed_limit_bytes", "The most bytes that may be unflushed.", float64(f.UnflushedLimit))
	s.gauge("pico_wal_waiting_appends", "Appends that wait for a flush to make room.", float64(f.WaitingAppends))
	s.histogram("pico_wal_wait_duration_seconds", "Time that an append waited for room, if it had to.", f.Waits)
	s.counter("pico_wal_flushes_total", "Flushes of the WAL into a data object.", f.Flushes.Count())
	s.counter("pico_wal_flushed_bytes_total", "Bytes of the batches that were flushed.", f.FlushedBytes)
	s.histogram("pico_wal_flush_duration_seconds", "Time to upload and commit a flush.", f.Flushes)

	s.with("cache", "wal").cache(f.WALCache)
	s.with("cache", "block").cache(f.BlockCache)

	s.counter("pico_storage_retries_total", "Calls to the WAL, the bucket or the metadata log that failed and were repeated.", f.Retries)
	s.gauge("pico_storage_stalled_seconds", "How long the WAL or the bucket has been called with no success.", f.Stalled.Seconds())
	s.counter("pico_failovers_total", "Nodes that this one has taken over.", f.TakeOvers)
	s.counter("pico_failover_errors_total", "Attempts to take a node over that failed.", f.TakeOverErrors)
}

func (s sheet) cache(f storage.CacheFigures) {
	s.gauge("pico_cache_bytes", "Memory that a cache holds.", float64(f.Bytes))
	s.gauge("pico_cache_capacity_bytes", "The size of a cache.", float64(f.Capacity))
	s.counter("pico_cache_hits_total", "Reads that a cache served at once.", f.Hits)
	s.counter("pico_cache_misses_total", "Reads that a cache could not serve at once.", f.Misses)
}

type s3Operation struct {
	times                  meter.Histogram
	errors, sent, received atomic.Uint64
}

// ObserveS3 is told of the requests to every bucket.
func (r *Registry) ObserveS3(request s3store.Request) {
	op := r.s3.at(request.Operation)
	op.times.Observe(request.Took)
	op.sent.Add(uint64(request.Sent))
	op.received.Add(uint64(request.Received))
	if request.Failed {
		op.errors.Add(1)
	}
}

func (s sheet) buckets(r *Registry) {
	for name, op := range r.s3.all() {
		s, times := s.with("operation", name), op.times.Read()
		s.counter("pico_s3_requests_total", "Requests to S3, with each retry.", times.Count())
		s.counter("pico_s3_errors_total", "Requests to S3 that failed.", op.errors.Load())
		s.counter("pico_s3_sent_bytes_total", "Bytes of the bodies sent to S3.", op.sent.Load())
		s.counter("pico_s3_received_bytes_total", "Bytes of the bodies received from S3.", op.received.Load())
		s.histogram("pico_s3_request_duration_seconds", "Time of a request to S3, until its response is read.", times)
	}
}
