package twins

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// trade is a deliberate difference from kube-scheduler, as listed in docs/differences.md. It explains
// a loss only if the loss vanishes once that difference alone is undone.
type trade struct {
	name string
	// applies reports whether the difference can cause that harm in that life. Keep it narrow: a
	// fault in a feature also vanishes when the feature is turned off.
	applies func(Life, Harm) bool
	// sparesPending limits the trade to lives in which stock always ends with more Pending pods.
	sparesPending bool
	restore       remedy
}

// largeMilliCPU is the least request at which a life's pods can fill its nodes.
const largeMilliCPU = 1000

var pendingPriorities = map[Harm]Priority{PendingHigh: High, PendingNormal: Normal, PendingPlaceholders: Placeholder}

var trades = []trade{
	{
		name: "a domain in an outage is not waited for",
		// A pod with a volume is left out: claimWait has it wait, and a bound volume leaves it no choice.
		applies: func(l Life, _ Harm) bool {
			return l.hasEvent(Drain, Outage, Upgrade) && l.constrains(func(w Workload, c Constraint) bool { return c.Hard && c.Taints == "" && w.Volume == "" })
		},
		restore: bySetting("TaintAwareSpread", "outageWait", `"1h"`),
	},
	{
		name: "a tainted domain is left out",
		applies: func(l Life, _ Harm) bool {
			return l.constrains(func(_ Workload, c Constraint) bool { return c.Hard && c.Taints == "" && l.hasTaintedDomain(c.Key) })
		},
		restore: byRewriting(countTaintedDomains),
	},
	{
		name: "a pod returns to its volume",
		applies: func(l Life, harm Harm) bool {
			return (harm == Skew || harm == NodesUsed) && l.constrains(l.liftedByVolume)
		},
		sparesPending: true,
		restore:       byRewriting(constrainPodsWithVolumes),
	},
	{
		name: "the node further from its cap is preferred",
		// The score moves a pod only between nodes that others rank almost alike, as it does a half-full
		// large node and an empty small one. That matters only where pods are large enough to fill nodes.
		applies: func(l Life, harm Harm) bool {
			return harm != Skew && l.Config.Packing == "" && l.hasWorkload(func(w Workload) bool { return w.MilliCPU >= largeMilliCPU }) &&
				slices.ContainsFunc(l.Nodes, func(n Node) bool { return n.CPUs != l.Nodes[0].CPUs })
		},
		restore: bySetting("PodDensity", "packing", "true"),
	},
	{
		name: "room is held for a restarting replica",
		// The hold stands only against pods of the replica's priority or lower, and only on a node that is full.
		applies: func(l Life, harm Harm) bool {
			priority, pending := pendingPriorities[harm]
			return pending && l.hasEvent(Drain, Outage, Upgrade, Rollout) && l.hasWorkload(func(set Workload) bool {
				return l.tiesToNode(set) && set.MilliCPU >= largeMilliCPU && priorityValues[set.Priority] >= priorityValues[priority] &&
					l.hasWorkload(func(w Workload) bool { return w.Name != set.Name && w.Priority == priority })
			})
		},
		restore: bySetting("PodDensity", "workloadAware", "false"),
	},
	{
		name: "a placeholder makes way for a soft maxSkew",
		applies: func(l Life, harm Harm) bool {
			return (harm == Evictions || harm == PendingPlaceholders) && l.hasWorkload(func(w Workload) bool { return w.Priority == Placeholder }) &&
				l.constrains(func(w Workload, c Constraint) bool { return !c.Hard && w.Priority != Placeholder })
		},
		restore: bySetting("LeastHarmPreemption", "displacePlaceholders", "false"),
	},
	{
		// Placeholders are tried first, since none makes way for a maxSkew that is not kept.
		name: "a soft maxSkew is kept",
		applies: func(l Life, harm Harm) bool {
			return harm != Skew && l.constrains(func(_ Workload, c Constraint) bool { return !c.Hard && l.domains(c.Key, isWorker) > 1 })
		},
		restore: byRewriting(scoreSoftConstraints),
	},
	{
		name: "a scale-down takes other pods",
		// Neither order looks at usage, so either can leave the busy pod on the busy node.
		applies: func(l Life, harm Harm) bool {
			return harm == Overloaded && l.hasWorkload(func(w Workload) bool {
				return w.Kind == Deployment && w.UsedMilliCPU > 0 && len(l.Config.constraintsFor(w)) > 0 &&
					anyEvent(l.Events, func(e Event) bool { return e.Kind == Scale && e.Workload == w.Name })
			})
		},
		restore: bySetting("TaintAwareSpread", "deletionCost", "false"),
	},
	{
		name: "an overloaded node is avoided",
		applies: func(l Life, _ Harm) bool {
			return l.Config.Packing == "" && l.hasWorkload(func(w Workload) bool { return w.UsedMilliCPU > 0 })
		},
		restore: bySetting("NodeHealth", "cpuPercent", "0"),
	},
	{
		name: "preemption keeps disruption budgets",
		applies: func(l Life, _ Harm) bool {
			return l.hasWorkload(func(w Workload) bool { return w.Budget && w.Priority != High }) &&
				l.hasWorkload(func(w Workload) bool { return w.Priority == High })
		},
		restore: bySetting("LeastHarmPreemption", "budgetOverridePriority", "0"),
	},
}

