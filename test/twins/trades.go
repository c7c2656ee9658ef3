package twins

// trade is a deliberate difference from kube-scheduler, as listed in docs/differences.md. It explains
// a loss only if the loss vanishes under the settings that restore stock's behaviour.
type trade struct {
	name string
	// applies reports whether the difference can cause that harm in that life. Keep it narrow: a
	// fault in a feature also vanishes when the feature is turned off.
	applies func(Life, Harm) bool
	restore []Setting
}

// fewerPending is the name of the one trade that needs no setting: see harms.
const fewerPending = "fewer Pending pods outrank it"

var trades = []trade{
	{
		name: "a domain in an outage is not waited for",
		applies: func(l Life, _ Harm) bool {
			return l.hasEvent(Drain, Outage, Upgrade) && l.hasConstraint(func(c Constraint) bool { return c.Hard && c.Taints == "" })
		},
		restore: []Setting{{"TaintAwareSpread", "outageWait", `"1h"`}},
	},
	{
		name: "a soft maxSkew is kept",
		applies: func(l Life, harm Harm) bool {
			return harm != Skew && harm != NotQuiet && l.hasConstraint(func(c Constraint) bool { return !c.Hard })
		},
		restore: []Setting{{"TaintAwareSpread", "softSpread", `"Score"`}},
	},
	{
		name: "preemption keeps disruption budgets",
		applies: func(l Life, harm Harm) bool {
			return harm != NotQuiet && l.hasWorkload(func(w Workload) bool { return w.Budget && w.Priority != High }) &&
				l.hasWorkload(func(w Workload) bool { return w.Priority == High })
		},
		restore: []Setting{{"LeastHarmPreemption", "budgetOverridePriority", "0"}},
	},
	{
		name: "a placeholder makes way for a soft maxSkew",
		applies: func(l Life, harm Harm) bool {
			return (harm == Evictions || harm == PendingPlaceholders) && l.hasWorkload(func(w Workload) bool { return w.Priority == Placeholder })
		},
		restore: []Setting{{"LeastHarmPreemption", "displacePlaceholders", "false"}},
	},
}
