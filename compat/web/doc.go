// Package web holds the picokafka binary to the Durable Streams project's own
// conformance suite and client. It has only tests, which need the build tag
// realtools and the packages that .ci/install-web installs from node/.
package web
