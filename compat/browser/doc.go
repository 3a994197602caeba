// Package browser runs the console, and the chat-rooms example on another origin, in Chromium against a cluster.
//
// Its tests need the build tag realtools, chromium and kcat on PATH, Postgres, and .ci/install-web.
// A script in testdata works the page, and the tests say what it must show.
// If CONSOLE_SCREENSHOTS names a folder, each page of the console is saved there in both themes.
package browser
