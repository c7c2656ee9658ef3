package drill

import (
	"evenkeel.dev/evenkeel/internal/cli/model"
)

var advice = map[model.Obstacle]string{
	model.NoNodes:            "add nodes that this failure leaves standing",
	model.Taints:             "add nodes whose taints it tolerates, where this failure leaves them standing",
	model.Selector:           "let it run on more nodes, or add nodes that it may use where this failure leaves them standing",
	model.Volume:             "keep a copy of its data elsewhere: more replicas in other zones, or a StorageClass that replicates across them",
	model.Spread:             "see that its DoNotSchedule constraint leaves lost nodes out (nodeTaintsPolicy, minDomains), and that each other domain has room",
	model.Affinity:           "add nodes or zones that its required pod affinity and anti-affinity allow, or make these preferred",
	model.NoController:       "run it from a Deployment, StatefulSet or Job",
	model.BackoffLimit:       "give the Job a podFailurePolicy that ignores the condition DisruptionTarget",
	model.Toleration:         "narrow its tolerations, so that it tolerates node.kubernetes.io/unreachable only for NoExecute and with tolerationSeconds",
	model.NodeDown:           "repair or delete the node",
	model.Order:              "get the lower ordinal ready, or make the StatefulSet anew with podManagementPolicy Parallel",
	model.Budget:             "run more ready replicas than the budget needs, or lower what it needs",
	model.UnreadyUnderBudget: "get its pods ready, or set the budget's unhealthyPodEvictionPolicy to AlwaysAllow",
	model.UnscaledBudget:     "give the budget a number as minAvailable, or a selector without Job and DaemonSet pods",
	model.TwoBudgets:         "narrow the budgets' selectors until each pod has one budget",
	model.Other:              "see what evenkeel explain says about such a pod",
}

// adviceOn is the fix where none could be tried. A nil cause is that of a Gap.
func adviceOn(cause *model.Cause, kind Kind) string {
	switch {
	case cause == nil && kind == Zone:
		return "run ready replicas in two zones, if more than one may run at a time"
	case cause == nil:
		return "run ready replicas on two nodes, if more than one may run at a time"
	case kind == Before && cause.Obstacle != model.NodeDown && cause.Obstacle != model.NoController && advice[cause.Obstacle] != "":
		return advice[model.Other]
	case advice[cause.Obstacle] != "":
		return advice[cause.Obstacle]
	case kind == Before:
		return "add nodes; evenkeel capacity says how many"
	case kind == Zone:
		return "add nodes; evenkeel capacity --survive zone says how many"
	}
	return "add nodes; evenkeel capacity --survive node says how many"
}
