# Every target but the race tests builds with the same flags, so that they share one build cache.
export CGO_ENABLED := 0

GO ?= go
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
COMMIT := $(shell git rev-parse HEAD 2>/dev/null)
KUBE_VERSION := $(shell $(GO) list -m -f '{{.Version}}' k8s.io/kubernetes)
KUBE_PARTS := $(subst ., ,$(KUBE_VERSION:v%=%))

# Kubernetes reads its own version to choose feature defaults, so ours rides in the build metadata.
KUBE_STAMP := k8s.io/component-base/version
LDFLAGS := -s -w \
	-X evenkeel.dev/evenkeel/internal/version.version=$(VERSION) \
	-X $(KUBE_STAMP).gitVersion=$(KUBE_VERSION)+evenkeel.$(subst /,-,$(subst _,-,$(subst +,-,$(VERSION)))) \
	-X $(KUBE_STAMP).gitMajor=$(word 1,$(KUBE_PARTS)) \
	-X $(KUBE_STAMP).gitMinor=$(word 2,$(KUBE_PARTS)) \
	-X $(KUBE_STAMP).gitCommit=$(COMMIT)

# `make lint` runs go vet.
GO_TEST := $(GO) test -vet=off

.PHONY: build scheduler cli test test-unit test-integration test-peers peers-tools bench bench-tools bench-plugins lint clean

build: scheduler cli

scheduler:
	$(GO) build -ldflags '$(LDFLAGS)' -o bin/evenkeel-scheduler ./cmd/scheduler

cli:
	$(GO) build -ldflags '$(LDFLAGS)' -o bin/evenkeel ./cmd/evenkeel

test: test-unit test-integration

# The race detector needs a C compiler, except on macOS. A package without tests is left out, since
# some of them link the API server, which would otherwise be compiled a second time.
UNIT_PACKAGES = $(shell $(GO) list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}' ./cmd/... ./internal/... ./pkg/... ./test/twins/...)
test-unit:
	@if command -v "$$($(GO) env CC)" >/dev/null; then \
		set -x; CGO_ENABLED=1 $(GO_TEST) -race $(UNIT_PACKAGES); \
	else \
		echo "No C compiler: the unit tests run without the race detector."; \
		set -x; $(GO_TEST) $(UNIT_PACKAGES); \
	fi

# These build and run the commands, which the test cache cannot see.
test-integration:
	$(GO_TEST) -count 1 -timeout 30m ./test/integration

peers-tools:
	$(GO) -C hack/peers build -o $(CURDIR)/bin/peers/descheduler sigs.k8s.io/descheduler/cmd/descheduler
	$(GO) -C hack/peers build -o $(CURDIR)/bin/peers/karpenter sigs.k8s.io/karpenter/kwok
	$(GO) -C hack/peers build -o $(CURDIR)/bin/peers/kwok sigs.k8s.io/kwok/cmd/kwok
	$(GO) -C hack/metrics-server build -o $(CURDIR)/bin/peers/metrics-server sigs.k8s.io/metrics-server/cmd/metrics-server
	$(GO) -C hack/kube-state-metrics build -o $(CURDIR)/bin/peers/kube-state-metrics k8s.io/kube-state-metrics/v2

test-peers: peers-tools
	EVENKEEL_PEERS_BIN=$(CURDIR)/bin/peers PROMTOOL=$(PROMTOOL) $(GO_TEST) -tags peers -count 1 -timeout 40m -v ./test/peers

# BENCH takes the options of test/perf, as in: make bench BENCH='-quick -workloads SchedulingBasic'
bench: bench-tools
	bin/perf/perf -upstream "$$($(GO) list -m -f '{{.Dir}}' k8s.io/kubernetes)" $(BENCH)

bench-tools:
	$(GO) build -ldflags '-s -w' -o bin/perf/etcd go.etcd.io/etcd/server/v3
	$(GO) build -ldflags '$(LDFLAGS)' -o bin/perf/kube-scheduler k8s.io/kubernetes/cmd/kube-scheduler
	$(GO) build -ldflags '$(LDFLAGS)' -o bin/perf/evenkeel-scheduler ./cmd/scheduler
	$(GO) build -o bin/perf/perf ./test/perf
	$(GO_TEST) -c -ldflags '-w' -o bin/perf/perf.test ./test/perf

bench-plugins:
	$(GO_TEST) -run '^$$' -bench . -p 1 -timeout 30m ./pkg/plugins/...

bin/golangci-lint: hack/tools/go.mod
	$(GO) -C hack/tools build -o $(CURDIR)/$@ github.com/golangci/golangci-lint/v2/cmd/golangci-lint

bin/apidiff: hack/tools/go.mod
	$(GO) -C hack/tools build -o $(CURDIR)/$@ golang.org/x/exp/cmd/apidiff

# RELEASE is the commit whose Go API has to keep compiling.
RELEASE := 9fd4860

lint: bin/golangci-lint bin/apidiff
	@unformatted=$$("$$($(GO) env GOROOT)/bin/gofmt" -l cmd hack internal pkg test) || exit 1; \
		if [ -n "$$unformatted" ]; then echo "Run gofmt on:"; echo "$$unformatted"; exit 1; fi
	$(GO) vet -tags browser,node,peers ./...
	bin/golangci-lint run ./...
	hack/apidiff.sh bin/apidiff $(RELEASE)

include $(wildcard hack/make/*.mk)

clean:
	rm -rf bin dist
