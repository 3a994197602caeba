package httpview

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/labstack/echo/v4"
	"golang.org/x/sync/semaphore"

	"github.com/picokafka/picokafka/broker/registry"
	"github.com/picokafka/picokafka/broker/state"
	"github.com/picokafka/picokafka/httpview/internal/pico"
	"github.com/picokafka/picokafka/schemas"
)

const (
	// registryPrefix is where the REST API of Confluent's Schema Registry is.
	registryPrefix = "/_registry"
	registryType   = "application/vnd.schemaregistry.v1+json"
	// maxRegistryBodyBytes leaves room for a schema's quotes to be escaped.
	maxRegistryBodyBytes = 4 * schemas.MaxSchemaBytes
)

// registryCall is a request to that API, which ignores fields and parameters that it does not know.
type registryCall struct {
	call
	*registry.Registry
	body   *requestBody
	turn   *turn
	memory *budget // For its answer.
}

// registryHandler returns the answer, to be sent as JSON.
type registryHandler[T any] func(context.Context, registryCall) (T, error)

func (h *streams) addRegistry(s *Server, log *slog.Logger) {
	fail, builders := errorHandler(log, writeRegistryProblem), semaphore.NewWeighted(maxAnswerBuilders)
	add := func(method, path string, handle func(context.Context, registryCall) error) {
		s.routes.Add(method, registryPrefix+path, func(e echo.Context) error {
			if err := s.door.admit(e, registryEntrance, func() error { return h.serveRegistry(e, builders, handle) }); err != nil {
				fail(registryProblem(err), e)
			}
			return nil
		})
	}
	const get, post, put, del = http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete
	for _, root := range []string{"", "/"} {
		add(get, root, always(struct{}{}))
	}
	add(get, "/contexts", always([]string{"."}))
	add(get, "/schemas/types", always([]string{"AVRO", "JSON", "PROTOBUF"}))
	add(get, "/schemas", answer(scanning(listSchemas)))
	add(get, "/schemas/ids/:id", answer(schemaByID))
	add(get, "/schemas/ids/:id/schema", answerText(schemaByID))
	add(get, "/schemas/ids/:id/versions", answer(scanning(versionsOfID)))
	add(get, "/schemas/ids/:id/subjects", answer(scanning(subjectsOfID)))
	add(get, "/subjects", answer(scanning(listSubjects)))
	add(post, "/subjects/:subject", answer(lookupSchema))
	add(del, "/subjects/:subject", answer(deleteSubject))
	add(get, "/subjects/:subject/versions", answer(looking(listVersions)))
	add(post, "/subjects/:subject/versions", answer(registerSchema))
	add(get, "/subjects/:subject/versions/:version", answer(looking(schemaByVersion)))
	add(del, "/subjects/:subject/versions/:version", answer(deleteVersion))
	add(get, "/subjects/:subject/versions/:version/schema", answerText(looking(schemaByVersion)))
	add(get, "/subjects/:subject/versions/:version/referencedby", answer(scanning(listReferrers)))
	for _, version := range []string{"", "/:version"} {
		add(post, "/compatibility/subjects/:subject/versions"+version, answer(testCompatibility))
	}
	for _, subject := range []string{"", "/", "/:subject"} {
		add(get, "/config"+subject, answer(looking(showConfig)))
		add(put, "/config"+subject, answer(setConfig))
		add(del, "/config"+subject, answer(resetConfig))
		add(get, "/mode"+subject, answer(looking(showMode)))
		add(put, "/mode"+subject, answer(setMode))
		add(del, "/mode"+subject, answer(resetMode))
	}
	for _, method := range []string{get, post, put, del} {
		add(method, "/*", func(context.Context, registryCall) error { return echo.ErrNotFound })
	}
}

