package drill

import (
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"sort"
	"strings"

	"evenkeel.dev/evenkeel/internal/cli/model"
	"evenkeel.dev/evenkeel/internal/phrase"
)

const (
	// fixCycles bounds the scheduling cycles that are spent on the fixes for one kind of failure. The findings that
	// come after it get advice that has not been tried.
	fixCycles = 10_000
	// maxRetried is how many failures a fix is tried with.
	maxRetried = 25
)

// fixer finds fixes by making them, and running the drills again.
type fixer struct {
	*driller
	until int
	// withNodes remembers the verdicts with more nodes, since one shortage hits many workloads.
	withNodes map[string]map[*model.Workload]Verdict
}

func (d *driller) newFixer() *fixer {
	return &fixer{driller: d, until: d.Cycles + fixCycles, withNodes: map[string]map[*model.Workload]Verdict{}}
}

func (f *fixer) exhausted() bool { return f.Cycles >= f.until }

// fix returns the first change after which the verdict is better, and does not fail.
func (f *fixer) fix(t *trouble) Fix {
	patches, lastResort := patchesFor(t)
	if fix, found := f.firstThatHelps(t, patches); found {
		return fix
	}
	if fix, found := f.moreNodes(t); found {
		return fix
	}
	if fix, found := f.firstThatHelps(t, lastResort); found {
		return fix
	}
	if len(t.causes) == 0 {
		return Fix{Text: adviceOn(nil, t.Failure)}
	}
	return Fix{Text: adviceOn(t.causes[0], t.Failure)}
}

func (t *trouble) isMendedBy(then Verdict) bool {
	return then != "" && !then.fails() && then.severity() < t.Verdict.severity()
}

func (f *fixer) firstThatHelps(t *trouble, patches []patch) (Fix, bool) {
	for _, p := range patches {
		if f.exhausted() {
			break
		}
		if then := f.tryPatch(t, p); t.isMendedBy(then) {
			return p.fix(then), true
		}
	}
	return Fix{}, false
}

// tryPatch returns no verdict if the patch itself does harm: a replica that it makes finds no node, or preempts a pod.
func (f *fixer) tryPatch(t *trouble, p patch) (then Verdict) {
	w := t.workload
	idle := func() int { return len(slices.DeleteFunc(slices.Clone(w.Pods), (*model.Pod).Runs)) }
	idleBefore, readyBefore := idle(), w.Ready
	f.Try(func() {
		var err error
		effects := f.Watch(func() { err = f.Patch(p.object, []byte(p.json)) })
		harmsAnother := func(e *model.Effect) bool { return e.Workload != w && len(e.Lost) > 0 && !e.Lost[0].IsPlaceholder() }
		if err != nil || idle() > idleBefore || w.Ready < readyBefore || slices.ContainsFunc(effects, harmsAnother) {
			return
		}
		// The patch may have moved the replicas, or added some.
		targets := slices.Clone(t.Targets)
		for _, pod := range w.Pods {
			switch node := pod.Node(); {
			case node == nil:
			case t.Failure != Zone:
				targets = append(targets, node.Name)
			case node.Zone() != "":
				targets = append(targets, node.Zone())
			}
		}
		then = worse(OK, f.retry(t.Failure, targets)[w])
	})
	return then
}

// retry returns the worst verdict of each workload that the first few of the failures touch.
func (f *fixer) retry(kind Kind, targets []string) map[*model.Workload]Verdict {
	worst, done := map[*model.Workload]Verdict{}, map[string]bool{}
	for _, target := range targets {
		if done[target] || len(done) == maxRetried {
			continue
		}
		done[target] = true
		for _, r := range f.drill(kind, target).Workloads {
			worst[r.workload] = worse(worst[r.workload], r.Verdict)
		}
	}
	return worst
}

// moreNodes finds how few nodes, like those that refused the workload, have to be added in turn.
func (f *fixer) moreNodes(t *trouble) (Fix, bool) {
	byZone := map[string]*model.Node{}
	for _, cause := range slices.Backward(t.causes) {
		for _, node := range cause.Near {
			byZone[node.Zone()] = node
		}
	}
	var like []*model.Node
	for _, zone := range slices.Sorted(maps.Keys(byZone)) {
		like = append(like, byZone[zone])
	}
	pods := 0
	for _, target := range t.Targets[:min(len(t.Targets), maxRetried)] {
		for _, node := range f.nodesOf(t.Failure, target) {
			pods += int(node.Used.Pods)
		}
	}
	helps := func(n int) bool { return t.isMendedBy(f.tryNodes(t, like, n)) }
	most := 2 * len(f.nodesOf(t.Failure, t.Targets[0])) * len(like)
	// A search that the cycles cannot cover is not begun.
	if most == 0 || pods*bits.Len(uint(most)) > fixCycles || !helps(most) {
		return Fix{}, false
	}
	n := 1 + sort.Search(most-1, func(i int) bool { return helps(i + 1) })
	// If the cycles ran out during the search, far fewer nodes may do.
	if n > 1 && f.tryNodes(t, like, n-1) == "" {
		return Fix{}, false
	}
	names := phrase.ListFunc(like[:min(n, len(like))], 4, func(node *model.Node) string { return node.Name })
	if n > len(like) && len(like) > 1 {
		names += " in turn"
	}
	return Fix{Text: fmt.Sprintf("add %s like %s", phrase.Count(n, "node"), names), Then: f.tryNodes(t, like, n)}, true
}

// tryNodes returns no verdict once the cycles are spent.
func (f *fixer) tryNodes(t *trouble, like []*model.Node, n int) Verdict {
	key := fmt.Sprint(n, " ", strings.Join(t.Targets, " "), " ", phrase.ListFunc(like, len(like), func(node *model.Node) string { return node.Name }))
	if f.withNodes[key] == nil {
		if f.exhausted() {
			return ""
		}
		f.Try(func() {
			zones := maps.Clone(f.zones)
			defer func() { f.zones = zones }()
			for i := range n {
				original := like[i%len(like)]
				node := f.AddNode(model.Another(original.Node, i+1), original)
				f.zones[node.Zone()] = append(slices.Clip(f.zones[node.Zone()]), node)
			}
			// Pods that are Pending take the new room first.
			if f.hasPending {
				f.Settle()
			}
			f.withNodes[key] = f.retry(t.Failure, t.Targets)
		})
	}
	return worse(OK, f.withNodes[key][t.workload])
}
