.PHONY: bench-simulate

# BENCH_SIMULATE takes the options of test/perf/simulate, as in: make bench-simulate BENCH_SIMULATE='-nodes 250 -replace'
bench-simulate: cli
	$(GO) run ./test/perf/simulate -evenkeel bin/evenkeel $(BENCH_SIMULATE)
