package httpview

import (
	"context"
	"log/slog"
	"net/http"
	"net/url"
	"slices"

	"github.com/labstack/echo/v4"
	"golang.org/x/sync/semaphore"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/groups"
)

const (
	maxAdminBodyBytes = 1 << 20
	adminBudgetBytes  = 64 << 20
	// maxAdminCalls run at once for clients, and as many for other nodes.
	maxAdminCalls = 32

	defaultPageLimit = 100
	maxPageLimit     = 1000
)

// AdminConfig is what the admin listener needs besides the broker.
type AdminConfig struct {
	Groups *groups.Coordinator
	// Serving is false once the node has begun to stop.
	Serving func() bool
	// Origins may use the API from their pages, besides the console.
	Origins Origins
	Edge    Edge
	Metrics Metrics
	Logger  *slog.Logger
}

// admin holds the handlers of the admin API.
type admin struct {
	broker  *broker.Broker
	groups  *groups.Coordinator
	router  *router
	serving func() bool
	metrics Metrics

	bodies     *intake
	readMemory *budget
	// With one limit, two nodes could each reach it with calls that wait for the other.
	calls, peerCalls *semaphore.Weighted
}

// NewAdminServer serves /health, /ready and the admin API, for the whole cluster.
func NewAdminServer(b *broker.Broker, config AdminConfig) *Server {
	log := orDiscard(config.Logger)
	s := newServer(b, adminAddress, config.Origins.forAdmin(config.Edge), config.Edge, log)
	a := &admin{
		broker: b, groups: config.Groups, router: newRouter(s, true), serving: config.Serving, metrics: config.Metrics,
		bodies: &intake{
			maxBytes:   maxAdminBodyBytes,
			memory:     newBudget(adminBudgetBytes, s.buffers),
			peerMemory: newBudget(adminBudgetBytes, s.buffers),
			peekMemory: newBudget(maxAdminCalls*peekBytes, s.buffers),
		},
		readMemory: newBudget(adminBudgetBytes, s.buffers),
		calls:      semaphore.NewWeighted(maxAdminCalls),
		peerCalls:  semaphore.NewWeighted(maxAdminCalls),
	}
	s.routes.HTTPErrorHandler = errorHandler(log, func(c echo.Context, p *problem) error {
		return c.JSON(p.status, map[string]string{"error": p.Message})
	})
	probes := []string{http.MethodGet, http.MethodHead}
	s.routes.Match(probes, "/health", func(c echo.Context) error { return c.String(http.StatusOK, "ok") })
	s.routes.Match(probes, "/ready", a.ready)
	s.addConsole()
	s.add(ownMount(adminEntrance), s.positionsRoute(), a.revocationRoute())
	for _, r := range slices.Concat(a.routes(), a.tokenRoutes(), a.metricsRoutes(), a.consoleRoutes()) {
		s.add(ownMount(adminEntrance), route{r.method, r.path, r.rule, options{params: r.params}, a.limited(r.handle)})
	}
	return s
}

type adminRoute struct {
	method, path string
	rule         rule
	handle       func(call) error
	params       []string
}

func (a *admin) routes() []adminRoute {
	const topic, group = "/admin/topics/:topic", "/admin/groups/:group"
	const partition = topic + "/partitions/:partition"
	paging := func(others ...string) []string { return append(others, "limit", "cursor") }
	inspect := a.onTopic(access.StreamInspect | access.Head)
	return []adminRoute{
		{http.MethodGet, "/admin/cluster", needs(access.ClusterRead), a.cluster, nil},
		{http.MethodGet, "/admin/nodes", needs(access.NodeRead), a.listNodes, paging()},
		{http.MethodGet, "/admin/nodes/:node", needs(access.NodeRead), a.current(a.node), nil},
		{http.MethodPost, "/admin/nodes/:node", needs(access.UpdateNodeSlots), a.setSlots, nil},
		{http.MethodDelete, "/admin/nodes/:node", needs(access.UpdateNodeSlots), a.removeNode, []string{"discardWal"}},

		{http.MethodGet, "/admin/streams/*", needs(access.StreamInspect), a.current(a.stream), []string{"partition"}},
		{http.MethodPost, "/admin/transfer", needs(access.TransferStream), a.current(a.transfer), nil},
		{http.MethodPost, "/admin/transfers", needs(access.TransferStream), a.current(a.transfer), nil},
		{http.MethodGet, "/admin/transfers", needs(access.ClusterRead), a.current(a.listTransfers), paging()},

		{http.MethodGet, "/admin/topics", needs(access.StreamInspect | access.List), a.current(a.listTopics), paging("prefix")},
		{http.MethodPost, "/admin/topics", needs(access.Create), a.createTopic, nil},
		{http.MethodGet, topic, inspect, a.current(a.describeTopic), nil},
		{http.MethodPatch, topic, a.onTopic(access.Create), a.current(a.patchTopic), nil},
		{http.MethodDelete, topic, a.onTopic(access.Delete), a.current(a.deleteTopic), nil},
		{http.MethodGet, topic + "/partitions", inspect, a.current(a.listPartitions), paging()},
		{http.MethodGet, partition, inspect, a.current(a.partition), nil},
		{http.MethodPost, partition + "/trim", a.onTopic(access.Trim), a.current(a.trim), nil},
		{http.MethodGet, partition + "/records", a.onTopic(access.Read), a.current(a.router.routed(a.listRecords)), recordParams},
		{http.MethodPost, partition + "/records", a.onTopic(access.Append), a.current(a.produce), nil},
		{http.MethodGet, partition + "/records/:offset", a.onTopic(access.Read), a.current(a.router.routed(a.record)), oneRecordParams},

		{http.MethodGet, "/admin/groups", anyToken, a.current(a.listGroups), paging("prefix")},
		{http.MethodPost, groupsPath, anyToken, a.current(a.answerGroups), nil},
		{http.MethodGet, group, onGroup, a.atCoordinator(a.describeGroup), nil},
		{http.MethodDelete, group, onGroupChange, a.atCoordinator(a.deleteGroup), nil},
		{http.MethodGet, group + "/members", onGroup, a.atCoordinator(a.listMembers), paging()},
		{http.MethodGet, group + "/offsets", onGroup, a.atCoordinator(a.listOffsets), paging("topic")},
		{http.MethodPost, group + "/offsets/reset", onGroupChange, a.current(a.resetOffsets), nil},
	}
}

