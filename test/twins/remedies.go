package twins

import (
	"slices"

	v1 "k8s.io/api/core/v1"
)

// remedy undoes one deliberate difference, and has to leave all others in force: a loss that vanishes
// under it is credited to that one. So it is often narrower than the setting in docs/differences.md.
// The zero value changes nothing.
type remedy struct {
	settings []Setting
	// rewrites change the life for Evenkeel's run.
	rewrites []func(*Life)
}

func bySetting(plugin, arg, value string) remedy {
	return remedy{settings: []Setting{{plugin, arg, value}}}
}

func byRewriting(rewrite func(*Life)) remedy { return remedy{rewrites: []func(*Life){rewrite}} }

func (r remedy) and(other remedy) remedy {
	return remedy{slices.Concat(r.settings, other.settings), slices.Concat(r.rewrites, other.rewrites)}
}

func (r remedy) applyTo(life Life) Life {
	life = life.clone()
	for _, rewrite := range r.rewrites {
		rewrite(&life)
	}
	return life
}

// countTaintedDomains gives the control plane a start-up taint in place of its own. Stock cannot tell the
// two apart, and Evenkeel counts a joining domain for longer than a life lasts. nodeTaintsPolicy: Ignore
// would also wait for outages, and keep pods from their volumes.
func countTaintedDomains(l *Life) {
	for i := range l.Nodes {
		l.Nodes[i].neverStarts = l.Nodes[i].ControlPlane
	}
}

// constrainPodsWithVolumes writes a policy into each hard constraint that a volume would lift. Either policy
// does that, so it takes the one that counts the same domains as before.
func constrainPodsWithVolumes(l *Life) {
	for i := range l.Workloads {
		w := &l.Workloads[i]
		// Listed defaults become the workload's own, so that they stay as they are for the others.
		constraints := slices.Clone(l.Config.constraintsFor(*w))
		for k, c := range constraints {
			if !l.liftedByVolume(*w, c) {
				continue
			}
			policy := v1.NodeInclusionPolicyIgnore
			if l.hasTaintedDomain(c.Key) {
				policy = v1.NodeInclusionPolicyHonor
			}
			constraints[k].Taints = string(policy)
			w.Spread = constraints
		}
	}
}

// scoreSoftConstraints annotates the pods that have a soft constraint. softSpread: Score would also turn off
// workloadAware, for every pod. The annotation turns off an unset replicaSpread, so that is set where it applied.
func scoreSoftConstraints(l *Life) {
	for i, w := range l.Workloads {
		if !slices.ContainsFunc(l.Config.constraintsFor(w), func(c Constraint) bool { return !c.Hard }) {
			continue
		}
		l.Workloads[i].scoresSoftSpread = true
		l.Config.replicasApart = l.Config.replicasApart || l.keepsApart(w)
	}
}

// keepsApart reports whether an unset replicaSpread applies to the workload.
func (l Life) keepsApart(w Workload) bool {
	return l.Config.Packing == "" && len(l.Config.Defaults) == 0 && (w.Kind == Deployment || w.Kind == StatefulSet) &&
		slices.Contains([]Affinity{"", RequireOwnHost, RequirePool}, w.Affinity) &&
		!slices.ContainsFunc(w.Spread, func(c Constraint) bool { return c.Key == v1.LabelHostname })
}
