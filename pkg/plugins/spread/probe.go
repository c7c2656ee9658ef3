package spread

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
)

// probeStride moves the probe's first node on from cycle to cycle, so that a run of full nodes is
// not walked every time. It is prime, so that the start comes round to every node.
const probeStride = 7919

// witness proves that a node of some tier takes the pod. Filter refuses only worse tiers, so a
// soft constraint cannot fail a cycle, and sampling goes on until it reaches the good nodes.
type witness struct {
	tier Excess
	// displacing is set if no node of the tier takes the pod until a placeholder has left. The
	// tier then covers only the promised terms.
	displacing bool
	// refusals has every node of a better tier, with what refused it.
	refusals map[*nodeEntry]*fwk.Status
	// vetoed are the nodes that pass the filters and not the extenders.
	vetoed sets.Set[*nodeEntry]
}

// probe is the search for the witness of one cycle.
type probe struct {
	handle fwk.Handle
	root   fwk.CycleState
	pod    *v1.Pod
	state  *state
	start  int
}

// run returns nil if no node takes the pod.
func (p probe) run(ctx context.Context) *witness {
	// The filters that the probe runs include this plugin's, which must not probe again.
	dryRun := HardOnly(p.root)
	w := &witness{refusals: map[*nodeEntry]*fwk.Status{}}
	if len(p.state.cycle.extenders) == 0 {
		p.walk(ctx, dryRun, w)
	} else {
		p.askExtenders(ctx, dryRun, w)
	}
	if w.tier == nil {
		return nil
	}
	p.displace(ctx, dryRun, w)
	return w
}

// walk runs the filters only on nodes that would improve on the best so far, and stops at a node
// with no excess. As a rule that is one of the first few.
func (p probe) walk(ctx context.Context, dryRun fwk.CycleState, w *witness) {
	c := p.state.cycle
	var tier Excess
	for i := range c.nodes {
		position := (p.start + i) % len(c.nodes)
		node := c.index.nodes[position]
		tier = excessAt(tier[:0], c.tiers, node)
		if w.tier != nil && tier.Compare(w.tier) >= 0 {
			continue
		}
		if status := p.handle.RunFilterPluginsWithNominatedPods(ctx, dryRun, p.pod, c.nodes[position]); !status.IsSuccess() {
			w.refusals[node] = status
			continue
		}
		w.tier = slices.Clone(tier)
		if tier.none() {
			return
		}
	}
}

// askExtenders filters every node, and puts the feasible ones to each extender in one call. The
// framework asks extenders only about its sample, which they could otherwise refuse as a whole.
func (p probe) askExtenders(ctx context.Context, dryRun fwk.CycleState, w *witness) {
	c := p.state.cycle
	var feasible []fwk.NodeInfo
	w.vetoed = sets.New[*nodeEntry]()
	for position, info := range c.nodes {
		node := c.index.nodes[position]
		if status := p.handle.RunFilterPluginsWithNominatedPods(ctx, dryRun, p.pod, info); !status.IsSuccess() {
			w.refusals[node] = status
			continue
		}
		feasible = append(feasible, info)
		w.vetoed.Insert(node)
	}
	for _, extender := range c.extenders {
		if len(feasible) == 0 {
			return
		}
		passed, _, _, err := extender.Filter(p.pod, feasible)
		if err == nil {
			feasible = passed
		} else if !extender.IsIgnorable() {
			// With no witness nothing is refused, and the framework meets the error itself.
			return
		}
	}
	for _, info := range feasible {
		node := c.index.find(info.Node())
		if !w.vetoed.Has(node) {
			continue
		}
		w.vetoed.Delete(node)
		if tier := excessAt(nil, c.tiers, node); w.tier == nil || tier.Compare(w.tier) < 0 {
			w.tier = tier
		}
	}
	for node := range w.vetoed {
		w.refusals[node] = fwk.NewStatus(fwk.UnschedulableAndUnresolvable, reasonExtender)
	}
}

// displace moves the witness to the best tier in which only placeholders are in the way.
func (p probe) displace(ctx context.Context, dryRun fwk.CycleState, w *witness) {
	c, promised := p.state.cycle, p.state.promised
	displacer := displacerOf(p.root)
	if displacer == nil || w.tier[:promised].none() {
		return
	}
	var tier Excess
	for node, status := range w.refusals {
		tier = excessAt(tier[:0], c.tiers[:promised], node)
		if status.Code() != fwk.Unschedulable || tier.Compare(w.tier[:promised]) >= 0 {
			continue
		}
		if displacer.CanDisplace(ctx, dryRun, p.pod, c.nodes[node.position]) {
			w.tier, w.displacing = slices.Clone(tier), true
		}
	}
}

func filterExtenders(handle fwk.Handle, pod *v1.Pod) []fwk.Extender {
	var interested []fwk.Extender
	for _, extender := range handle.Extenders() {
		if extender.IsFilter() && extender.IsInterested(pod) {
			interested = append(interested, extender)
		}
	}
	return interested
}
