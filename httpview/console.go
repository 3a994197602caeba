package httpview

import (
	"bytes"
	"net/http"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/httpview/internal/console"
)

// addConsole adds the routes of the console's files, which need no token.
func (s *Server) addConsole() {
	reads := []string{http.MethodGet, http.MethodHead}
	s.routes.Match(reads, "/", func(c echo.Context) error { return sendConsoleFile(c, console.Index) })
	s.routes.Match(reads, "/console/*", func(c echo.Context) error {
		if c.Param("*") == console.Index { // Its links are relative to the root.
			return echo.ErrNotFound
		}
		return sendConsoleFile(c, c.Param("*"))
	})
}

func sendConsoleFile(c echo.Context, name string) error {
	file, ok := console.Find(name)
	if !ok {
		return echo.ErrNotFound
	}
	header := c.Response().Header()
	header.Set(echo.HeaderContentType, file.ContentType)
	header.Set(echo.HeaderContentSecurityPolicy, console.Policy)
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set(echo.HeaderCacheControl, "no-cache") // So that no old module outlives an upgrade.
	header.Set(headerETag, file.ETag)
	http.ServeContent(c.Response(), c.Request(), name, time.Time{}, bytes.NewReader(file.Body))
	return nil
}

// consoleRoutes are the calls that the console needs beyond the rest of the admin API.
func (a *admin) consoleRoutes() []adminRoute {
	const versions = "/admin/schemas/:subject/versions"
	searching := []string{"search", "limit", "cursor"}
	return []adminRoute{
		{http.MethodGet, "/admin/search", needs(access.StreamInspect | access.List), a.current(a.searchTopics), searching},
		{http.MethodGet, "/admin/schemas", anyToken, a.listSubjects, searching},
		{http.MethodGet, versions, seesSubjectInPath, a.listSchemaVersions, []string{"limit", "cursor"}},
		{http.MethodGet, versions + "/:version", seesSubjectInPath, a.schemaVersion, nil},
	}
}
