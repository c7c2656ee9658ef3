package capacity

import (
	"cmp"
	"fmt"
	"slices"

	"evenkeel.dev/evenkeel/internal/cli/model"
	"evenkeel.dev/evenkeel/internal/cli/ordered"
)

// Failure is a kind of loss to survive.
type Failure string

// The failures.
const (
	Zone Failure = "zone"
	Node Failure = "node"
)

// stranded is a workload of which a failure leaves pods that no further node would take.
type stranded struct {
	Shortfall
	pods []*model.Pod
}

// survive opens machines until the pods of each failure find room, and returns the workloads that this cannot help.
func (p *packer) survive(kind Failure) []stranded {
	var left []stranded
	for range maxPasses {
		left = nil
		before := len(p.open)
		failures := ordered.GroupBy(p.open, func(m *machine) string { return targetOf(kind, m) })
		for i, machines := range failures {
			p.Progress(fmt.Sprintf("losing %s %d of %d", kind, i+1, len(failures)))
			if target := targetOf(kind, machines[0]); target != "" {
				left = append(left, p.lose(kind, target)...)
			}
		}
		if len(p.open) == before {
			break
		}
	}
	return left
}

func targetOf(kind Failure, m *machine) string {
	if kind == Zone {
		return m.shape.zone
	}
	return m.object.Name
}

// lose fails a zone or a node, and keeps the machines that its pods made it open.
func (p *packer) lose(kind Failure, target string) (left []stranded) {
	var nodes []*model.Node
	if kind == Node {
		nodes = append(nodes, p.Node(target))
	} else {
		p.lostZone = target
		for _, m := range p.open {
			if m.shape.zone == target {
				nodes = append(nodes, p.nodes[m])
			}
		}
	}
	before := len(p.open)
	p.failing = true
	p.Try(func() {
		var unplaced map[*model.Pod]*model.Cause
		effects := p.Watch(func() {
			pods := slices.DeleteFunc(p.Fail(nodes), func(pod *model.Pod) bool { return !pod.Exists() || pod.Home != "" })
			slices.SortFunc(pods, func(a, b *model.Pod) int { return p.position[a] - p.position[b] })
			unplaced = p.placeAll(pods, func(int) {})
		})
		for _, e := range effects {
			if pods := slices.DeleteFunc(e.Lost, (*model.Pod).Runs); len(pods) > 0 && e.Workload.IsApplication() {
				cause := cmp.Or(unplaced[pods[0]], pods[0].Cause(), &model.Cause{Message: "its nodeName is " + pods[0].Home})
				down := !slices.ContainsFunc(e.Workload.Pods, (*model.Pod).Runs)
				left = append(left, stranded{Shortfall{ID: e.Workload.ID(), Pods: len(pods), Lost: target, Down: down, Cause: cause.Message}, pods})
			}
		}
	})
	p.failing, p.lostZone = false, ""
	for _, m := range slices.Clone(p.open[before:]) {
		p.forget(m)
		p.record(m, p.AddNode(m.object, m.original))
	}
	return left
}
