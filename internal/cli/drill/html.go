package drill

import (
	_ "embed" // for the parts of the page
	"html/template"
	"io"
	"slices"
	"strings"

	"evenkeel.dev/evenkeel/internal/cli/model"
	"evenkeel.dev/evenkeel/internal/cli/page"
)

var (
	//go:embed page/page.html
	pageTemplate string
	//go:embed page/page.css
	pageStyle string
	//go:embed page/page.js
	pageScript string
)

// grid is the data that the page's script draws. It refers to workloads, failures and causes by index, to stay small.
type grid struct {
	Headlines []string      `json:"headlines"`
	Notes     []string      `json:"notes"`
	Verdicts  []Verdict     `json:"verdicts"`
	Workloads []string      `json:"workloads"`
	Failures  []gridFailure `json:"failures"`
	Causes    []string      `json:"causes"`
	Runs      []gridRun     `json:"runs"`
}

type gridFailure struct {
	Kind   Kind   `json:"kind"`
	Target string `json:"target"`
	When   string `json:"when"`
}

type gridRun struct {
	Scheduler string `json:"scheduler"`
	// Cells are each a workload, a failure, a verdict, a cause and the number of lost pods.
	Cells [][5]int  `json:"cells"`
	Fixes []gridFix `json:"fixes"`
}

type gridFix struct {
	Workload int    `json:"workload"`
	Kind     Kind   `json:"kind"`
	Verdict  int    `json:"verdict"`
	Text     string `json:"text"`
	Command  string `json:"command,omitempty"`
}

// numbering gives each distinct key the next index.
type numbering[K comparable] struct {
	keys  []K
	index map[K]int
}

func (n *numbering[K]) of(key K) int {
	if _, known := n.index[key]; !known {
		if n.index == nil {
			n.index = map[K]int{}
		}
		n.index[key], n.keys = len(n.keys), append(n.keys, key)
	}
	return n.index[key]
}

func gridOf(r Report) grid {
	g := grid{Headlines: r.headlines(), Verdicts: verdicts, Notes: slices.Concat([]string{"Config: " + r.Config.Summary}, r.Config.Warnings, r.Notes)}
	var workloads numbering[model.ID]
	var failures numbering[gridFailure]
	var causes numbering[string]
	for _, row := range r.rows() {
		workloads.of(row.lead().ID)
	}
	for _, id := range r.Workloads {
		workloads.of(id)
	}
	for _, run := range []*Run{&r.Run, r.Stock} {
		if run == nil {
			continue
		}
		drawn := gridRun{Scheduler: run.Scheduler, Cells: [][5]int{}, Fixes: []gridFix{}}
		for _, f := range run.Findings {
			drawn.Fixes = append(drawn.Fixes, gridFix{workloads.of(f.ID), f.Failure, f.Verdict.severity(), f.Fix.describe(), f.Fix.Command})
			if f.Failure == Before {
				drawn.Cells = append(drawn.Cells, [5]int{workloads.of(f.ID), failures.of(gridFailure{Before, "now", f.when()}), f.Verdict.severity(), causes.of(f.Cause)})
			}
		}
		for _, d := range run.Drills {
			failure := failures.of(gridFailure{d.Kind, d.Target, describeFailure(d.Kind, d.Target)})
			for _, result := range d.Workloads {
				if result.Untouched {
					continue
				}
				drawn.Cells = append(drawn.Cells, [5]int{workloads.of(result.ID), failure, result.Verdict.severity(), causes.of(result.Cause), result.Lost})
			}
		}
		g.Runs = append(g.Runs, drawn)
	}
	for _, id := range workloads.keys {
		g.Workloads = append(g.Workloads, id.String())
	}
	g.Failures, g.Causes = failures.keys, causes.keys
	return g
}

// WriteHTML writes one page with a grid of workloads against failures, which needs no other file.
func WriteHTML(w io.Writer, r Report) error {
	layout, err := template.New("page").Parse(pageTemplate)
	if err != nil {
		return err
	}
	var table strings.Builder
	if err := WriteTable(&table, r); err != nil {
		return err
	}
	return layout.Execute(w, struct {
		page.Parts
		Table string
		Grid  grid
	}{page.With(pageStyle, pageScript), table.String(), gridOf(r)})
}
