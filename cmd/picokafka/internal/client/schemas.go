package client

import (
	"context"
	"net/http"
	"net/url"
	"sync/atomic"
)

func schemaRequest(method, name string) *request {
	return &request{method: method, path: "/_schemas/" + url.PathEscape(name), header: http.Header{}, owner: new(atomic.Pointer[string])}
}

// PutSchema makes text the latest version of a schema. With no contentType, the name's extension tells the format.
func (c *Client) PutSchema(ctx context.Context, name, contentType string, text []byte) error {
	r := schemaRequest(http.MethodPut, name)
	if r.body = text; contentType != "" {
		r.header.Set("Content-Type", contentType)
	}
	_, err := c.send(ctx, r)
	return err
}

// Schema returns a refusal with status 404 if there is no such schema.
func (c *Client) Schema(ctx context.Context, name string) ([]byte, error) {
	got, err := c.send(ctx, schemaRequest(http.MethodGet, name))
	if err != nil {
		return nil, err
	}
	return got.body, nil
}

// DeleteSchema reports false if there was no such schema.
func (c *Client) DeleteSchema(ctx context.Context, name string) (deleted bool, err error) {
	r := schemaRequest(http.MethodDelete, name)
	r.once = true // The name may have a new schema by then.
	if _, err = c.send(ctx, r); Refused(err, http.StatusNotFound) {
		return false, nil
	}
	return err == nil, err
}
