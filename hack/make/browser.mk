.PHONY: test-browser

# Needs Chromium or Chrome, on PATH or named by EVENKEEL_BROWSER. Screenshots go to bin/screenshots.
test-browser: cli
	EVENKEEL_BIN=$(CURDIR)/bin/evenkeel EVENKEEL_SCREENSHOTS=$(CURDIR)/bin/screenshots \
		$(GO_TEST) -tags browser -count 1 -timeout 15m ./test/browser