// serveRegistry keeps a hidden subject from any handler. The registry judges changes itself.
func (h *streams) serveRegistry(e echo.Context, builders *semaphore.Weighted, handle func(context.Context, registryCall) error) error {
	c := registryCall{call: call{Context: e, query: e.QueryParams()}, Registry: h.broker.Registry(), turn: &turn{builders: builders}, memory: h.readMemory}
	defer c.turn.end()
	if subject := c.subject(); subject != "" {
		if err := c.principal().CheckSeesSubject(subject); err != nil {
			return err
		}
	}
	c.body = h.smallBody(c.call, maxRegistryBodyBytes)
	defer c.body.release()
	ctx, cancel := c.withTimeout()
	defer cancel()
	return handle(ctx, c)
}

func always[T any](value T) func(context.Context, registryCall) error {
	return answer(func(context.Context, registryCall) (T, error) { return value, nil })
}

// looking is for a handler that only reads the registry.
func looking[T any](find func(registryCall, *state.Registry) (T, error)) registryHandler[T] {
	return func(ctx context.Context, c registryCall) (found T, err error) {
		err = c.Look(ctx, func(view *state.Registry) (err error) {
			found, err = find(c, view)
			return err
		})
		return found, err
	}
}

func readRegistryBody[T any](c registryCall) (value T, err error) {
	data, err := c.body.receive()
	if err != nil {
		return value, err
	}
	if err := json.Unmarshal(pico.TrimBOM(data), &value); err != nil {
		return value, badRequest("the body is not the JSON object that this request takes: %.200s", err.Error())
	}
	return value, nil
}

// subject may hold escaped slashes. Echo matches on the escaped path only if the URL has kept one.
func (c registryCall) subject() string {
	name := c.Param("subject")
	if unescaped, err := url.PathUnescape(name); err == nil && c.Request().URL.RawPath != "" {
		return unescaped
	}
	return name
}

func (c registryCall) asks(param string) bool { return strings.EqualFold(c.query.Get(param), "true") }

func (c registryCall) version() (int32, error) {
	text := c.Param("version")
	if text == "latest" || text == "-1" {
		return state.Latest, nil
	}
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil || n < 1 {
		return 0, refuseInRegistry(42202, `a version is "latest" or a number from 1 to 2^31-1, not `+strconv.Quote(text[:min(len(text), 40)]))
	}
	return int32(n), nil
}

// id is 0, which no schema has, if it is not a number.
func (c registryCall) id() int32 {
	n, err := strconv.ParseInt(c.Param("id"), 10, 32)
	if err != nil {
		return 0
	}
	return int32(n)
}

// registryCodes are Confluent's. The first three digits of each are its status.
var registryCodes = []struct {
	err  error
	code int
}{
	{state.ErrNoSubject, 40401}, {state.ErrNoVersion, 40402}, {registry.ErrNoSchema, 40403},
	{state.ErrSubjectDeleted, 40404}, {state.ErrSubjectNotDeleted, 40405}, {state.ErrVersionDeleted, 40406}, {state.ErrVersionNotDeleted, 40407},
	{registry.ErrIncompatible, 409},
	{schemas.ErrInvalidSchema, 42201}, {registry.ErrInvalidLevel, 42203}, {registry.ErrInvalidMode, 42204},
	{state.ErrNotPermitted, 42205}, {state.ErrReferenced, 42206}, {registry.ErrInvalidSubject, 42208},
}

func refuseInRegistry(code int, message string) error {
	status, _ := strconv.Atoi(strconv.Itoa(code)[:3])
	return refuse(status, strconv.Itoa(code), "%s", message)
}

func registryProblem(err error) error {
	for _, known := range registryCodes {
		if isAny(err, known.err) {
			return refuseInRegistry(known.code, err.Error())
		}
	}
	return err
}

func writeRegistryProblem(c echo.Context, p *problem) error {
	code, err := strconv.Atoi(p.Code)
	if err != nil {
		code = p.status
	}
	c.Response().Header().Set(echo.HeaderContentType, registryType)
	return c.JSON(p.status, struct {
		Code    int    `json:"error_code"`
		Message string `json:"message"`
	}{code, p.Message})
}
