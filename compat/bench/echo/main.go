// Command echo is the benchmark's reference for HTTP: an Echo server that reads each request and does nothing.
package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"

	"github.com/labstack/echo/v4"
)

func main() {
	routes := echo.New()
	routes.POST("/*", func(c echo.Context) error {
		if _, err := io.Copy(io.Discard, c.Request().Body); err != nil {
			return err
		}
		return c.NoContent(http.StatusNoContent)
	})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err == nil {
		fmt.Printf("listening on http://%s\n", listener.Addr())
		err = http.Serve(listener, routes)
	}
	fmt.Fprintln(os.Stderr, "echo:", err)
	os.Exit(1)
}
