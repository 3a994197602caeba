package httpview

import (
	_ "embed"
	"net/http"
)

const openAPIPath = "/_openapi.yaml"

// openAPI describes the stream listener. A test holds it to the routes.
//
//go:embed openapi.yaml
var openAPI []byte

func serveOpenAPI(c call) error { return c.Blob(http.StatusOK, "application/yaml", openAPI) }
