.PHONY: burst

burst:
	$(GO_TEST) -run '^$$' -bench '^BenchmarkBurst$$' -benchtime 1x -timeout 0 -v ./test/integration
