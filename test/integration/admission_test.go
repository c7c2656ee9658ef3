package integration

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/utils/ptr"

	tc "evenkeel.dev/evenkeel/internal/testcluster"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

// taintsPolicies returns each constraint's nodeTaintsPolicy, with "" for unset.
func taintsPolicies(pod *v1.Pod) []string {
	var policies []string
	for _, constraint := range pod.Spec.TopologySpreadConstraints {
		policies = append(policies, string(ptr.Deref(constraint.NodeTaintsPolicy, "")))
	}
	return policies
}

func TestHonorPolicy(t *testing.T) {
	c := tc.New(t)
	c.InstallHonorPolicy()
	const annotation = wellknown.DefaultedTaintsPolicyAnnotation
	unset := func(key string) tc.PodOption { return tc.HardSpread(key, 1) }
	honor := tc.SoftSpread("honored", 1, tc.TaintsPolicy(v1.NodeInclusionPolicyHonor))
	ignore := tc.HardSpread("ignored", 1, tc.TaintsPolicy(v1.NodeInclusionPolicyIgnore))
	var fifty []tc.PodOption
	var fiftyHonors, fiftyIndexes []string
	for i := range 50 {
		fifty = append(fifty, unset(fmt.Sprint("key", i)))
		fiftyHonors, fiftyIndexes = append(fiftyHonors, "Honor"), append(fiftyIndexes, strconv.Itoa(i))
	}
	filler := strings.Repeat("x", validation.TotalAnnotationSizeLimitB-len("filler"))

	for _, test := range []struct {
		name            string
		options         []tc.PodOption
		wantPolicies    []string
		wantAnnotations map[string]string
	}{
		{name: "leaves a pod without constraints alone"},
		{
			name:         "leaves another scheduler's pod alone",
			options:      []tc.PodOption{unset("a"), tc.SchedulerName(v1.DefaultSchedulerName)},
			wantPolicies: []string{""},
		},
		{
			name:         "leaves explicit values alone",
			options:      []tc.PodOption{honor, ignore},
			wantPolicies: []string{"Honor", "Ignore"},
		},
		{
			name:            "lists only the constraints that it wrote to",
			options:         []tc.PodOption{unset("a"), honor, ignore, tc.SoftSpread("b", 1)},
			wantPolicies:    []string{"Honor", "Honor", "Ignore", "Honor"},
			wantAnnotations: map[string]string{annotation: "0,3"},
		},
		{
			name:            "keeps other annotations, and works in kube-system",
			options:         []tc.PodOption{unset("a"), tc.Annotation("team", "web"), tc.InNamespace("kube-system")},
			wantPolicies:    []string{"Honor"},
			wantAnnotations: map[string]string{annotation: "0", "team": "web"},
		},
		{
			name:            "adds to the list of a pod that it has seen before",
			options:         []tc.PodOption{honor, unset("a"), tc.Annotation(annotation, "0")},
			wantPolicies:    []string{"Honor", "Honor"},
			wantAnnotations: map[string]string{annotation: "0,1"},
		},
		{
			name:            "handles fifty constraints",
			options:         fifty,
			wantPolicies:    fiftyHonors,
			wantAnnotations: map[string]string{annotation: strings.Join(fiftyIndexes, ",")},
		},
		{
			name:            "does not block a pod that has no room for one more annotation",
			options:         []tc.PodOption{unset("a"), tc.Annotation("filler", filler)},
			wantPolicies:    []string{""},
			wantAnnotations: map[string]string{"filler": filler},
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			pod, err := c.For(t).DryRun(tc.Pod("web", test.options...))
			require.NoError(t, err)
			require.Equal(t, test.wantPolicies, taintsPolicies(pod))
			require.Equal(t, test.wantAnnotations, pod.Annotations)
		})
	}

	t.Run("S7 an unreachable zone still counts toward minDomains", func(t *testing.T) {
		c := c.For(t)
		pool := tc.NodeLabel("case", "s7")
		c.CreateNodes(tc.Node("s7-a", pool, tc.Zone("a")), tc.Node("s7-b", pool, tc.Zone("b")),
			tc.Node("s7-c", pool, tc.Zone("c"), tc.Taint(v1.TaintNodeUnreachable, v1.TaintEffectNoSchedule)))
		c.StartEvenkeel("")
		pods := c.CreatePods(tc.Pods("s7", 6, tc.NodeSelector("case", "s7"), tc.HardSpread(v1.LabelTopologyZone, 1, tc.MinDomains(3)))...)
		require.Equal(t, []string{"Honor"}, taintsPolicies(pods[0]))
		c.WaitBound(tc.App("s7"), 6)
		require.Equal(t, tc.Counts{"a": 3, "b": 3}, c.CountByLabel(tc.App("s7"), v1.LabelTopologyZone))
	})

	t.Run("S8 pods on a tainted node still count in their zone", func(t *testing.T) {
		c := c.For(t)
		pool := tc.NodeLabel("case", "s8")
		c.CreateNodes(tc.Node("s8-tainted", pool, tc.Zone("a"), tc.Taint("dedicated", v1.TaintEffectNoSchedule)),
			tc.Node("s8-a", pool, tc.Zone("a")), tc.Node("s8-b", pool, tc.Zone("b")))
		c.CreatePods(tc.Pods("in-a", 2, tc.InApp("s8"), tc.OnNode("s8-tainted"))...)
		c.CreatePods(tc.Pods("in-b", 2, tc.InApp("s8"), tc.OnNode("s8-b"))...)
		c.StartEvenkeel("")
		pods := c.CreatePods(tc.Pods("s8", 2, tc.NodeSelector("case", "s8"), tc.HardSpread(v1.LabelTopologyZone, 1))...)
		require.Equal(t, []string{"Honor"}, taintsPolicies(pods[0]))
		c.WaitBound(tc.App("s8"), 6)
		require.Equal(t, tc.Counts{"a": 3, "b": 3}, c.CountByLabel(tc.App("s8"), v1.LabelTopologyZone))
	})
}

