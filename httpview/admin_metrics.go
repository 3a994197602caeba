package httpview

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/access"
)

const (
	prometheusText = "text/plain; version=0.0.4; charset=utf-8"
	// peerMetricsTimeout bounds each wait for another node's figures.
	peerMetricsTimeout = 3 * time.Second
)

// Metrics is where the admin listener gets the node's figures.
type Metrics struct {
	// Write gives them in Prometheus's text format, with those of groups unless that is nil.
	// Without it the text is empty.
	Write func(w io.Writer, groups *GroupFigures) error
}

func (a *admin) metricsRoutes() []adminRoute {
	top, pprof := overview{a, a.broker.NewRankings()}, newProfiler(a.router.stopping)
	return []adminRoute{
		{http.MethodGet, "/metrics", needs(access.ClusterRead), a.scrape, nil},
		{http.MethodGet, "/admin/nodes/:node/metrics", needs(access.NodeRead | access.ClusterRead), a.nodeMetrics, nil},
		{http.MethodGet, "/admin/overview", needs(access.ClusterRead), top.serve, nil},
		{http.MethodPost, ratesPath, needs(access.ClusterRead), top.answerRates, nil},
		{http.MethodGet, "/debug/pprof/", needs(access.UpdateNodeSlots), pprof.index, nil},
		{http.MethodGet, "/debug/pprof/:profile", needs(access.UpdateNodeSlots), pprof.serve, []string{"seconds", "debug", "gc"}},
	}
}

func (a *admin) scrape(c call) error {
	return a.writeMetrics(c, new(a.groupFigures(c.Request().Context())))
}

func (a *admin) writeMetrics(c call, groups *GroupFigures) error {
	var text bytes.Buffer
	if a.metrics.Write != nil {
		if err := a.metrics.Write(&text, groups); err != nil {
			return err
		}
	}
	return c.Blob(http.StatusOK, prometheusText, text.Bytes())
}

// nodeMetrics is asked for every few seconds, so it needs no database unless the node is not found running.
func (a *admin) nodeMetrics(c call) error {
	id, err := c.nodeID()
	switch {
	case err != nil:
		return err
	case id == a.broker.NodeID():
		return a.writeMetrics(c, nil)
	case c.isFromPeer():
		return refuse(http.StatusMisdirectedRequest, "misdirected", "this is node %d", a.broker.NodeID())
	}
	if _, running := a.broker.Peer(id); !running && a.router.catchUpBriefly(c) == caughtUp {
		if _, known := findNode(a.broker.NodeStatuses(), id); !known {
			return fmt.Errorf("%w: %d", broker.ErrNoNode, id)
		}
	}
	peer, err := a.router.find(id)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(c.Request().Context(), peerMetricsTimeout)
	defer cancel()
	c.SetRequest(c.Request().WithContext(ctx))
	return a.router.forward(c, peer, nil, 0)
}
