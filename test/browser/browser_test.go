//go:build browser

// Package browser tests the pages of `evenkeel simulate` and `evenkeel drill` in headless Chromium.
package browser

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-rod/rod"
	"github.com/go-rod/rod/lib/cdp"
	"github.com/go-rod/rod/lib/input"
	"github.com/go-rod/rod/lib/proto"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"evenkeel.dev/evenkeel/internal/cli/simulate/report"
)

const timeout = 3 * time.Minute

func findBrowser(t *testing.T) string {
	names := []string{"chromium", "chromium-browser", "google-chrome"}
	if name := os.Getenv("EVENKEEL_BROWSER"); name != "" {
		names = []string{name}
	}
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	t.Fatalf("found none of %q: install Chromium, or set EVENKEEL_BROWSER to its path", names)
	return ""
}

// pipe carries the DevTools protocol. Unlike a debugging port, it lets no other process in.
type pipe struct {
	mu       sync.Mutex
	commands io.Writer
	replies  *bufio.Reader
}

func (p *pipe) Send(message []byte) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, err := p.commands.Write(append(message, 0))
	return err
}

func (p *pipe) Read() ([]byte, error) {
	message, err := p.replies.ReadBytes(0)
	return bytes.TrimSuffix(message, []byte{0}), err
}

type chromium struct{ browser *rod.Browser }

func startChromium(t *testing.T) chromium {
	args := []string{
		"--headless", "--remote-debugging-pipe", "--user-data-dir=" + t.TempDir(), "--disable-gpu", "--disable-quic",
		"--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync",
		"--disable-dev-shm-usage", "--host-resolver-rules=MAP * ~NOTFOUND",
	}
	if os.Geteuid() == 0 { // Chromium's sandbox refuses root.
		args = append(args, "--no-sandbox")
	}
	commandsIn, commandsOut, err := os.Pipe()
	require.NoError(t, err)
	repliesIn, repliesOut, err := os.Pipe()
	require.NoError(t, err)

	ctx, cancel := context.WithCancel(context.Background())
	var log bytes.Buffer
	cmd := exec.CommandContext(ctx, findBrowser(t), args...)
	cmd.ExtraFiles, cmd.Stderr = []*os.File{commandsIn, repliesOut}, &log
	// Chromium ends, with all its processes, when the pipe closes.
	cmd.Cancel, cmd.WaitDelay = commandsOut.Close, time.Minute
	t.Cleanup(func() {
		cancel()
		if err := cmd.Wait(); t.Failed() {
			t.Logf("Chromium ended with %v and logged:\n%s", err, &log)
		}
		assert.NoError(t, repliesIn.Close())
	})
	require.NoError(t, cmd.Start())
	require.NoError(t, commandsIn.Close())
	require.NoError(t, repliesOut.Close())

	client := cdp.New().Start(&pipe{commands: commandsOut, replies: bufio.NewReader(repliesIn)})
	browser := rod.New().Context(ctx).Client(client).NoDefaultDevice()
	require.NoError(t, browser.Connect())
	return chromium{browser}
}

// page is an open report. The test fails if it logs an error, breaks its policy or makes a request.
type page struct {
	t   *testing.T
	tab *rod.Page
}

func (c chromium) open(t *testing.T, r report.Report) page {
	var html bytes.Buffer
	require.NoError(t, report.WriteHTML(&html, r))
	return c.openHTML(t, html.Bytes())
}

