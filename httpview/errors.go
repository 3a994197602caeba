package httpview

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/broker/registry"
	"github.com/picokafka/picokafka/broker/state"
	"github.com/picokafka/picokafka/broker/topicconfig"
	"github.com/picokafka/picokafka/groups"
	"github.com/picokafka/picokafka/httpview/internal/pico"
	"github.com/picokafka/picokafka/schemas"
	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/batch"
	"github.com/picokafka/picokafka/storage/codec"
)

// problem is an error as a client sees it.
type problem struct {
	status    int
	plainText bool
	Code      string `json:"error"`
	Message   string `json:"message,omitempty"`
	NextSeq   *int64 `json:"next_seq,omitempty"`
}

func (p *problem) Error() string { return p.Message }

func refuse(status int, code, format string, args ...any) *problem {
	return &problem{status: status, Code: code, Message: fmt.Sprintf(format, args...)}
}

func badRequest(format string, args ...any) *problem {
	return refuse(http.StatusBadRequest, "bad_request", format, args...)
}

func unavailable(format string, args ...any) *problem {
	return refuse(http.StatusServiceUnavailable, "unavailable", format, args...)
}

// errBadBatch is the class of bodies that cannot be decoded.
var errBadBatch = errors.New("batch refused")

// errorClasses is searched in order. An unknown outcome comes first, so that
// whatever caused it cannot make it look like a definite failure.
var errorClasses = []struct {
	status int
	code   string
	errs   []error
}{
	{http.StatusGatewayTimeout, "timeout", unknownOutcomes},
	{http.StatusInternalServerError, "durability", []error{codec.ErrCorrupt, codec.ErrVersion}},
	{http.StatusServiceUnavailable, "unavailable", []error{
		storage.ErrUnavailable, storage.ErrNotOwner,
		groups.ErrUnavailable, groups.ErrNotCoordinator, groups.ErrLoading, groups.ErrNoRoom, groups.ErrClosed,
	}},
	{http.StatusGatewayTimeout, "timeout", []error{context.DeadlineExceeded, context.Canceled}},
	{http.StatusNotFound, "not_found", []error{broker.ErrNoTopic, storage.ErrNoStream, broker.ErrNoNode, groups.ErrNoGroup, state.ErrNoSubject, state.ErrNoToken}},
	{http.StatusConflict, "conflict", []error{
		broker.ErrTopicExists, broker.ErrNodeInUse, broker.ErrKeepsRecords, storage.ErrSequence, storage.ErrCloseInTransaction,
		groups.ErrNotEmpty, groups.ErrTooManyGroups, registry.ErrIncompatible, state.ErrReferenced, state.ErrNotPermitted,
		state.ErrTokenExists, state.ErrReissued, broker.ErrTooManyTokens,
	}},
	{http.StatusRequestEntityTooLarge, "too_large", []error{batch.ErrTooLarge, pico.ErrTooMany, groups.ErrCommitTooLarge}},
	{http.StatusBadRequest, "schema_violation", []error{registry.ErrViolation}},
	{http.StatusBadRequest, "bad_request", []error{
		errBadBatch, batch.ErrInvalid, batch.ErrTimestamp, topicconfig.ErrInvalid, groups.ErrInvalidGroupID,
		broker.ErrInvalidName, broker.ErrInvalidPartitions, broker.ErrNoPartition, broker.ErrKeysSpanPartitions, broker.ErrInvalidSlots,
		broker.ErrInvalidFork, broker.ErrInvalidExpiry, storage.ErrWriterStart, schemas.ErrInvalidSchema, registry.ErrInvalidSubject, access.ErrInvalid,
	}},
}

var unknownOutcomes = []error{storage.ErrUnknownOutcome, groups.ErrUnknownOutcome}

func isAny(err error, classes ...error) bool {
	return slices.ContainsFunc(classes, func(class error) bool { return errors.Is(err, class) })
}

// toProblem is the one place where errors become statuses.
func toProblem(err error) *problem {
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	if routing, ok := errors.AsType[*echo.HTTPError](err); ok {
		text := strings.ToLower(http.StatusText(routing.Code))
		return refuse(routing.Code, strings.ReplaceAll(text, " ", "_"), "%s", text)
	}
	for _, class := range errorClasses {
		if isAny(err, class.errs...) {
			return refuse(class.status, class.code, "%v", err)
		}
	}
	return refuse(http.StatusInternalServerError, "internal", "%v", err)
}

// errorHandler answers a failed request with write, which gives the body its shape.
func errorHandler(log *slog.Logger, write func(echo.Context, *problem) error) echo.HTTPErrorHandler {
	return func(err error, c echo.Context) {
		if c.Response().Committed {
			// Only a cut connection tells the client that the body is incomplete.
			panic(http.ErrAbortHandler)
		}
		p := toProblem(err)
		switch p.status {
		case http.StatusInternalServerError:
			log.Error("HTTP request failed", "method", c.Request().Method, "path", c.Request().URL.Path, "err", err)
		case http.StatusServiceUnavailable:
			c.Response().Header().Set(echo.HeaderRetryAfter, "1")
		}
		drainHTTP2(c)
		_ = write(c, p) // If it fails, the client has gone.
	}
}

// writeStreamProblem gives both protocols' errors their shape, and those of settings and schemas theirs.
func writeStreamProblem(c echo.Context, p *problem) error {
	if p.status == http.StatusServiceUnavailable {
		c.Response().Header().Set(headerError, p.Message) // HEAD has no body to say it in.
	}
	method, isSettings := c.Request().Method, strings.HasPrefix(c.Path(), settingsPrefix) || strings.HasPrefix(c.Path(), schemasPrefix)
	switch {
	case p.plainText:
		return c.String(p.status, p.Message)
	case p.status == http.StatusNotFound && (method == http.MethodDelete || c.QueryParam("live") == liveSSE || isSettings && isRead(method)):
		return c.NoContent(p.status)
	case isSettings:
		return c.JSON(p.status, map[string]string{"error": p.Message})
	}
	return c.JSON(p.status, p)
}
