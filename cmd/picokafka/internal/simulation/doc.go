// Package simulation runs whole nodes in one process under a fake clock, on a
// simulated network, disk, bucket and database, and holds what their clients saw
// to the design's invariants. All of it is test code.
//
// Invariants:
//   - A seed fixes the cluster's shape, the schedule of faults and each client's
//     choices. It does not fix how Go schedules goroutines.
//   - A process reaches the world only through its links and its disk, and
//     nothing that it starts after its death takes effect.
//   - No goroutine waits for the clock while it holds a mutex, which would stop the clock.
//   - The checker reads the history alone.
package simulation
