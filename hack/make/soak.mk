.PHONY: soak

# SOAK is how long to churn, at least 2m.
SOAK ?= 20m

soak:
	$(GO_TEST) -run '^$$' -bench '^BenchmarkSoak$$' -benchtime 1x -timeout 0 -v ./test/integration -soak $(SOAK)
