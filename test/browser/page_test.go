//go:build browser

package browser

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-rod/rod/lib/input"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"evenkeel.dev/evenkeel/internal/cli/simulate/report"
)

// The cells of the first and second scheduler.
const (
	left  = " .run:nth-child(1) "
	right = " .run:nth-child(2) "
)

func TestPage(t *testing.T) {
	c := startChromium(t)
	t.Run("opens on the first difference", c.testDifference)
	t.Run("draws nodes by zone", c.testNodes)
	t.Run("moves through the steps", c.testSteps)
	t.Run("shows what an outage took", c.testMishaps)
	t.Run("works by keyboard", c.testKeyboard)
	t.Run("follows one workload", c.testPicking)
	t.Run("reads without colour", c.testWithoutColour)
	t.Run("fits a phone", c.testNarrow)
	t.Run("shows 1000 nodes", c.testLarge)
	t.Run("keeps text as text", c.testText)
	t.Run("one run, three runs and none", c.testOtherRuns)
	t.Run("from the command", c.testCommand)
}

func (c chromium) testDifference(t *testing.T) {
	p := c.open(t, smallReport())
	p.screenshot("small")
	assert.Equal(t, "Step 2 of 3, burst.yaml: 4 differences", p.text("#verdict h2"))
	assert.Equal(t, "A web has a skew by zone (max 1) of 1 under evenkeel, 5 under stock", p.texts(".differences li")[0])
	assert.Equal(t, []string{"start.yaml", "burst.yaml differs", "end.yaml"}, p.texts(".step"))
	assert.Equal(t, []string{"evenkeel", "stock"}, p.texts(".schedulers h2"))
	assert.Equal(t, []string{
		"9 bound 0 pending +2 placeholders 0 preempted +2 placeholders 0 over maxSkew 1 node at cap",
		"9 bound +2 placeholders 0 pending 0 preempted 1 over maxSkew 1 node over cap +1 at cap",
	}, p.texts(".scores"))
	assert.Equal(t, "B spare 2 pending B B 2 Insufficient cpu", p.text(".pending"+left+".entry"))
	assert.Equal(t, "B spare 2 by A web B B", p.text(".preempted"+left+".entry"))
	assert.Equal(t, []string{"A web by zone: 1, max 1", "A web by zone: 5, OVER max 1"}, p.texts(".spread .entry"))
	assert.True(t, p.eval(`() => [...document.querySelectorAll('main .runs')].every((row) => {
		const [a, b] = [...row.children].map((cell) => cell.getBoundingClientRect());
		return a.top === b.top && a.right <= b.left;
	})`).Value.Bool(), "the schedulers are side by side")
}

func (c chromium) testNodes(t *testing.T) {
	p := c.open(t, smallReport())
	assert.Equal(t, []string{
		"Zone a 4 pods on 2 nodes, 1 tainted or cordoned",
		"Zone b 5 pods on 1 node",
		"No zone 0 pods on 1 node, 1 tainted or cordoned",
	}, p.texts(".zone"+left+"h3"))
	assert.Equal(t, []string{
		"worker-2 4/4 A A A A B B at cap", "worker-10 0/110 cordoned", "worker-3 5/6 A A A A A", "master 0/110 control-plane",
	}, p.texts(left+".card"))
	assert.Equal(t, []string{"B", "B"}, p.texts(".card .victim"))
	assert.Equal(t, "worker-3 7/6 A A A A A A A over cap", p.text(".card.over-cap"))

	p.click(`[data-key="node 0 master"]`)
	assert.Contains(t, p.text("#detail"+left), "node-role.kubernetes.io/control-plane:NoSchedule")
	p.click("#next")
	assert.Contains(t, p.text("#detail"+left), "It does not exist in this step.")
}

func (c chromium) testSteps(t *testing.T) {
	p := c.open(t, smallReport())
	p.click("#previous")
	p.click("#previous")
	assert.Equal(t, "Step 1 of 3, start.yaml: no difference Note: skipped 1 Ingress", p.text("#verdict"))
	assert.Equal(t, 6, p.count(left+".card .pod"))
	assert.Zero(t, p.count(".card .victim"))

	p.click(".step:last-child")
	assert.Equal(t, "worker-2 1/4 A", p.text(left+".card"))
	require.NoError(t, p.tab.Reload())
	require.NoError(t, p.tab.WaitLoad())
	assert.Equal(t, "end.yaml", p.text(".step[aria-current]"), "the address keeps the step")
}