func (c chromium) openHTML(t *testing.T, html []byte) page {
	path := filepath.Join(t.TempDir(), "report.html")
	require.NoError(t, os.WriteFile(path, html, 0o600))
	address := (&url.URL{Scheme: "file", Path: path}).String()
	tab, err := c.browser.Page(proto.TargetCreateTarget{})
	require.NoError(t, err)
	p := page{t, tab.Timeout(timeout)}

	var faults []string
	listen := p.tab.EachEvent(
		func(e *proto.RuntimeExceptionThrown) {
			faults = append(faults, e.ExceptionDetails.Exception.Description)
		},
		func(e *proto.LogEntryAdded) { faults = append(faults, e.Entry.Text) },
		func(e *proto.NetworkRequestWillBeSent) {
			if e.Request.URL != address && !strings.HasPrefix(e.Request.URL, "data:") {
				faults = append(faults, "requested "+e.Request.URL)
			}
		},
		// The test's own message comes after all other events, and ends the listening.
		func(*proto.RuntimeConsoleAPICalled) bool { return true },
	)
	var listening sync.WaitGroup
	listening.Go(listen)
	t.Cleanup(func() {
		p.eval(`() => console.log('done')`)
		listening.Wait()
		assert.Empty(t, faults)
		assert.NoError(t, tab.Close())
	})
	p.resize(1280, 800)
	require.NoError(t, p.tab.Navigate(address))
	require.NoError(t, p.tab.WaitLoad())
	return p
}

func (p page) eval(js string, args ...any) *proto.RuntimeRemoteObject {
	p.t.Helper()
	result, err := p.tab.Eval(js, args...)
	require.NoError(p.t, err)
	return result
}

// texts returns what a reader sees of each visible match, on one line.
func (p page) texts(selector string) []string {
	p.t.Helper()
	var texts []string
	result := p.eval(`(s) => [...document.querySelectorAll(s)].filter((e) => e.checkVisibility())
		.map((e) => e.innerText.replace(/\s+/g, ' ').trim())`, selector)
	for _, text := range result.Value.Arr() {
		texts = append(texts, text.Str())
	}
	return texts
}

func (p page) text(selector string) string {
	p.t.Helper()
	texts := p.texts(selector)
	require.Len(p.t, texts, 1, selector)
	return texts[0]
}

func (p page) count(selector string) int {
	p.t.Helper()
	return p.eval(`(s) => document.querySelectorAll(s).length`, selector).Value.Int()
}

func (p page) element(selector string) *rod.Element {
	p.t.Helper()
	element, err := p.tab.Sleeper(rod.NotFoundSleeper).Element(selector)
	require.NoError(p.t, err, selector)
	return element.Sleeper(rod.DefaultSleeper)
}

func (p page) click(selector string) {
	p.t.Helper()
	require.NoError(p.t, p.element(selector).Click(proto.InputMouseButtonLeft, 1))
}

func (p page) enter(selector, text string) {
	p.t.Helper()
	require.NoError(p.t, p.element(selector).Input(text))
}

func (p page) press(keys ...input.Key) {
	p.t.Helper()
	require.NoError(p.t, p.tab.Keyboard.Type(keys...))
}

func (p page) resize(width, height int) {
	p.t.Helper()
	require.NoError(p.t, p.tab.SetViewport(&proto.EmulationSetDeviceMetricsOverride{Width: width, Height: height, DeviceScaleFactor: 1}))
}

func (p page) removeColour() {
	p.t.Helper()
	require.NoError(p.t, proto.EmulationSetEmulatedVisionDeficiency{Type: proto.EmulationSetEmulatedVisionDeficiencyTypeAchromatopsia}.Call(p.tab))
}

func (p page) assertFitsTheWidth() {
	p.t.Helper()
	assert.Zero(p.t, p.eval(`() => document.documentElement.scrollWidth - document.documentElement.clientWidth`).Value.Int(), "pixels too wide")
}

// screenshot saves the page in the folder EVENKEEL_SCREENSHOTS, for a person to look at.
func (p page) screenshot(name string) {
	p.t.Helper()
	folder := os.Getenv("EVENKEEL_SCREENSHOTS")
	if folder == "" {
		return
	}
	image, err := p.tab.Screenshot(true, nil)
	require.NoError(p.t, err)
	require.NoError(p.t, os.MkdirAll(folder, 0o750))
	require.NoError(p.t, os.WriteFile(filepath.Join(folder, name+".png"), image, 0o600))
}
