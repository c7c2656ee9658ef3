.PHONY: twins

# TWINS takes the options of test/twins/cmd, as in: make twins TWINS='-seeds 17 -v'
twins:
	$(GO) build -ldflags '-s -w' -o bin/test/twins ./test/twins/cmd
	bin/test/twins $(TWINS)