func (c chromium) testMishaps(t *testing.T) {
	down := node("b", "b", 110)
	down.Down = true
	s := newStep("outage.yaml", node("a", "a", 110, pods("web", 2)), down)
	web := s.workload("web")
	web.Lost, web.Stranded, web.Undrained = 3, 1, 2
	p := c.open(t, report.Report{Runs: []report.Run{run("evenkeel", s)}})
	assert.Contains(t, p.text(".scores"), "3 lost 1 stranded 2 undrained")
	assert.Equal(t, []string{
		"A web 3 pods to a node's loss, a taint or a drain", "A web 1 pod on nodes that are down", "A web 2 pods that the drain could not evict",
	}, p.texts("#summary .entry"))
	assert.Equal(t, []string{"down"}, p.texts(".card .tag.alarm"))
}

func (c chromium) testKeyboard(t *testing.T) {
	p := c.open(t, smallReport())
	p.press(input.ArrowRight, input.ArrowRight)
	assert.Equal(t, "end.yaml", p.text(".step[aria-current]"))
	p.press(input.Tab, input.Enter)
	assert.Equal(t, "burst.yaml differs", p.text(".step[aria-current]"))

	for i := 0; p.count(".node:focus") == 0; i++ {
		require.Less(t, i, 30, "Tab never reaches a node")
		p.press(input.Tab)
	}
	p.press(input.ArrowDown, input.ArrowUp, input.Enter)
	assert.Equal(t, "evenkeel 4 pods, cap 4, in zone a B 2 spare preempted A 4 web", p.text("#detail"+left))
	p.screenshot("small-detail")
	p.press(input.ArrowLeft)
	assert.Equal(t, "worker-2 4/4 A A B B at cap", p.text(":focus"), "the focus stays on the node")
	p.press(input.Escape)
	assert.Empty(t, p.texts("#detail"))

	p.enter("#find-node", "work")
	p.press(input.ArrowRight)
	assert.Equal(t, "start.yaml", p.text(".step[aria-current]"), "in a text box the arrows are the box's")
}

func (c chromium) testPicking(t *testing.T) {
	p := c.open(t, smallReport())
	assert.Equal(t, []string{"A web differs 9 | 9", "B spare differs 0 | 2"}, p.texts(".workload"))
	p.click(".workload:last-of-type")
	assert.Equal(t, []string{"B", "B"}, p.texts(right+".card .pod:not(.faded)"))
	assert.Contains(t, p.texts(".zone" + right + "h3")[0], "2 of spare")
	assert.Zero(t, p.count(".spread"))
	p.press(input.Escape)
	assert.Zero(t, p.count(".faded"))
}

func (c chromium) testWithoutColour(t *testing.T) {
	p := c.open(t, smallReport())
	p.removeColour()
	p.screenshot("small-grey")
	// look is all that sets an element apart but its colours.
	look := func(selector string) string {
		return p.eval(`(s) => [null, '::before', '::after'].map((part) => {
			const style = getComputedStyle(document.querySelector(s), part);
			return [style.borderStyle, style.borderRadius, style.backgroundImage !== 'none', style.content, style.clipPath];
		}).join()`, selector).Value.Str()
	}
	assertUnlike := func(selectors ...string) {
		seen := map[string]string{}
		for _, selector := range selectors {
			assert.Empty(t, seen[look(selector)], "looks like %s", selector)
			seen[look(selector)] = selector
		}
	}
	assertUnlike("#key .bound", "#key .placeholder", "#key .waiting", "#key .victim")
	assertUnlike(".card:not(.barred)", ".card.barred")
	p.click("#as-bars")
	assertUnlike("#key .plain", "#key .at-cap", "#key .over-cap", "#key .lost", "#key .barred")
}

func (c chromium) testNarrow(t *testing.T) {
	p := c.open(t, smallReport())
	p.resize(360, 740)
	p.assertFitsTheWidth()
	assert.Equal(t, []string{"evenkeel", "stock"}, p.texts(".totals .whose"), "stacked cells name their scheduler")
	p.screenshot("small-narrow")
	p.click("#next")
	assert.Equal(t, "end.yaml", p.text(".step[aria-current]"))
}

