//go:build browser

package browser

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"evenkeel.dev/evenkeel/internal/cli/drill"
	"evenkeel.dev/evenkeel/internal/cli/model"
)

func TestDrillPage(t *testing.T) {
	c := startChromium(t)
	t.Run("from the command", c.testDrillCommand)
	t.Run("shows 1000 nodes", c.testLargeDrill)
	t.Run("keeps text as text", c.testDrillText)
}

func (c chromium) openDrill(t *testing.T, run drill.Run) page {
	var html bytes.Buffer
	require.NoError(t, drill.WriteHTML(&html, drill.Report{Run: run}))
	return c.openHTML(t, html.Bytes())
}

func (c chromium) testDrillCommand(t *testing.T) {
	binary := os.Getenv("EVENKEEL_BIN")
	require.NotEmpty(t, binary, "set EVENKEEL_BIN to the path of evenkeel, as make test-browser does")
	cmd := exec.CommandContext(t.Context(), binary, "drill", "--compare", "-o", "html", filepath.Join("..", "..", "examples", "fragile-shop"))
	html, err := cmd.Output()
	require.Equal(t, 1, cmd.ProcessState.ExitCode(), "%v", err)

	p := c.openHTML(t, html)
	p.resize(960, 540)
	p.screenshot("drill")
	assert.Equal(t, []string{"deploy/search", "deploy/ledger", "deploy/web", "deploy/cart"}, p.texts(".workload"))
	assert.Equal(t, 3+12+12, p.count(".target"))
	assert.Equal(t, "deploy/search, zone a is lost: down under evenkeel", p.text("#detail h2"))
	p.click("#grid .cell.short")
	assert.Equal(t, "deploy/web, zone a is lost: short under stock", p.text("#detail h2"))
	assert.Contains(t, p.text("#detail code"), "nodeTaintsPolicy")
	p.resize(375, 700)
	p.assertFitsTheWidth()
}

func (c chromium) testLargeDrill(t *testing.T) {
	run := drill.Run{Scheduler: "evenkeel"}
	for i := range 2000 {
		run.Workloads = append(run.Workloads, model.ID{Namespace: "shop", Name: fmt.Sprint("app-", i), Kind: "Deployment"})
	}
	for _, kind := range []drill.Kind{drill.Node, drill.Drain} {
		for i := range 1000 {
			d := drill.Drill{Kind: kind, Target: fmt.Sprintf("node-%04d.compute.internal", i)}
			for j := range 20 {
				d.Workloads = append(d.Workloads, drill.Result{ID: run.Workloads[(i*20+j)%2000], Verdict: drill.OK, Lost: 1})
			}
			run.Drills = append(run.Drills, d)
		}
	}
	bad := &run.Drills[1987].Workloads[0]
	bad.Verdict, bad.Cause = drill.Blocks, "its budget"
	run.Findings = []drill.Finding{{ID: bad.ID, Failure: drill.Drain, Verdict: bad.Verdict, Targets: []string{run.Drills[1987].Target}}}

	p := c.openDrill(t, run)
	p.screenshot("drill-large")
	assert.Equal(t, 1, p.count("#grid tbody:first-of-type .cell.blocks"), "the one fault is in view")
	assert.Equal(t, 40*32, p.count("#grid .cell"))
	p.click("#more button")
	assert.Equal(t, 80, p.count(".workload"))
	p.enter("#find-failure", "node-0500")
	assert.Equal(t, 20*2, p.count("#grid .cell.ok"))
	p.assertFitsTheWidth()
}

func (c chromium) testDrillText(t *testing.T) {
	const hostile = `</script><img src=x onerror="alert(1)">&amp;`
	id := model.ID{Namespace: "default", Name: hostile, Kind: "Pod"}
	p := c.openDrill(t, drill.Run{
		Workloads: []model.ID{id}, Notes: []string{hostile},
		Findings: []drill.Finding{{ID: id, Failure: drill.Zone, Verdict: drill.Down, Targets: []string{hostile}, Fix: drill.Fix{Text: hostile, Command: hostile}}},
		Drills:   []drill.Drill{{Kind: drill.Zone, Target: hostile, Workloads: []drill.Result{{ID: id, Verdict: drill.Down, Cause: hostile}}}},
	})
	assert.Equal(t, "pod/"+hostile, p.text(".workload"))
	assert.Equal(t, hostile, p.text(".target"))
	assert.Equal(t, hostile, p.text("#detail code"))
	assert.Zero(t, p.count("img"))
}
