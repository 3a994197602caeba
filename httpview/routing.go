package httpview

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/state"
	"github.com/picokafka/picokafka/groups"
	"github.com/picokafka/picokafka/storage"
)

const (
	// maxAttempts is how often a request looks for its stream's owner.
	maxAttempts = 3
	// briefCatchUp is how long a request that can do without the database waits for it.
	briefCatchUp = time.Second
)

// router brings a request to the node that owns its stream.
type router struct {
	*peers
	forwards bool // Or else it redirects.
	origins  Origins
	stopping context.Context

	// Live reads have slots of their own, since they keep them for long.
	forwardSlots, liveForwardSlots *semaphore.Weighted
}

func newRouter(s *Server, forwards bool) *router {
	return &router{
		peers: s.peers, forwards: forwards, origins: s.origins, stopping: s.stopping,
		forwardSlots: semaphore.NewWeighted(maxForwards), liveForwardSlots: semaphore.NewWeighted(maxLiveForwards),
	}
}

// awayError is a handler's answer when the request is another node's to serve.
type awayError struct {
	owner int32
	ref   partitionRef  // Its topic is nil for the partition of a group.
	live  time.Duration // How long the owner may keep a live read.
}

func (*awayError) Error() string { return storage.ErrNotOwner.Error() }

// misdirectedError says that nothing was done, and that fresher metadata may
// find a node that can do it. It wraps the answer to give if not.
type misdirectedError struct{ error }

func (e misdirectedError) Unwrap() error { return e.error }

// own returns the partition if this node owns it, and otherwise an awayError.
func (r *router) own(t *broker.Topic, index int32) (broker.Partition, error) {
	partition, err := r.broker.Partition(t, index)
	if err != nil {
		return partition, err
	}
	return partition, r.checkOwner(partition, partitionRef{t, index})
}

func (r *router) checkOwner(partition broker.Partition, ref partitionRef) error {
	switch owner, _ := partition.Leader(); {
	case owner == r.broker.NodeID():
		return nil
	case owner < 0:
		return misdirectedError{storage.ErrNoStream} // It may have a namesake by now.
	default:
		return &awayError{owner: owner, ref: ref}
	}
}

// freshness is what a request knows about the age of this node's metadata.
type freshness int

const (
	unchecked freshness = iota
	caughtUp
	cutOff
)

// catchUpBriefly goes on without the database, since owners serve while it is down.
func (r *router) catchUpBriefly(c call) freshness {
	ctx, cancel := context.WithTimeout(c.Request().Context(), briefCatchUp)
	defer cancel()
	if r.broker.CatchUp(ctx) != nil {
		return cutOff
	}
	return caughtUp
}

// serve runs handle, which looks its stream up anew each time, until the request
// has been served here, redirected or forwarded. body is nil if there is none.
func (r *router) serve(c call, body *requestBody, handle func() error) error {
	for attempt, metadata := 1, unchecked; ; attempt++ {
		err := handle()
		if away, ok := errors.AsType[*awayError](err); ok {
			err = r.sendAway(c, away, body, metadata)
		}
		if attempt == maxAttempts || c.Response().Committed || !isMisdirected(err) {
			return err
		}
		metadata = r.catchUpBriefly(c)
	}
}

// routed is serve for requests that have no body.
func (r *router) routed(handle func(call) error) func(call) error {
	return func(c call) error { return r.serve(c, nil, func() error { return handle(c) }) }
}

func isMisdirected(err error) bool {
	if isAny(err, unknownOutcomes...) {
		return false
	}
	_, misdirected := errors.AsType[misdirectedError](err)
	return misdirected || isAny(err, storage.ErrNotOwner, groups.ErrNotCoordinator)
}

// mayForward is false for a request that has been forwarded once, so there are no loops.
func (r *router) mayForward(c call) bool {
	return (r.forwards || r.origins.lostOnRedirect(c)) && !c.isFromPeer()
}

func (r *router) sendAway(c call, away *awayError, body *requestBody, metadata freshness) error {
	peer, err := r.find(away.owner)
	switch {
	case err == nil && r.mayForward(c):
		// No need to catch up first: a node that is not the owner says so.
		return r.forward(c, peer, body, away.live)
	case metadata == unchecked:
		return misdirectedError{storage.ErrNotOwner}
	case c.isFromPeer():
		return refuse(http.StatusMisdirectedRequest, "misdirected", "node %d is not the owner", r.broker.NodeID())
	case err != nil:
		return err
	case metadata == cutOff && !r.confirm(c, away):
		return unavailable("the metadata database does not answer, and node %d does not confirm that it is the owner", away.owner)
	}
	return c.redirect(r.address(peer))
}

// confirm asks the presumed owner, which might otherwise send the client straight back.
func (r *router) confirm(c call, away *awayError) bool {
	found, err := r.newSurvey().askOwner(c.Request().Context(), away.owner, []partitionRef{away.ref})
	return err == nil && found[0].known()
}

func (c call) redirect(address string) error {
	drainHTTP2(c)
	return c.Redirect(http.StatusTemporaryRedirect, strings.TrimSuffix(address, "/")+c.Request().URL.RequestURI())
}

func httpAddress(node state.Node) string  { return node.HTTPAddress }
func adminAddress(node state.Node) string { return node.AdminAddress }
