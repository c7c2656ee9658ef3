package spread

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"evenkeel.dev/evenkeel/pkg/wellknown"
)

const stateKey fwk.StateKey = Name

// state is the plugin's CycleState. A clone shares everything until AddPod or RemovePod replaces
// the terms that they change.
type state struct {
	plan
	// hardOnly is set in dry runs, where a preference must not refuse a node.
	hardOnly bool
	// cycle is nil for a pod without constraints.
	cycle *cycle
}

// cycle is what all clones of a state have in common.
type cycle struct {
	index *index
	nodes []fwk.NodeInfo
	waits waits
	// nominated are the pods that the terms already expect.
	nominated sets.Set[types.UID]
	// tiers are the plan's, before any AddPod. The probe and Filter must rank nodes alike.
	tiers []term
	// extenders are those that will filter this pod.
	extenders []fwk.Extender

	// probe runs the search for a witness once, whichever Filter call needs it first.
	probe func() *witness
	// found is the probe's result, if it ran.
	found *witness
	// probed is set once found may be read without calling probe.
	probed atomic.Bool
	// scored is set once the candidates have been scored from this cycle's counts.
	scored bool
}

// Clone implements fwk.StateData.
func (s *state) Clone() fwk.StateData {
	clone := *s
	return &clone
}

// stateOf returns nil if the plugin has not run in this cycle.
func stateOf(cs fwk.CycleState) *state {
	data, err := cs.Read(stateKey)
	if err != nil {
		return nil
	}
	s, _ := data.(*state)
	return s
}

func requireState(cs fwk.CycleState) (*state, *fwk.Status) {
	s := stateOf(cs)
	if s == nil || s.cycle == nil {
		return nil, fwk.AsStatus(fmt.Errorf("%s has no state for this cycle; enable it at preFilter and preScore too", Name))
	}
	return s, nil
}

// newState measures the pod's constraints on the cycle's snapshot.
func (pl *Plugin) newState(ctx context.Context, cs fwk.CycleState, pod *v1.Pod, constraints []constraint, nodes []fwk.NodeInfo) (*state, error) {
	if len(constraints) == 0 {
		return &state{}, nil
	}
	reach, err := newPodReach(klog.FromContext(ctx), pod, pl.features.EnableTaintTolerationComparisonOperators)
	if err != nil {
		return nil, err
	}

	ix := pl.index
	if cs.IsPodGroupSchedulingCycle() {
		// A pod group's cycle assumes pods in the snapshot without changing generations.
		ix = newIndex()
	}
	ix.sync(nodes)

	storage := pl.volumes.of(pod, constraints)
	waits := newWaits(pl.args, pod, storage.choosesForGood)
	for i := range constraints {
		c := &constraints[i]
		c.confined = storage.confines(c, ix.nodes)
		if c.hard && c.taints == taintsUnset {
			c.awaited = waits.awaited(reach.now)
		}
	}

	s := &state{
		plan:  newPlan(ix, pod, reach, constraints, pl.rollouts.of(pod, constraints), !constraints[0].system && pl.enforces(cs, pod)),
		cycle: &cycle{index: ix, nodes: nodes, waits: waits},
	}
	if s.tieBreak && pl.args.Packing {
		s.scored = nil
	}
	if len(s.hard)+len(s.tiers) > 0 {
		s.expect(pl.nominees.ahead(pod, ix, nodes))
	}
	if len(s.tiers) > 0 {
		s.cycle.tiers = s.tiers
		s.cycle.extenders = filterExtenders(pl.handle, pod)
		pl.probeStart += probeStride
		p := probe{handle: pl.handle, root: cs, pod: pod, state: s, start: pl.probeStart}
		// Filter's own context ends as soon as enough nodes are found, so the probe takes this one.
		s.cycle.probe = sync.OnceValue(func() *witness {
			s.cycle.found = p.run(ctx)
			s.cycle.probed.Store(true)
			return s.cycle.found
		})
	}
	return s, nil
}

// enforces reports whether the pod's soft constraints rank above all scores. In a pod group's
// cycle they cannot, since the witness may lie outside the group's placement.
func (pl *Plugin) enforces(cs fwk.CycleState, pod *v1.Pod) bool {
	return pl.wantsEnforcement(pod) && !cs.IsPodGroupSchedulingCycle() && pl.witnessesLost(pod) < maxLostWitnesses
}

func (pl *Plugin) wantsEnforcement(pod *v1.Pod) bool {
	return pl.args.SoftSpread == Enforce && pod.Annotations[wellknown.SoftSpreadAnnotation] != string(Score)
}

func (s *state) expect(nominated []nomination) {
	if len(nominated) == 0 {
		return
	}
	s.cycle.nominated = sets.New[types.UID]()
	for _, n := range nominated {
		s.cycle.nominated.Insert(n.pod.UID)
	}
	for _, terms := range [][]term{s.hard, s.tiers, s.scored} {
		for i := range terms {
			terms[i].expect(nominated)
		}
	}
}