// routingPolicy sends the pods labelled route=NAME to Evenkeel, and gives them one more constraint.
// It also records whether Honor had been written when its turn came.
const routingPolicy = `
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata: {name: NAME}
spec:
  reinvocationPolicy: Never
  matchConstraints:
    objectSelector: {matchLabels: {route: NAME}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
  mutations:
  - patchType: ApplyConfiguration
    applyConfiguration:
      expression: >-
        Object{
          metadata: Object.metadata{labels: {'saw-honor': string(has(object.spec.topologySpreadConstraints[0].nodeTaintsPolicy))}},
          spec: Object.spec{schedulerName: 'evenkeel', topologySpreadConstraints: [
            Object.spec.topologySpreadConstraints{topologyKey: 'added', maxSkew: 1, whenUnsatisfiable: 'ScheduleAnyway'}]}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata: {name: NAME}
spec: {policyName: NAME}
`

func TestHonorPolicyCoversPodsThatAnotherPolicyRoutes(t *testing.T) {
	c := tc.New(t)
	c.InstallHonorPolicy()
	// The order of policies is random, and is drawn again whenever one is added. Add until both
	// orders have been seen.
	seen := map[string]bool{}
	for i := 0; len(seen) < 2; i++ {
		require.Less(t, i, 60, "only one order was seen: %v", seen)
		name := fmt.Sprint("router-", i)
		routed := tc.Pod("web", tc.Label("route", name), tc.SchedulerName(""), tc.HardSpread(v1.LabelHostname, 1))
		c.InstallPolicy(strings.ReplaceAll(routingPolicy, "NAME", name), routed, func(pod *v1.Pod) bool {
			return pod.Spec.SchedulerName == wellknown.SchedulerName
		})
		var pod *v1.Pod
		for _, scheduler := range []string{"", wellknown.SchedulerName} {
			routed.Spec.SchedulerName = scheduler
			var err error
			pod, err = c.DryRun(routed)
			require.NoError(t, err)
			require.Equal(t, []string{"Honor", "Honor"}, taintsPolicies(pod), "from scheduler %q", scheduler)
			require.Equal(t, "0,1", pod.Annotations[wellknown.DefaultedTaintsPolicyAnnotation], "from scheduler %q", scheduler)
		}
		seen[pod.Labels["saw-honor"]] = true
	}
}

func TestHonorPolicyServesEachListedScheduler(t *testing.T) {
	policy := chartStart(t, chartHelm(t, "", "template", "evenkeel", chartDir,
		"--show-only=templates/honor-taints.yaml", "--set=schedulerNames={evenkeel,default-scheduler}")).succeeds(t)
	c := tc.New(t)
	unnamed := tc.Pod("web", tc.SchedulerName(""), tc.HardSpread(v1.LabelHostname, 1))
	c.InstallPolicy(policy, unnamed, func(pod *v1.Pod) bool { return taintsPolicies(pod)[0] == "Honor" })

	for scheduler, want := range map[string]string{wellknown.SchedulerName: "Honor", "other": ""} {
		pod, err := c.DryRun(tc.Pod("web", tc.SchedulerName(scheduler), tc.HardSpread(v1.LabelHostname, 1)))
		require.NoError(t, err)
		require.Equal(t, []string{want}, taintsPolicies(pod), scheduler)
	}
}
