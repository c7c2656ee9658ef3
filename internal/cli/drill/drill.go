// Package drill is `evenkeel drill`. It loses each zone, loses each node and drains each node of a model, one at a
// time, and gives each workload a verdict.
package drill

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"evenkeel.dev/evenkeel/internal/cli/adopt"
	"evenkeel.dev/evenkeel/internal/cli/model"
	"evenkeel.dev/evenkeel/internal/cli/study"
	"evenkeel.dev/evenkeel/internal/phrase"
)

// driller runs the drills on one cluster.
type driller struct {
	study.Subject
	zones map[string][]*model.Node
	// hasPending is set if the cluster starts with pods that wait for a node.
	hasPending bool
}

func run(subject study.Subject, only []Kind) (Run, error) {
	d := &driller{Subject: subject, zones: map[string][]*model.Node{}}
	targets, zoneless := map[Kind][]string{}, []string{}
	for _, node := range d.Nodes() {
		targets[Node], targets[Drain] = append(targets[Node], node.Name), append(targets[Drain], node.Name)
		if zone := node.Zone(); zone != "" {
			d.zones[zone] = append(d.zones[zone], node)
		} else {
			zoneless = append(zoneless, node.Name)
		}
	}
	targets[Zone] = slices.Sorted(maps.Keys(d.zones))
	r := Run{Scheduler: d.Scheduler, Nodes: len(targets[Node]), Zones: len(d.zones), Findings: d.startingTrouble(), Notes: d.Notes()}
	if r.Zones == 0 && slices.Equal(only, []Kind{Zone}) {
		return Run{}, errors.New("no node has the label " + v1.LabelTopologyZone + ", so there is no zone to lose")
	}
	if slices.Contains(only, Zone) && len(zoneless) > 0 {
		r.Notes = append(r.Notes, "lost with no zone, for want of the label "+v1.LabelTopologyZone+": "+phrase.List(zoneless, adopt.NamesInNote))
	}
	for _, w := range d.Workloads() {
		if w.IsApplication() {
			r.Workloads, r.Pods = append(r.Workloads, w.ID()), r.Pods+len(w.Pods)
		}
	}
	for _, kind := range only {
		first := len(r.Drills)
		for i, target := range targets[kind] {
			d.Progress(fmt.Sprintf("%s drill %d of %d", kind, i+1, len(targets[kind])))
			r.Drills = append(r.Drills, d.drill(kind, target))
		}
		r.Findings = append(r.Findings, d.findings(r.Drills[first:])...)
	}
	d.complete(&r)
	slices.SortFunc(r.Findings, compareFindings)
	if slices.ContainsFunc(r.Workloads, func(id model.ID) bool { return id.Kind == "StatefulSet" }) && !slices.Equal(only, []Kind{Drain}) {
		r.Notes = append(r.Notes, "a StatefulSet replaces a pod of a lost node only once that node is deleted or marked out of service; the verdicts are for after that")
	}
	return r, nil
}

func (d *driller) nodesOf(kind Kind, target string) []*model.Node {
	if kind == Zone {
		return d.zones[target]
	}
	return []*model.Node{d.Node(target)}
}

// drill leaves the cluster as it was.
func (d *driller) drill(kind Kind, target string) Drill {
	drill, nodes := Drill{Kind: kind, Target: target, Workloads: []Result{}}, d.nodesOf(kind, target)
	fail := d.Lose
	if kind == Drain {
		fail = d.Drain
	}
	d.Try(func() {
		for _, effect := range d.Watch(func() { fail(nodes) }) {
			if result, judged := judge(effect, kind); judged {
				drill.Workloads = append(drill.Workloads, result)
			}
		}
	})
	return drill
}

// judge gives no verdict to placeholders, or to pods that come with their nodes unless they were preempted.
func judge(e *model.Effect, kind Kind) (r Result, judged bool) {
	w := e.Workload
	r = Result{ID: w.ID(), Verdict: OK, Lost: len(e.Lost), Ready: w.Ready, workload: w}
	r.Missing, r.cause = countMissing(e.Lost)
	if !w.IsApplication() && (w.Kind != "DaemonSet" || r.Missing == 0) {
		return r, false
	}
	if r.Missing > 0 {
		r.Verdict, r.Cause = Short, describeMissing(r.Missing, len(w.Pods), "not come back", r.cause)
	}
	switch lostAll := e.ReadyBefore > 0 && e.LeastReady == 0; {
	case w.Ready == 0 && r.Missing > 0:
		r.Verdict = Down
	case e.Blocked != nil && r.Missing > 0:
		r.Verdict, r.Cause = Blocks, e.Blocked.Message+"; "+r.Cause
	case e.Blocked != nil:
		r.Verdict, r.Cause, r.cause = Blocks, e.Blocked.Message, e.Blocked
	case lostAll && r.Missing == 0:
		r.Verdict, r.Cause = Gap, describeGap(e, kind)
	}
	if e.PreemptedBy != nil {
		r.Cause = strings.TrimSuffix("it is preempted by "+e.PreemptedBy.ID().String()+"; "+r.Cause, "; ")
	}
	return r, true
}

