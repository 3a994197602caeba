// Package browser runs the chat-rooms example in Chromium, against a cluster on another origin.
//
// Its tests need the build tag realtools, chromium and kcat on PATH, Postgres, and .ci/install-web.
// testdata/tabs.mjs works the page with the keyboard, and the tests judge what it shows.
package browser
