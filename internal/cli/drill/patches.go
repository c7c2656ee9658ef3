package drill

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	deploymentutil "k8s.io/kubernetes/pkg/controller/deployment/util"

	"evenkeel.dev/evenkeel/internal/cli/adopt"
	"evenkeel.dev/evenkeel/internal/cli/disruption"
	"evenkeel.dev/evenkeel/internal/cli/model"
	"evenkeel.dev/evenkeel/internal/cli/output"
	"evenkeel.dev/evenkeel/internal/cli/snapshot"
)

// patch is a fix that changes one object. The JSON that is tried is the JSON that its command sends.
type patch struct {
	text   string
	object snapshot.Object
	json   string
}

func (p patch) fix(then Verdict) Fix {
	// An operator would take the change back.
	if owner := metav1.GetControllerOfNoCopy(p.object); owner != nil {
		return Fix{Text: fmt.Sprintf("%s (set it in %s %s, which owns the object)", p.text, owner.Kind, owner.Name), Then: then}
	}
	key := adopt.KeyOf(p.object)
	command := output.Kubectl("patch", strings.ToLower(key.Kind)+"/"+key.Name, "-n", key.Namespace, "-p", p.json)
	return Fix{Text: p.text, Command: output.Printable(command), Then: then}
}

// statelessDeployment returns the workload's Deployment if a rollout keeps a replica ready, and if nothing says that
// two of its pods must not run at once. Otherwise it returns nil.
func statelessDeployment(w *model.Workload) *appsv1.Deployment {
	d, ok := w.Object.(*appsv1.Deployment)
	// The strategy of an inferred Deployment is a guess.
	if !ok || d.Annotations[adopt.InferredAnnotation] != "" || d.Spec.Paused || w.Pods[0].HasClaims() || w.Pods[0].Home != "" ||
		!deploymentutil.IsRollingUpdate(d) || deploymentutil.MaxUnavailable(*d) >= *d.Spec.Replicas {
		return nil
	}
	return d
}

// patchesFor returns the changes that might help, the smallest first. Those of lastResort give up a guarantee.
func patchesFor(t *trouble) (patches, lastResort []patch) {
	d := statelessDeployment(t.workload)
	if len(t.causes) == 0 {
		return apart(d, t.Failure), nil
	}
	switch cause := t.causes[0]; cause.Obstacle {
	case model.Budget:
		if d != nil && cause.Desired >= int(*d.Spec.Replicas) {
			patches = append(patches, scale(d, cause.Desired+1))
		}
		// An operator's kind may lack the scale subresource, without which maxUnavailable allows no eviction.
		if t.workload.Object == nil && !disruption.NeedsScale(cause.Budget) {
			return nil, nil
		}
		return patches, []patch{{"let the budget allow one eviction", cause.Budget, `{"spec":{"minAvailable":null,"maxUnavailable":1}}`}}
	case model.UnreadyUnderBudget:
		return []patch{{"let pods that are not ready be evicted", cause.Budget, `{"spec":{"unhealthyPodEvictionPolicy":"AlwaysAllow"}}`}}, nil
	case model.Selector:
		return unpin(d), nil
	case model.Spread:
		return changeHardConstraints(d, "leave lost nodes out of its spread", `"nodeTaintsPolicy":"Honor"`),
			changeHardConstraints(d, "make its spread a preference", `"whenUnsatisfiable":"ScheduleAnyway","minDomains":null`)
	}
	return nil, nil
}

func scale(d *appsv1.Deployment, replicas int) patch {
	return patch{fmt.Sprintf("run %d replicas (under an autoscaler, as its minimum)", replicas), d, fmt.Sprintf(`{"spec":{"replicas":%d}}`, replicas)}
}

func podSpecPatch(fields string) string { return `{"spec":{"template":{"spec":{` + fields + `}}}}` }

// apart returns the ways to get ready replicas into two zones, or onto two nodes.
func apart(d *appsv1.Deployment, kind Kind) []patch {
	if d == nil {
		return nil
	}
	constraint, over := v1.TopologySpreadConstraint{MaxSkew: 1, TopologyKey: v1.LabelHostname, WhenUnsatisfiable: v1.ScheduleAnyway, LabelSelector: d.Spec.Selector}, "nodes"
	if kind == Zone {
		constraint.TopologyKey, over = v1.LabelTopologyZone, "zones"
	}
	var patches []patch
	if !slices.ContainsFunc(d.Spec.Template.Spec.TopologySpreadConstraints, func(c v1.TopologySpreadConstraint) bool { return c.TopologyKey == constraint.TopologyKey }) {
		spread := patch{"spread its replicas over " + over, d, podSpecPatch(`"topologySpreadConstraints":[` + output.JSON(constraint) + `]`)}
		if *d.Spec.Replicas == 1 {
			spread.text, spread.json = "run 2 replicas, spread over "+over, strings.Replace(spread.json, `"template"`, `"replicas":2,"template"`, 1)
		}
		patches = append(patches, spread)
	}
	if *d.Spec.Replicas == 1 {
		return append([]patch{scale(d, 2)}, patches...)
	}
	return append(patches, scale(d, int(*d.Spec.Replicas)+1))
}

// unpin returns a patch for each key of the node selector that names a zone or a node. Others, such as an
// architecture, say what the pod needs.
func unpin(d *appsv1.Deployment) (patches []patch) {
	if d == nil {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(d.Spec.Template.Spec.NodeSelector)) {
		if key == v1.LabelTopologyZone || key == v1.LabelFailureDomainBetaZone || key == v1.LabelHostname {
			patches = append(patches, patch{"if it can run elsewhere, take " + key + " out of its node selector", d, podSpecPatch(`"nodeSelector":{` + output.JSON(key) + `:null}`)})
		}
	}
	return patches
}

// changeHardConstraints sets fields in each DoNotSchedule constraint. A patch finds a constraint by its key, so there
// is none if two share one.
func changeHardConstraints(d *appsv1.Deployment, text, fields string) []patch {
	if d == nil {
		return nil
	}
	var entries []string
	seen := map[string]bool{}
	for _, c := range d.Spec.Template.Spec.TopologySpreadConstraints {
		if seen[c.TopologyKey] {
			return nil
		}
		if seen[c.TopologyKey] = true; c.WhenUnsatisfiable == v1.DoNotSchedule {
			entries = append(entries, `{"topologyKey":`+output.JSON(c.TopologyKey)+`,`+fields+`}`)
		}
	}
	return []patch{{text, d, podSpecPatch(`"topologySpreadConstraints":[` + strings.Join(entries, ",") + `]`)}}
}
