// Package console holds the web console: ES modules and CSS that a browser runs as they are.
//
// In web, lib has no views, ui has the parts that views share, pages has a
// file for each address, and actions has the dialogs that change something.
//
// Invariants:
//   - The files are the same for everyone, and hold nothing about the cluster.
//     The pages get that from the admin API, with the person's token.
//   - Names and records are only ever text. Under Policy a browser parses no
//     string as HTML or script, and talks to no other origin.
//   - The token is in sessionStorage and in Authorization headers, and never in a URL.
//   - A page asks for a bounded part of any list, and for nothing while its tab is hidden.
package console

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"sync"
)

// Index is the name of the page that loads all other files.
const Index = "index.html"

// Policy is the Content-Security-Policy under which the files are served.
const Policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

//go:embed web
var web embed.FS

// contentTypes does not depend on the machine's tables, as package mime does.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".svg":  "image/svg+xml",
}

// File is ready to be served. Its Body must not be changed.
type File struct {
	Body        []byte
	ContentType string
	ETag        string
}

// Find returns the file with a name such as "lib/api.js".
func Find(name string) (File, bool) {
	file, ok := files()[name]
	return file, ok
}

var files = sync.OnceValue(func() map[string]File {
	all := map[string]File{}
	// Reading what is compiled in cannot fail.
	_ = fs.WalkDir(web, "web", func(name string, entry fs.DirEntry, _ error) error {
		if !entry.IsDir() {
			body, _ := web.ReadFile(name)
			sum := sha256.Sum256(body)
			all[strings.TrimPrefix(name, "web/")] = File{body, contentTypes[path.Ext(name)], fmt.Sprintf(`"%x"`, sum[:12])}
		}
		return nil
	})
	return all
})