// limited bounds the calls in progress, and so the memory of their replies.
func (a *admin) limited(handle func(call) error) func(call) error {
	return func(c call) error {
		calls := a.calls
		if c.isFromPeer() {
			calls = a.peerCalls
		}
		ctx, cancel := context.WithTimeout(c.Request().Context(), memoryTimeout)
		defer cancel()
		if calls.Acquire(ctx, 1) != nil {
			return unavailable("the node is busy with %d admin calls; try again", maxAdminCalls)
		}
		defer calls.Release(1)
		return handle(c)
	}
}

// current catches up first, so that a call sees what was done through any other node.
func (a *admin) current(handle func(call) error) func(call) error {
	return func(c call) error {
		if err := c.catchUp(a.broker); err != nil {
			return unavailable("the metadata database does not answer: %v", err)
		}
		return handle(c)
	}
}

type readiness struct {
	Ready        bool   `json:"ready"`
	Serving      bool   `json:"serving"`
	Registered   bool   `json:"registered"`
	Fenced       bool   `json:"fenced"`
	AppliedIndex uint64 `json:"appliedIndex"`
	NodeID       int32  `json:"nodeId"`
}

func (a *admin) ready(c echo.Context) error {
	b := a.broker
	r := readiness{Serving: a.serving(), Registered: b.Registered(), Fenced: b.Fenced(), AppliedIndex: b.AppliedIndex(), NodeID: b.NodeID()}
	if r.Ready = r.Serving && r.Registered; !r.Ready {
		return c.JSON(http.StatusServiceUnavailable, r)
	}
	return c.JSON(http.StatusOK, r)
}

// param is a part of the path, decoded once.
func (c call) param(name string) string {
	text := c.Param(name)
	if c.Request().URL.RawPath != "" { // Echo then routes by it, and does not decode.
		text, _ = url.PathUnescape(text) // The server has refused a path that does not.
	}
	return text
}

// readJSON is decodeJSON for a request that is never forwarded.
func readJSON[T any](a *admin, c call) (T, error) {
	body := a.bodies.jsonBody(c)
	defer body.release()
	return decodeJSON[T](body)
}

// listing is a page of a list.
type listing[T any] struct {
	Items []T     `json:"items"`
	Next  *string `json:"next"`
}

// pageOf takes the items that follow the request's cursor, and needs one more than limit to see a next page.
func pageOf[T any](items []T, limit int, cursor func(T) string) listing[T] {
	if len(items) <= limit {
		return listing[T]{Items: append([]T{}, items...)}
	}
	return listing[T]{Items: items[:limit], Next: new(cursor(items[limit-1]))}
}

func (c call) pageLimit(fallback int64) (int, error) {
	limit, err := number("limit", c.query.Get("limit"), fallback)
	if err == nil && (limit < 1 || limit > maxPageLimit) {
		err = badRequest("limit must be from 1 to %d, and is %d", maxPageLimit, limit)
	}
	return int(limit), err
}

// numberedPage is the limit and the cursor of a list in order of some number. The first page's cursor is -1.
func (c call) numberedPage(fallback int64) (limit int, after int64, err error) {
	if limit, err = c.pageLimit(fallback); err == nil {
		after, err = number("cursor", c.query.Get("cursor"), -1)
	}
	return limit, after, err
}

// orNull makes the zero value null in JSON.
func orNull[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}