func (c chromium) testLarge(t *testing.T) {
	large := largeReport()
	p := c.open(t, large)
	p.screenshot("large")
	assert.Equal(t, 2000, p.count(".node.bar"))
	assert.Equal(t, 100, p.count(left+".node.barred"))
	assert.Equal(t, 3, p.count(left+".node.lost"))
	assert.Less(t, p.count("*"), 10000, "the page draws no element for each pod")
	assert.Less(t, p.eval(`() => document.documentElement.scrollHeight`).Value.Int(), 2000)
	p.assertFitsTheWidth()

	assert.Equal(t, 3, p.count(".pending"+right+".entry"))
	p.click(".pending" + right + ".more")
	assert.Equal(t, 31, p.count(".pending"+right+".entry"))

	p.press(input.ArrowLeft)
	assert.True(t, strings.HasPrefix(p.text(left+".scores"), "20,000 bound"))
	p.enter("#find-workload", "app-397")
	p.click(".workload")
	first := step{large.Runs[0].Steps[0]}
	assert.Equal(t, first.workload("app-397").Bound, p.count(left+`.stack[style*="gradient"]`), "a node has at most one of its pods")
	p.press(input.ArrowRight)
	p.removeColour()
	p.screenshot("large-picked-grey")
	p.press(input.Escape)

	p.click(".node")
	assert.True(t, p.eval(`() => {
		scrollTo(0, 0);
		return document.getElementById('detail').getBoundingClientRect().bottom <= innerHeight;
	}`).Value.Bool(), "a node's details stay in view on a long page")
	p.press(input.Escape)

	p.click("#only-marked")
	assert.Equal(t, 3, p.count(left+".node.lost"))
	assert.Zero(t, p.count(left+".node:not(.lost, .barred, .at-cap, .over-cap)"))
	p.click("#only-marked")
	p.click("#as-bars")
	assert.Equal(t, 3*60, p.count(left+".card"), "cards come a part at a time")
	p.enter("#find-node", "node-999")
	assert.Equal(t, []string{"node-999", "node-999"}, p.texts(".card .name"))
	p.resize(360, 740)
	p.assertFitsTheWidth()
}

func (c chromium) testText(t *testing.T) {
	// With no space, it must also be broken to fit.
	text := `</script></pre></title><!--<marquee>"'&amp;{{.}}${x}\` + "`" + strings.Repeat("x", 300)
	n := node(text, text, 5, pods(text, 1))
	n.Taints = []string{text}
	s := newStep(text, n).pending(text, 1, text).preempted(text, text, text).skew(text, text, 2)
	s.Notes = []string{text, "right\u202eleft"}
	p := c.open(t, report.Report{Runs: []report.Run{run(text, s), run("stock", newStep(text, n))}})
	p.click(".card")

	assert.Zero(t, p.count("marquee"))
	for _, selector := range []string{
		".step", "#verdict h2", ".differences li", ".notes li", ".workload", ".schedulers h2", ".reason", ".preempted .entry",
		".spread .tag", ".zone-name", ".card .name", "#detail .tag",
	} {
		assert.Contains(t, p.texts(selector)[0], text, selector)
	}
	assert.Contains(t, p.text(".notes"), `right\u202eleft`)
	assert.Contains(t, p.eval(`() => document.title`).Value.Str(), text)
	p.assertFitsTheWidth()
	p.resize(360, 740)
	p.assertFitsTheWidth()
}

func (c chromium) testOtherRuns(t *testing.T) {
	runs := smallReport().Runs
	t.Run("one", func(t *testing.T) {
		p := c.open(t, report.Report{Runs: runs[:1]})
		assert.Equal(t, "Step 3 of 3, end.yaml", p.text("#verdict"))
	})
	t.Run("three", func(t *testing.T) {
		p := c.open(t, report.Report{Runs: append(runs, report.Run{Scheduler: "tight.yaml", Steps: runs[0].Steps})})
		assert.Len(t, p.texts(".scores"), 3)
		p.assertFitsTheWidth()
		p.screenshot("three")
	})
	t.Run("no step", func(t *testing.T) {
		p := c.open(t, report.Report{Runs: []report.Run{run("evenkeel")}})
		assert.Equal(t, "No step ended.", p.text("#text pre"))
	})
	t.Run("an empty step", func(t *testing.T) {
		p := c.open(t, report.Report{Runs: []report.Run{run("evenkeel", newStep("empty.yaml"))}})
		assert.Equal(t, "There are no nodes in this step.", p.text("#zones"))
	})
}

func (c chromium) testCommand(t *testing.T) {
	binary := os.Getenv("EVENKEEL_BIN")
	require.NotEmpty(t, binary, "set EVENKEEL_BIN to the path of evenkeel, as make test-browser does")
	cmd := exec.CommandContext(t.Context(), binary, "simulate", "--compare", "-o", "html", filepath.Join("..", "..", "examples", "zone-outage"))
	cmd.Stderr = os.Stderr
	html, err := cmd.Output()
	require.NoError(t, err)

	p := c.openHTML(t, html)
	p.click(".step:last-child")
	p.screenshot("zone-outage")
	assert.Equal(t, 36, p.count(left+".card .pod.bound"))
	assert.Equal(t, 3, p.count(left+".card.barred"))
	assert.Contains(t, strings.Join(p.texts(".pending"+right+".entry"), "\n"), "web 6 pending")
	assert.Contains(t, p.text(left+".scores"), "12 lost")
	assert.Contains(t, strings.Join(p.texts(".lost-pods"+left+".entry"), "\n"), "web 6 pods to a node's loss")
	assert.Equal(t, []string{"down", "down", "down"}, p.texts(left+".card.barred .tag.alarm"))
}
