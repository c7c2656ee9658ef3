.PHONY: bench-drill

# BENCH_DRILL takes the options of test/perf/simulate, as in: make bench-drill BENCH_DRILL='-nodes 250 -compare -replace'
bench-drill: cli
	$(GO) run ./test/perf/simulate -evenkeel bin/evenkeel -drill -nodes 100,1000 $(BENCH_DRILL)
