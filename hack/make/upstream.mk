.PHONY: test-upstream

# UPSTREAM takes the options of test/upstream, as in: make test-upstream UPSTREAM='-suites scoring -schedulers evenkeel'
test-upstream: bin/upstream/etcd
	$(GO) build -o bin/upstream/upstream ./test/upstream
	PATH="$$($(GO) env GOROOT)/bin:$$PATH" bin/upstream/upstream -upstream "$$($(GO) list -m -f '{{.Dir}}' k8s.io/kubernetes)" $(value UPSTREAM)

bin/upstream/etcd: go.mod
	$(GO) build -ldflags '-s -w' -o $@ go.etcd.io/etcd/server/v3
	@touch $@
