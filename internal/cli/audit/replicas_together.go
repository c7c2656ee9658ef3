package audit

import (
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"

	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	"evenkeel.dev/evenkeel/internal/placement/harm"
	"evenkeel.dev/evenkeel/internal/placement/skew"
	"evenkeel.dev/evenkeel/internal/placement/topology"
)

// A failureDomain is a kind of place that can be lost as a whole.
type failureDomain struct{ key, noun string }

// failureDomains has the widest first.
var failureDomains = []failureDomain{{v1.LabelTopologyZone, "zone"}, {v1.LabelHostname, "node"}}

func (a *auditor) replicasTogether(ctx context.Context, r *recorder) {
	volumes := a.boundVolumes()
	for _, w := range a.workloads.sorted {
		// A waiting pod may yet go elsewhere, and a rollout places all the pods again.
		if len(w.pods) < 2 || w.kind == kindPod || !a.inScope(w.namespace) || a.skewed[w] || len(w.bound()) < len(w.pods) || a.rollingOut(w) {
			continue
		}
		pod := w.newest()
		if !w.keepsRunning(pod) || harm.IsPlaceholder(pod) || w.namesNode() {
			continue
		}
		for _, domain := range failureDomains {
			name := a.onlyDomain(w, domain.key)
			if name == "" || hasAffinityWithin(pod, domain.key) {
				continue
			}
			usable := a.usableDomains(pod, domain.key)
			if usable < 2 {
				continue
			}
			tied, err := a.tiedBySharedClaim(w, domain.key, volumes)
			if err != nil {
				r.skipObject(w.ref, err.Error())
				break
			}
			if !tied {
				r.find(Warning, w.ref, fmt.Sprintf("All its %d replicas are in the %s %q, of %d that it can use. Losing that %s takes it down.",
					len(w.pods), domain.noun, name, usable, domain.noun), a.separate(ctx, w, domain, name))
				break
			}
		}
	}
}

// onlyDomain returns the domain that holds all the workload's pods, or "".
func (a *auditor) onlyDomain(w *workload, key string) (name string) {
	for i, pod := range w.pods {
		node := a.nodeByName[pod.Spec.NodeName]
		if node == nil || i > 0 && node.Labels[key] != name || key == v1.LabelHostname && isVirtual(node) {
			return ""
		}
		name = node.Labels[key]
	}
	return name
}

// hasAffinityWithin reports whether the pod has to share a domain of that key, or a node, with other pods.
func hasAffinityWithin(pod *v1.Pod, key string) bool {
	affinity := pod.Spec.Affinity
	return affinity != nil && affinity.PodAffinity != nil &&
		slices.ContainsFunc(affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution, func(t v1.PodAffinityTerm) bool {
			return t.TopologyKey == key || t.TopologyKey == v1.LabelHostname
		})
}

// usableDomains counts the domains that the pod's node selector, node affinity and tolerations leave it.
func (a *auditor) usableDomains(pod *v1.Pod, key string) int {
	probe := *pod
	probe.Spec.TopologySpreadConstraints = []v1.TopologySpreadConstraint{{TopologyKey: key, MaxSkew: 1, WhenUnsatisfiable: v1.ScheduleAnyway}}
	// The constraint has no selector, so it cannot be invalid.
	skews, _ := a.meter().Measure(&probe, skew.Settings{})
	return skews[0].Usable.Domains
}

// boundVolumes returns the volumes by their claims.
func (a *auditor) boundVolumes() map[ref]*v1.PersistentVolume {
	byName := make(map[string]*v1.PersistentVolume, len(a.PersistentVolumes))
	for _, volume := range a.PersistentVolumes {
		byName[volume.Name] = volume
	}
	byClaim := make(map[ref]*v1.PersistentVolume, len(a.PersistentVolumeClaims))
	for _, claim := range a.PersistentVolumeClaims {
		byClaim[ref{namespace: claim.Namespace, name: claim.Name}] = byName[claim.Spec.VolumeName]
	}
	return byClaim
}

// tiedBySharedClaim reports whether the replicas mount one volume that only one domain can reach.
func (a *auditor) tiedBySharedClaim(w *workload, key string, volumes map[ref]*v1.PersistentVolume) (bool, error) {
	for _, source := range w.pods[0].Spec.Volumes {
		claim := source.PersistentVolumeClaim
		if claim == nil || !slices.ContainsFunc(w.pods[1].Spec.Volumes, func(other v1.Volume) bool {
			return other.PersistentVolumeClaim != nil && other.PersistentVolumeClaim.ClaimName == claim.ClaimName
		}) {
			continue
		}
		volume := volumes[ref{namespace: w.namespace, name: claim.ClaimName}]
		if volume == nil {
			for _, kind := range []snapshot.Kind{snapshot.PersistentVolumeClaims, snapshot.PersistentVolumes} {
				if missing := a.Missing[kind]; missing != nil {
					return false, errors.New("its replicas share a claim that may keep them together: " + whyMissing(kind, missing))
				}
			}
			continue
		}
		var reach topology.Reach
		reach.Add(volume)
		modes := volume.Spec.AccessModes
		if !slices.Contains(modes, v1.ReadWriteMany) && !slices.Contains(modes, v1.ReadOnlyMany) || reach.Confines(key, slices.Values(a.Nodes)) {
			return true, nil
		}
	}
	return false, nil
}

// separate returns the fix that spreads the replicas over the domains. Its constraint is soft, so it can leave
// no pod Pending.
func (a *auditor) separate(ctx context.Context, w *workload, domain failureDomain, name string) fix {
	change := "give its pods a topologySpreadConstraint over " + domain.key + " with maxSkew 1, and replace them"
	if !w.rollsOut() || w.template == nil || w.selector == nil {
		return advice.of(comment("Where the pods are defined, "+change+"."), w.listPods())
	}
	constraint := v1.TopologySpreadConstraint{
		TopologyKey: domain.key, MaxSkew: 1, WhenUnsatisfiable: v1.ScheduleAnyway, LabelSelector: w.selector, NodeTaintsPolicy: new(v1.NodeInclusionPolicyHonor),
	}
	if w.kind == kindDeployment {
		constraint.MatchLabelKeys = []string{appsv1.DefaultDeploymentUniqueLabelKey}
	}
	written := w.template.Spec.TopologySpreadConstraints
	operation := set(constraintsPath+"-", constraint)
	if len(written) == 0 {
		operation = set("/spec/template/spec/topologySpreadConstraints", []v1.TopologySpreadConstraint{constraint})
	} else if i := slices.IndexFunc(written, func(c v1.TopologySpreadConstraint) bool {
		return c.TopologyKey == domain.key && c.WhenUnsatisfiable == v1.ScheduleAnyway
	}); i >= 0 {
		// The API server allows only one constraint for a key and an action.
		return advice.of(comment("Its constraint over "+domain.key+" allows this. See that its maxSkew is 1, and that it selects just these pods. Then replace them."), w.listPods())
	}
	if err := a.checkRebalance(ctx, w, w.newest(), nil, func(node *v1.Node) bool {
		other, labelled := node.Labels[domain.key]
		return labelled && other != name
	}); err != nil {
		return w.withheld(change, err)
	}
	return addSpread.of(w.rolloutNote(), w.patch(operation))
}