// tradesFor returns the trades that could explain a loss, and last, if there are several, all of them as one.
func tradesFor(r Result, harm Harm) []trade {
	sparedPending := slices.ContainsFunc(alwaysMore(r.Stock, r.Evenkeel), func(h Harm) bool { return h == PendingHigh || h == PendingNormal })
	var applying []trade
	var names []string
	var all remedy
	for _, t := range trades {
		if harm != NotQuiet && t.applies(r.Life, harm) && (sparedPending || !t.sparesPending) {
			applying, names = append(applying, t), append(names, t.name)
			all = all.and(t.restore)
		}
	}
	if len(applying) > 1 {
		applying = append(applying, trade{name: strings.Join(names, ", and "), restore: all})
	}
	return applying
}

// constrains reports whether any workload is under a constraint that matches.
func (l Life) constrains(matches func(Workload, Constraint) bool) bool {
	return l.hasWorkload(func(w Workload) bool {
		return slices.ContainsFunc(l.Config.constraintsFor(w), func(c Constraint) bool { return matches(w, c) })
	})
}

// liftedByVolume reports whether a pod of the workload can skip a hard constraint, because its volume leaves it one domain.
func (l Life) liftedByVolume(w Workload, c Constraint) bool {
	return c.Hard && c.Taints == "" && w.Volume != "" && (c.Key == v1.LabelTopologyZone || l.tiesToNode(w))
}

// tiesToNode reports whether a volume of the workload can leave its pod a single node. A zonal one does in a
// zone that has no two nodes which are there throughout.
func (l Life) tiesToNode(w Workload) bool {
	lasts := func(n Node) bool {
		return !anyEvent(l.Events, func(e Event) bool { return (e.Kind == Join || e.Kind == Retire) && slices.Contains(e.Nodes, n.Name) })
	}
	return w.Volume == Local || w.Volume == Zonal && slices.ContainsFunc(l.Nodes, func(home Node) bool {
		return isWorker(home) && l.domains(v1.LabelHostname, func(n Node) bool { return n.Zone == home.Zone && lasts(n) }) < 2
	})
}

// hasTaintedDomain reports whether the control plane is a domain of its own.
func (l Life) hasTaintedDomain(key string) bool {
	return l.domains(key, isWorker) < l.domains(key, func(Node) bool { return true })
}

func isWorker(n Node) bool { return !n.ControlPlane }

// domains counts the values of a topology key among the selected nodes.
func (l Life) domains(key string, selected func(Node) bool) int {
	values := sets.New[string]()
	for _, node := range l.Nodes {
		switch {
		case !selected(node):
		case key == v1.LabelHostname:
			values.Insert(node.Name)
		default:
			values.Insert(node.Zone)
		}
	}
	return values.Len()
}
