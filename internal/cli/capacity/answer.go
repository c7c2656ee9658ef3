package capacity

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"evenkeel.dev/evenkeel/internal/cli/input"
	"evenkeel.dev/evenkeel/internal/cli/model"
	"evenkeel.dev/evenkeel/internal/cli/ordered"
	"evenkeel.dev/evenkeel/internal/cli/study"
	"evenkeel.dev/evenkeel/internal/phrase"
)

// question is what the flags ask.
type question struct {
	survive   Failure
	poolLabel string
	grow      *input.Reference
}

func (q question) answer(subject study.Subject) (r Run, err error) {
	nodes := subject.Nodes()
	if q.poolLabel != "" && !slices.ContainsFunc(nodes, func(node *model.Node) bool { return node.Labels[q.poolLabel] != "" }) {
		return r, fmt.Errorf("--pool-label: no node has the label %q", q.poolLabel)
	}
	r = Run{Scheduler: subject.Scheduler, Nodes: len(nodes), Survive: q.survive, Notes: subject.Notes()}
	if q.grow != nil {
		if r.Grow, err = grow(subject, *q.grow); err != nil {
			return r, err
		}
	}
	if slices.ContainsFunc(subject.Workloads(), func(w *model.Workload) bool { return len(w.Pods) > 0 && w.Pods[0].IsPlaceholder() }) {
		r.Notes = append(r.Notes, "placeholders only hold room for others, and are not counted")
	}
	pl := newPlanner(subject, q.poolLabel)
	if q.survive == Zone && pl.zones == 0 {
		return r, errors.New("--survive zone: no node has the label " + v1.LabelTopologyZone)
	}
	found := pl.fewest()
	p := pl.install(found)
	found, limits := p.shrink(found)
	placed := slices.DeleteFunc(slices.Clone(pl.pods), func(pod *model.Pod) bool { return found.unplaced[pod] != nil })
	r.Pods, r.LowerBound = len(pl.pods), pl.lowerBound(placed, true)
	if q.survive != "" {
		left := p.survive(q.survive)
		r.Stranded, r.LowerBound = worstOf(left), max(r.LowerBound, pl.boundToSurvive(q.survive, placed, left))
	}
	r.Needed, r.Spare, r.Unplaced = len(p.open), len(p.open)-len(found.machines), p.shortfalls(found.unplaced)
	r.Pools = p.pools(found, limits)
	r.LimitedBy = slices.MaxFunc(r.Pools, func(a, b Pool) int { return a.Needed - b.Needed }).LimitedBy
	return r, nil
}

// boundToSurvive is the lower bound for the pods that come back: what is left after the loss of the largest zone, or of
// any node, has to hold them.
func (pl *planner) boundToSurvive(kind Failure, placed []*model.Pod, left []stranded) int {
	isStranded := map[*model.Pod]bool{}
	for _, s := range left {
		for _, pod := range s.pods {
			isStranded[pod] = true
		}
	}
	bound := pl.lowerBound(slices.DeleteFunc(slices.Clone(placed), func(pod *model.Pod) bool { return isStranded[pod] }), false)
	switch {
	case bound == 0:
		return 0
	case kind == Node:
		return bound + 1
	case pl.zones < 2 || slices.ContainsFunc(pl.shapes, func(s *shape) bool { return s.zone == "" }):
		return bound
	}
	return int(math.Ceil(float64(bound*pl.zones) / float64(pl.zones-1)))
}

// worstOf keeps each workload's worst loss. Those that are down come first.
func worstOf(left []stranded) (worst []Shortfall) {
	bySeverity := func(a, b stranded) int { return cmp.Or(compareBools(a.Down, b.Down), a.Pods-b.Pods) }
	for _, losses := range ordered.GroupBy(left, func(s stranded) model.ID { return s.ID }) {
		worst = append(worst, slices.MaxFunc(losses, bySeverity).Shortfall)
	}
	slices.SortFunc(worst, func(a, b Shortfall) int { return cmp.Or(compareBools(b.Down, a.Down), a.Compare(b.ID)) })
	return worst
}

