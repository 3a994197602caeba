package metrics

import (
	"cmp"
	"net/http"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/picokafka/picokafka/httpview"
)

type httpMethod struct{ listener, method string }

type httpRequest struct {
	httpMethod
	route  string
	status int
}

// HTTP returns the observer of a listener with the given label.
func (r *Registry) HTTP(listener string) func(httpview.Served) {
	refused := r.refusedTokens.at(listener)
	return func(s httpview.Served) {
		method := httpMethod{listener, s.Method}
		r.httpRequests.at(httpRequest{method, s.Route, s.Status}).Add(1)
		if !s.Live { // Its time is how long the stream stayed quiet.
			r.httpTimes.at(method).Observe(s.Took)
		}
		if s.Status == http.StatusUnauthorized {
			refused.Add(1)
		}
	}
}

// Kafka returns the observers of the Kafka listener's requests and of its error codes.
func (r *Registry) Kafka() (answered func(api string, took time.Duration), failed func(code string)) {
	// A rate misses what a series had when it first appeared.
	r.kafkaTimes.at(kmsg.Produce.Name())
	r.kafkaTimes.at(kmsg.Fetch.Name())
	refused := r.refusedTokens.at("kafka")
	answered = func(api string, took time.Duration) { r.kafkaTimes.at(api).Observe(took) }
	return answered, func(code string) {
		if r.kafkaErrors.at(code).Add(1); code == kerr.SaslAuthenticationFailed.Message {
			refused.Add(1)
		}
	}
}

func (s sheet) requests(r *Registry, n Node) {
	for key, count := range r.httpRequests.all() {
		s.with("listener", key.listener, "method", key.method, "route", cmp.Or(key.route, "none"), "status", strconv.Itoa(key.status)).
			counter("pico_http_requests_total", "HTTP requests that were answered.", count.Load())
	}
	for key, times := range r.httpTimes.all() {
		s.with("listener", key.listener, "method", key.method).
			histogram("pico_http_request_duration_seconds", "Time to answer an HTTP request that is not a live read.", times.Read())
	}
	for api, times := range r.kafkaTimes.all() {
		s, durations := s.with("api", api), times.Read()
		s.counter("pico_kafka_requests_total", "Kafka requests that were answered.", durations.Count())
		s.histogram("pico_kafka_request_duration_seconds", "Time to answer a Kafka request, with any wait that it asked for.", durations)
	}
	for code, count := range r.kafkaErrors.all() {
		s.with("code", code).counter("pico_kafka_errors_total", "Error codes given to Kafka clients.", count.Load())
	}
	for listener, count := range r.refusedTokens.all() {
		s.with("listener", listener).counter("pico_refused_tokens_total", "Requests and logins with no valid token.", count.Load())
	}
	if n.KafkaConnections != nil {
		s.gauge("pico_kafka_connections", "Open Kafka connections.", float64(n.KafkaConnections()))
	}
}
