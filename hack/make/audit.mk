.PHONY: bench-audit test-sonobuoy test-audit-alerts

# Writes a snapshot of 5,000 nodes and 150,000 pods, about 2 GiB at a time, and audits it.
# For a smaller one: make bench-audit BENCH='-nodes 500 -pods 15000'
bench-audit: cli
	$(GO) run ./test/perf/audit -evenkeel bin/evenkeel $(BENCH)

# Puts manifests/sonobuoy and the audit's results through Sonobuoy's own code. That module is linted
# here, since `make lint` would have to compile a second client-go for it.
test-sonobuoy: cli bin/golangci-lint
	EVENKEEL_BIN=$(CURDIR)/bin/evenkeel $(GO) -C hack/sonobuoy test -vet=off -count 1 .
	cd hack/sonobuoy && $(CURDIR)/bin/golangci-lint run ./...

PROMTOOL ?= promtool
test-audit-alerts:
	$(PROMTOOL) check rules manifests/audit/prometheus/rules.yaml
	$(PROMTOOL) test rules test/integration/testdata/audit/alerts_test.yaml
