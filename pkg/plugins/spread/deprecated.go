package spread

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	fwk "k8s.io/kube-scheduler/framework"

	"evenkeel.dev/evenkeel/internal/placement/rank"
	"evenkeel.dev/evenkeel/internal/placement/skew"
	"evenkeel.dev/evenkeel/internal/scheduler/nominated"
	"evenkeel.dev/evenkeel/internal/scheduler/preference"
)

// Excess is the number of pods by which a placement passes maxSkew, for each soft constraint.
//
// Deprecated: It was exported for Evenkeel's own use.
type Excess = rank.Excess

// SoftExcess returns the excess of the cycle's pod on the node. It follows AddPod and RemovePod on this state.
//
// Deprecated: It was exported for Evenkeel's own use.
func SoftExcess(cs fwk.CycleState, node *v1.Node) (excess Excess) {
	if plan := skew.PlanOf(cs); plan.Constrained() && plan.Check(node, false) != skew.NotInSnapshot {
		for _, p := range plan.Preferences() {
			if p.Purpose == skew.ForSoftSkew {
				excess = append(excess, p.Excess(node))
			}
		}
	}
	return excess
}

// HardOnly returns a clone of the state in which soft constraints refuse no node.
//
// Deprecated: It was exported for Evenkeel's own use.
func HardOnly(cs fwk.CycleState) fwk.CycleState { return preference.HardOnly(cs) }

// AfterNominees returns a HardOnly clone of the state in which the other nominated pods have arrived.
//
// Deprecated: It was exported for Evenkeel's own use.
func AfterNominees(cs fwk.CycleState) fwk.CycleState {
	return nominated.SupposeArrived(preference.HardOnly(cs))
}

// Screen returns a test that refuses a node for a soft constraint before any filter has run on it.
//
// Deprecated: It was exported for Evenkeel's own use.
func Screen(cs fwk.CycleState) func(fwk.NodeInfo) *fwk.Status { return preference.Screen(cs) }

// Displacer is a preemption plugin that evicts placeholders to keep a soft maxSkew.
//
// Deprecated: It was exported for Evenkeel's own use.
type Displacer = preference.Displacer

// OfferDisplacer makes d this cycle's Displacer.
//
// Deprecated: It was exported for Evenkeel's own use.
func OfferDisplacer(cs fwk.CycleState, d Displacer) { preference.OfferDisplacer(cs, d) }

// Displacing reports whether the cycle failed only because the Displacer said yes.
//
// Deprecated: It was exported for Evenkeel's own use.
func Displacing(cs fwk.CycleState) (limit Excess, ok bool) { return preference.Displacing(cs) }

// Reading is one of a pod's constraints as a scheduling cycle has counted it.
//
// Deprecated: It was exported for Evenkeel's own use.
type Reading = skew.Reading

// DomainReading is one domain of a Reading.
//
// Deprecated: It was exported for Evenkeel's own use.
type DomainReading = skew.DomainReading

// Readings returns the constraints by which Filter refuses nodes in this cycle.
//
// Deprecated: It was exported for Evenkeel's own use.
func Readings(cs fwk.CycleState) []Reading { return skew.PlanOf(cs).Readings() }

// Skew is how the pods that one constraint selects lie over its domains.
//
// Deprecated: It was exported for Evenkeel's own use.
type Skew = skew.Skew

// Distribution is the number of pods in each domain.
//
// Deprecated: It was exported for Evenkeel's own use.
type Distribution = skew.Distribution

// Meter measures skew on a fixed set of nodes and pods.
//
// Deprecated: It was exported for Evenkeel's own use.
type Meter struct {
	// DefaultSelector gives the selector of a pod that falls under the args' defaultConstraints.
	DefaultSelector func(*v1.Pod) labels.Selector

	meter *skew.Meter
}

// NewMeter counts the pods that are bound to one of the nodes.
//
// Deprecated: It was exported for Evenkeel's own use.
func NewMeter(nodes []*v1.Node, pods []*v1.Pod) *Meter {
	return &Meter{meter: skew.NewMeter(nodes, pods)}
}

// Measure returns the skew under each of the pod's constraints, in their order.
func (m *Meter) Measure(pod *v1.Pod, args Args) ([]Skew, error) {
	m.meter.DefaultSelector = m.DefaultSelector
	return m.meter.Measure(pod, args.settings())
}

// PromiseFreshHints does nothing.
//
// Deprecated: Pods that are spread are no longer batched.
func (pl *Plugin) PromiseFreshHints() {}

// StaleHint is always false.
//
// Deprecated: Pods that are spread are no longer batched.
func StaleHint(fwk.CycleState) bool { return false }

// Constrained reports, after PreFilter, whether the pod has any constraint, its own or a default.
//
// Deprecated: It was exported for Evenkeel's own use.
func Constrained(cs fwk.CycleState) bool { return skew.PlanOf(cs).Constrained() }
