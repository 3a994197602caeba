# `make build`, `run`, `test` and `lint` need only Go. docs/testing.md says what the others need.

GOLANGCI_LINT_VERSION := v2.15.0
GOLANGCI_LINT := .tools/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint
TEST_FULL := go test -race -tags realtools -timeout 30m
VERSION = $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
PLATFORMS = linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

.PHONY: build run cluster chat test test-full lint bench

build:
	CGO_ENABLED=0 go build -o bin/picokafka ./cmd/picokafka

# Archives and their checksums in dist/. make dist VERSION=v1.0.0 PLATFORMS=linux/arm64
.PHONY: dist
dist:
	.ci/dist '$(VERSION)' $(PLATFORMS)

# make run ARGS='--default-partitions 4'
run: build
	exec bin/picokafka serve $(ARGS)

# Three nodes on a throwaway Postgres and MinIO, until Ctrl-C. ARGS are more flags for each node.
cluster: build
	CGO_ENABLED=0 go build -o bin/cluster ./compat/launch/cmd/cluster
	exec bin/cluster bin/picokafka $(ARGS)

# The chat-rooms example on a throwaway node, until Ctrl-C.
chat: build
	CGO_ENABLED=0 go build -o bin/chat ./docs/examples/chat
	exec bin/chat -start bin/picokafka $(ARGS)

# Building first keeps the tests that build the broker from each compiling it on a cold cache.
test: build
	CGO_ENABLED=0 go test ./...

# Everything again under the race detector, and with the suites that need Postgres, MinIO and real clients.
# The packages under compat/ run one at a time: each fills a small machine, and clients have timeouts of their own.
test-full:
	go build -race ./...
	$(TEST_FULL) $$(go list -tags realtools ./... | grep -v /compat)
	$(TEST_FULL) -p 1 ./compat/...

lint: $(GOLANGCI_LINT)
	$(GOLANGCI_LINT) run ./...
	cd compat/clients/drivers/golang && "$(CURDIR)/$(GOLANGCI_LINT)" run ./...

# Rewrites the tables of flags in docs/configuration.md.
.PHONY: docs
docs:
	CGO_ENABLED=0 go test ./cmd/picokafka -run TestTheFlagReferenceIsCurrent -update

# Simulated clusters, from a random seed on, for FOR. With FOR=0, ARGS can give a number of seeds: ARGS='-seed 1 -seeds 10000'
FOR = 10m
.PHONY: simulate
simulate:
	cd cmd/picokafka/internal/simulation && CGO_ENABLED=0 go test -run TestSimulation -v -timeout 0 -for $(FOR) -seed $$(date +%s)000 $(ARGS)

# Faults on a real cluster, spread over the three WALs. make chaos DURATION=5m ARGS='-wals s3 -seed 7'
DURATION = 30m
.PHONY: chaos
chaos:
	CGO_ENABLED=0 go build -o bin/chaos ./compat/chaos
	exec bin/chaos -duration $(DURATION) $(ARGS)

# Each fuzz target in turn, or those whose package or name matches FUZZ: make fuzz FUZZ=storage FUZZTIME=30s ARGS=-test.parallel=1
# Only our own packages are instrumented. With `go test -fuzz` the libraries are too, and their counters slow every run.
FUZZTIME ?= 5m
.PHONY: fuzz
fuzz:
	@grep -rE --include='*_test.go' '^func Fuzz' * | sed -E 's|/[^/]*:func ([[:alnum:]_]+).*| \1|' | sort | grep -e '$(FUZZ)' | { \
	while read -r package target; do \
		echo "$$package $$target"; found=1; binary="$(CURDIR)/bin/fuzz/$$package.test"; \
		CGO_ENABLED=0 go test -c -gcflags='./...=-d=libfuzzer' -o "$$binary" "./$$package" && \
		(cd "$$package" && "$$binary" -test.run='^$$' -test.fuzz="^$$target\$$" -test.fuzztime=$(FUZZTIME) -test.fuzzminimizetime=20x \
			-test.fuzzcachedir="$$(go env GOCACHE)/fuzz/$$(go list)" $(ARGS) </dev/null) || exit 1; \
	done; [ -n "$$found" ] || { echo 'no fuzz target matches $(FUZZ)' >&2; exit 1; }; }

# make bench ARGS='-size 1GiB -targets picokafka'
bench:
	CGO_ENABLED=0 go run ./compat/bench $(ARGS)

$(GOLANGCI_LINT):
	CGO_ENABLED=0 GOBIN="$(CURDIR)/$(@D)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
