package httpview

import (
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/picokafka/picokafka/broker/brokertest"
)

func TestHealthAndReadiness(t *testing.T) {
	b := brokertest.New(t)
	var serving atomic.Bool
	n := serveTCP(t, b, NewAdminServer(b, AdminConfig{Serving: serving.Load}), false)
	const shape = `{"ready":%t,"serving":%[1]t,"registered":true,"fenced":false,"appliedIndex":%d,"nodeId":1}`

	n.do("GET /health", "").want(200).wantBody("ok")
	n.do("GET /ready", "").want(503).wantBody(fmt.Sprintf(shape, false, b.AppliedIndex()))
	serving.Store(true)
	n.do("GET /ready", "").want(200, "Cache-Control: no-store").wantBody(fmt.Sprintf(shape, true, b.AppliedIndex()))
	n.do("HEAD /ready", "").want(200)

	n.do("GET /other", "").want(404).wantBody(`{"error":"not found"}`)
	n.do("POST /ready", "").want(405).wantBody(`{"error":"method not allowed"}`)
	n.do("POST /ready", "", "Origin: https://example.com").want(403)
	n.do("GET /ready", "", "Origin: http://localhost:3000").want(200, "Access-Control-Allow-Origin: http://localhost:3000")
}
