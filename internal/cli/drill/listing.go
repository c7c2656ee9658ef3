package drill

import (
	"slices"
	"strings"

	"evenkeel.dev/evenkeel/internal/cli/model"
)

// maxNodesListed is the largest cluster whose node drills and drains list every workload. Without a limit, the report
// would grow as nodes times workloads.
const maxNodesListed = 20

// complete makes each drill readable by itself, once the findings have been drawn from it. It adds the workloads that
// the failure did not touch, and lets none pass that was short or down before.
func (d *driller) complete(r *Run) {
	before := map[model.ID]Finding{}
	for _, f := range r.Findings {
		if f.Failure == Before {
			before[f.ID] = f
		}
	}
	applications := slices.DeleteFunc(d.Workloads(), func(w *model.Workload) bool { return !w.IsApplication() })
	for i := range r.Drills {
		drill := &r.Drills[i]
		if drill.Kind == Zone || r.Nodes <= maxNodesListed {
			drill.addUntouched(applications)
		}
		for j := range drill.Workloads {
			result := &drill.Workloads[j]
			if f, found := before[result.ID]; found && !result.Verdict.fails() {
				result.Verdict, result.Cause = f.Verdict, strings.TrimPrefix(result.Cause+"; "+f.when()+", "+f.Cause, "; ")
			}
		}
		slices.SortStableFunc(drill.Workloads, func(a, b Result) int { return b.Verdict.severity() - a.Verdict.severity() })
	}
}

func (d *Drill) addUntouched(all []*model.Workload) {
	touched := map[*model.Workload]bool{}
	for _, result := range d.Workloads {
		touched[result.workload] = true
	}
	for _, w := range all {
		if !touched[w] {
			d.Workloads = append(d.Workloads, Result{ID: w.ID(), Verdict: OK, Ready: w.Ready, Untouched: true})
		}
	}
}
