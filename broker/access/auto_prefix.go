package access

import "strings"

// autoPrefix is empty unless the token's paths are relative.
func (p *Principal) autoPrefix() string {
	if p == nil || !p.scope().AutoPrefix {
		return ""
	}
	return p.scope().Streams[0].Text
}

// Resolve returns the path that p means by one in a request.
func (p *Principal) Resolve(path string) string {
	prefix := p.autoPrefix()
	if strings.HasPrefix(path, prefix) {
		return path
	}
	return strings.TrimSuffix(prefix, "/") + "/" + strings.TrimPrefix(path, "/")
}

// Relative returns a path as listings show it to p.
func (p *Principal) Relative(path string) string { return strings.TrimPrefix(path, p.autoPrefix()) }
