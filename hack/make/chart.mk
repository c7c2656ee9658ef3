.PHONY: manifests test-alerts

bin/helm: hack/helm/go.mod
	$(GO) -C hack/helm build -ldflags '-s -w' -o $(CURDIR)/$@ helm.sh/helm/v4/cmd/helm
	@touch $@

test-integration: bin/helm

# An integration test fails when the plain YAML is behind the chart.
manifests: bin/helm
	hack/helm/render.sh bin/helm manifests

# Evaluates the alert rules over made-up series. It needs Prometheus's promtool.
PROMTOOL ?= promtool
test-alerts:
	$(PROMTOOL) check rules manifests/chart/files/alerts.yaml
	$(PROMTOOL) test rules test/integration/testdata/chart/alerts_test.yaml