// shortfalls sums up the pods that no machine takes, and the DaemonSet pods that are too large for an open one.
func (p *packer) shortfalls(unplaced map[*model.Pod]*model.Cause) (all []Shortfall) {
	pods := slices.DeleteFunc(slices.Clone(p.pods), func(pod *model.Pod) bool { return unplaced[pod] == nil })
	for _, m := range p.open {
		pods = append(pods, slices.DeleteFunc(slices.Clone(p.nodes[m].Companions), (*model.Pod).Runs)...)
	}
	for _, group := range ordered.GroupBy(pods, func(pod *model.Pod) *model.Workload { return pod.Workload }) {
		all = append(all, Shortfall{ID: group[0].Workload.ID(), Pods: len(group), Cause: cmp.Or(unplaced[group[0]], group[0].Cause()).Message})
	}
	slices.SortFunc(all, func(a, b Shortfall) int { return a.Compare(b.ID) })
	return all
}

// pools describes the open machines, of which found has those that hold the pods.
func (p *packer) pools(found placement, limits map[string]model.Obstacle) []Pool {
	byName := map[string]*Pool{}
	for _, s := range p.shapes {
		pool := cmp.Or(byName[s.pool], &Pool{Name: s.pool, Zones: map[string]int{}})
		pool.Nodes, byName[s.pool] = pool.Nodes+s.existing, pool
	}
	holding := poolsOf(found)
	for name, load := range poolsOf(placement{machines: p.open, at: found.at}) {
		pool := byName[name]
		pool.Needed, pool.Spare = len(load.machines), len(load.machines)
		if base := holding[name]; base != nil {
			pool.Spare, pool.LimitedBy = pool.Needed-len(base.machines), limits[name]
		}
		for _, m := range load.machines {
			pool.Zones[m.shape.zone]++
		}
		delete(pool.Zones, "")
		percent := func(requested, usable int64) int { return int(math.Round(100 * shareOf(requested, usable))) }
		pool.CPUPercent = percent(load.requested.MilliCPU, load.usable.MilliCPU)
		pool.MemoryPercent = percent(load.requested.Memory, load.usable.Memory)
		pool.CapsPercent = percent(load.requested.Pods, load.usable.Pods)
	}
	var pools []Pool
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		pools = append(pools, *byName[name])
	}
	return pools
}

// grow answers for the cluster as it is. Without a namespace, the name has to be that of a single workload, or of one
// in the default namespace.
func grow(subject study.Subject, ref input.Reference) (*Growth, error) {
	found := slices.DeleteFunc(subject.Workloads(), func(w *model.Workload) bool {
		return w.Name != ref.Name || ref.Kind != "" && w.Kind != ref.Kind || ref.Namespace != "" && w.Namespace != ref.Namespace
	})
	names := phrase.ListFunc(found, 5, func(w *model.Workload) string { return w.Kind + " " + w.Namespace + "/" + w.Name })
	if len(found) > 1 {
		found = slices.DeleteFunc(found, func(w *model.Workload) bool { return w.Namespace != metav1.NamespaceDefault })
	}
	switch {
	case names == "":
		return nil, fmt.Errorf("--grow: the input has no such workload as %s", strings.TrimSpace(strings.Replace(ref.String(), " /", " ", 1)))
	case len(found) != 1:
		return nil, fmt.Errorf("--grow: give KIND/NAMESPACE/NAME to choose one of %s", names)
	case found[0].Kind == "DaemonSet":
		return nil, errors.New("--grow: a DaemonSet has no replicas to add")
	}
	w := found[0]
	subject.Progress("adding replicas of " + w.ID().String())
	room, err := subject.Room(w)
	growth := &Growth{ID: w.ID(), Replicas: len(w.Pods), More: room.Copies, OnPlaceholders: room.OnPlaceholders}
	for _, obstacle := range room.Obstacles {
		growth.Obstacles = append(growth.Obstacles, Obstacle{obstacle.Reason, obstacle.Nodes})
	}
	return growth, err
}
