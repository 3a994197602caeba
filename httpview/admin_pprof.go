package httpview

import (
	"context"
	"fmt"
	"net/http"
	"net/http/pprof"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	maxProfileSeconds = 120

	mutexSampleFraction = 10
	blockSampleNanos    = 10_000
)

// profile is one of Go's. The command line is not among them, since it may hold the bootstrap token.
type profile struct {
	name, about string
	handler     http.Handler
	seconds     int64         // By default. With 0 it is a snapshot.
	sample      func(on bool) // For what is recorded only while someone asks.
}

var profiles = []profile{
	{"profile", "CPU time", http.HandlerFunc(pprof.Profile), 30, nil},
	{"trace", "an execution trace, for go tool trace", http.HandlerFunc(pprof.Trace), 1, nil},
	{"heap", "live memory on the Go heap, which the caches are not", pprof.Handler("heap"), 0, nil},
	{"allocs", "allocations", pprof.Handler("allocs"), 0, nil},
	{"goroutine", "stacks, as text with ?debug=2", pprof.Handler("goroutine"), 0, nil},
	{"threadcreate", "what started threads", pprof.Handler("threadcreate"), 0, nil},
	{"mutex", "holders of contended locks", pprof.Handler("mutex"), 30, func(on bool) { runtime.SetMutexProfileFraction(ifOn(on, mutexSampleFraction)) }},
	{"block", "waits for locks and channels", pprof.Handler("block"), 30, func(on bool) { runtime.SetBlockProfileRate(ifOn(on, blockSampleNanos)) }},
}

func ifOn(on bool, rate int) int {
	if on {
		return rate
	}
	return 0
}

// profiler takes one profile of each kind at a time.
type profiler struct {
	stopping context.Context
	taking   []sync.Mutex
}

func newProfiler(stopping context.Context) profiler {
	return profiler{stopping, make([]sync.Mutex, len(profiles))}
}

func (profiler) index(c call) error {
	var text strings.Builder
	for _, p := range profiles {
		fmt.Fprintf(&text, "/debug/pprof/%-13s %s\n", p.name, p.about)
	}
	fmt.Fprintf(&text, "\nEach takes ?seconds=N, up to %d.\n", maxProfileSeconds)
	return c.String(http.StatusOK, text.String())
}

func (r profiler) serve(c call) error {
	place := slices.IndexFunc(profiles, func(p profile) bool { return p.name == c.param("profile") })
	if place < 0 {
		return refuse(http.StatusNotFound, "not_found", "there is no such profile: /debug/pprof/ lists them")
	}
	p := profiles[place]
	seconds, err := number("seconds", c.query.Get("seconds"), p.seconds)
	if err != nil || c.query.Get("seconds") != "" && (seconds < 1 || seconds > maxProfileSeconds) {
		return badRequest("seconds must be a whole number from 1 to %d", maxProfileSeconds)
	}
	if !r.taking[place].TryLock() {
		return refuse(http.StatusConflict, "conflict", "another request is taking this profile")
	}
	defer r.taking[place].Unlock()
	if p.sample != nil {
		p.sample(true)
		defer p.sample(false)
	}

	ctx, cancel := context.WithCancel(c.Request().Context())
	defer cancel()
	defer context.AfterFunc(r.stopping, cancel)()
	request := c.Request().Clone(ctx)
	if seconds > 0 {
		c.query.Set("seconds", strconv.FormatInt(seconds, 10))
		request.URL.RawQuery = c.query.Encode()
	}
	// A trace is written while it is taken, so it outlasts the deadline that its first byte sets.
	c.Response().Before(func() { setWriteDeadline(c, time.Now().Add(time.Duration(seconds)*time.Second+stallTimeout)) })
	p.handler.ServeHTTP(c.Response(), request)
	return nil
}
