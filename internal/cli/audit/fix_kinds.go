package audit

import "slices"

// FixKind says what a fix would change.
type FixKind string

var fixKinds []FixKind

// newFixKind declares a kind. TestAudit in test/integration fails until one of its cases applies a fix of that
// kind to a cluster.
func newFixKind(name string) FixKind {
	fixKinds = append(fixKinds, FixKind(name))
	return FixKind(name)
}

// FixKinds returns every kind of fix, in name order.
func FixKinds() []FixKind { return slices.Sorted(slices.Values(fixKinds)) }

var (
	// advice has prose and commands that only read.
	advice = newFixKind("advice")

	restartPods     = newFixKind("restart-pods")
	deleteSurplus   = newFixKind("delete-surplus")
	amendSpread     = newFixKind("amend-spread")
	lowerMinDomains = newFixKind("lower-min-domains")
	addSpread       = newFixKind("add-spread")
	setHonor        = newFixKind("honor-taints")
	setIgnore       = newFixKind("ignore-taints")
	setRequests     = newFixKind("set-requests")

	toleratePod      = newFixKind("tolerate-pod")
	tolerateTemplate = newFixKind("tolerate-template")
	reassignPod      = newFixKind("reassign-pod")
	reassignTemplate = newFixKind("reassign-template")

	drainSurplus     = newFixKind("drain-surplus")
	raiseCap         = newFixKind("raise-cap")
	cordonNode       = newFixKind("cordon-node")
	configureKubelet = newFixKind("configure-kubelet")
	patchNodeClass   = newFixKind("patch-node-class")

	addBudget   = newFixKind("add-budget")
	relaxBudget = newFixKind("relax-budget")

	scaleTarget          = newFixKind("scale-by-hand")
	retargetAutoscaler   = newFixKind("retarget-autoscaler")
	retargetScaledObject = newFixKind("retarget-scaled-object")
	limitAutoscaler      = newFixKind("limit-autoscaler")
	limitScaledObject    = newFixKind("limit-scaled-object")
)

// fix is shell commands or a piece of YAML, with prose on lines that come from comment.
type fix struct {
	kind FixKind
	text string
}

func (k FixKind) of(text ...string) fix { return fix{k, lines(text...)} }

// after puts lines before the fix, and then puts lines behind it.
func (f fix) after(text ...string) fix { return f.kind.of(lines(text...), f.text) }
func (f fix) then(text ...string) fix  { return f.kind.of(f.text, lines(text...)) }