// countMissing counts the pods that have not come back. It prefers a cause of a pod's own to its waiting for another.
func countMissing(lost []*model.Pod) (missing int, cause *model.Cause) {
	for _, p := range lost {
		if p.Runs() || p.ComesWithNode() && p.Node() != nil {
			continue
		}
		if missing++; cause == nil || cause.Obstacle == model.Order {
			cause = p.Cause()
		}
	}
	return missing, cause
}

// describeMissing reads like "2 of 6 pods do not come back: Insufficient cpu on 4 nodes".
func describeMissing(missing, all int, what string, cause *model.Cause) string {
	verb := "do"
	if missing == 1 {
		verb = "does"
	}
	return fmt.Sprintf("%d of %s %s %s: %s", missing, phrase.Count(all, "pod"), verb, what, cause.Message)
}

func describeGap(e *model.Effect, kind Kind) string {
	where := "on that node"
	if kind == Zone {
		where = "in that zone"
	}
	switch {
	case e.PreemptedBy != nil:
		return "no replica stays ready"
	case e.ReadyBefore == 1:
		return "its only ready replica runs " + where
	}
	return fmt.Sprintf("all %d ready replicas run %s", e.ReadyBefore, where)
}

// startingTrouble finds the workloads that are short or down with no failure at all. A drill counts only the pods
// that it stops, so it would pass over these.
func (d *driller) startingTrouble() []Finding {
	findings := []Finding{}
	for _, w := range d.Workloads() {
		missing := slices.DeleteFunc(slices.Clone(w.Pods), func(p *model.Pod) bool {
			return p.Runs() || p.IsPlaceholder() || p.ComesWithNode() && d.Node(p.Home).Down
		})
		f := Finding{ID: w.ID(), Failure: Before, Verdict: Short}
		switch {
		case len(missing) > 0:
			d.hasPending = true
			f.Cause, f.Fix = describeMissing(len(missing), len(w.Pods), "not run", missing[0].Cause()), Fix{Text: adviceOn(missing[0].Cause(), Before)}
		case w.IsApplication() && w.Ready == 0:
			f.Cause, f.Fix = "its pods run, but none is ready", Fix{Text: "see the pods' events and logs"}
		default:
			continue
		}
		if w.Ready == 0 {
			f.Verdict = Down
		}
		findings = append(findings, f)
	}
	return findings
}

// trouble is a Finding with what its fix is worked out from.
type trouble struct {
	Finding
	workload *model.Workload
	// causes has one for each target that stopped a pod.
	causes []*model.Cause
}

// findings sums up drills of one kind.
func (d *driller) findings(drills []Drill) []Finding {
	worst := map[*model.Workload]*trouble{}
	for _, drill := range drills {
		for _, r := range drill.Workloads {
			t := worst[r.workload]
			if r.Verdict != OK && (t == nil || r.Verdict.severity() > t.Verdict.severity()) {
				t = &trouble{Finding: Finding{ID: r.ID, Failure: drill.Kind, Verdict: r.Verdict, Cause: r.Cause}, workload: r.workload}
				worst[r.workload] = t
			}
			if t != nil && t.Verdict == r.Verdict {
				if t.Targets = append(t.Targets, drill.Target); r.cause != nil {
					t.causes = append(t.causes, r.cause)
				}
			}
		}
	}
	troubles := slices.SortedFunc(maps.Values(worst), func(a, b *trouble) int { return compareFindings(a.Finding, b.Finding) })
	findings, fixer := make([]Finding, len(troubles)), d.newFixer()
	for i, t := range troubles {
		d.Progress(fmt.Sprintf("trying fixes for %s finding %d of %d", t.Failure, i+1, len(troubles)))
		t.Fix = fixer.fix(t)
		findings[i] = t.Finding
	}
	return findings
}
