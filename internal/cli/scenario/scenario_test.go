package scenario

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func load(documents ...string) ([]Step, error) {
	return Load([]string{Stdin}, strings.NewReader(strings.Join(documents, "\n---\n")))
}

func loadStep(t *testing.T, documents ...string) Step {
	t.Helper()
	steps, err := load(documents...)
	require.NoError(t, err)
	require.Len(t, steps, 1)
	return steps[0]
}

func node(name, annotations, rest string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Node, metadata: {name: %s, annotations: {%s}}, %s}", name, annotations, rest)
}

func workload(kind, annotations, spec string) string {
	return workloadWith(kind, annotations, spec, "")
}

func workloadWith(kind, annotations, spec, podSpec string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {name: web, annotations: {%s}}, spec: {selector: {matchLabels: {app: a}},`+
		` template: {metadata: {labels: {app: a}}, spec: {containers: [{name: a, image: a}], %s}}, %s}}`, kind, annotations, podSpec, spec)
}

func scale(replicas int) string {
	return fmt.Sprintf("{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: %d}}", replicas)
}

// summary gives each change as "action name".
func summary(changes []Change) string {
	var parts []string
	for _, change := range changes {
		parts = append(parts, fmt.Sprint(change.Action, " ", change.GetName()))
	}
	return strings.Join(parts, ", ")
}

func TestAFolderStandsForItsManifestsInNameOrder(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"20.YML", "10.yaml", "30.json", ".hidden.yaml", "README.md", "10.yaml~"} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(node("a", "", "")), 0o600))
	}
	require.NoError(t, os.Mkdir(filepath.Join(dir, "sub.yaml"), 0o700))

	steps, err := Load([]string{Stdin, dir, filepath.Join(dir, "README.md")}, strings.NewReader(node("b", "", "")))
	require.NoError(t, err)
	var names []string
	for _, step := range steps {
		names = append(names, step.Name)
	}
	require.Equal(t, []string{"-", "10.yaml", "20.YML", "30.json", "README.md"}, names)
	require.Contains(t, steps[1].Notes, "subfolders are read only if given as steps: "+filepath.Join(dir, "sub.yaml"))
}

func TestBadArguments(t *testing.T) {
	dir := t.TempDir()
	for want, args := range map[string][]string{
		dir + ": the folder has no":        {dir},
		filepath.Join(dir, "gone") + ": ":  {filepath.Join(dir, "gone")},
		"only one of the steps":            {Stdin, Stdin},
		"standard input: holds no objects": {Stdin},
	} {
		_, err := Load(args, strings.NewReader("# nothing\n"))
		require.ErrorContains(t, err, want)
	}
}

func TestReplicasHaveTheirOwnNamesAndHostnames(t *testing.T) {
	for _, count := range []string{`"2"`, `2`} {
		step := loadStep(t, node("w", "evenkeel.dev/replicas: 3", ""), node("w", "evenkeel.dev/action: drain, evenkeel.dev/replicas: "+count, ""))
		require.Equal(t, "drain w-0, drain w-1", summary(step.Changes[3:]))

		step = loadStep(t, `{apiVersion: v1, kind: Node, metadata: {name: w, labels: {kubernetes.io/hostname: w, pool: a},
			annotations: {evenkeel.dev/replicas: `+count+`}}}`)
		require.Len(t, step.Changes, 2)
		for i, change := range step.Changes {
			require.Equal(t, fmt.Sprint("w-", i), change.GetName())
			require.Equal(t, change.GetName(), change.GetLabels()["kubernetes.io/hostname"])
			require.Equal(t, "a", change.GetLabels()["pool"])
			require.Empty(t, change.GetAnnotations())
		}
	}
}

func TestNodesGetWhatAKubeletWouldReport(t *testing.T) {
	type resources = map[string]any
	usual := func(given resources) resources {
		all := resources{"pods": "110", "ephemeral-storage": "100Gi"}
		maps.Copy(all, given)
		return all
	}
	ready := []any{resources{"type": "Ready", "status": "True"}}
	for name, test := range map[string]struct {
		status                string
		capacity, allocatable resources
	}{
		"only capacity":    {`capacity: {cpu: "4"}`, usual(resources{"cpu": "4"}), usual(resources{"cpu": "4"})},
		"only allocatable": {`allocatable: {cpu: "4", pods: "9"}`, usual(resources{"cpu": "4", "pods": "9"}), usual(resources{"cpu": "4", "pods": "9"})},
		"no disk":          {`capacity: {cpu: "4", ephemeral-storage: "0"}`, usual(resources{"cpu": "4", "ephemeral-storage": "0"}), usual(resources{"cpu": "4", "ephemeral-storage": "0"})},
		"both": {
			`capacity: {cpu: "4", pods: "9"}, allocatable: {cpu: "3"}`,
			usual(resources{"cpu": "4", "pods": "9"}), usual(resources{"cpu": "3", "pods": "9"}),
		},
	} {
		t.Run(name, func(t *testing.T) {
			step := loadStep(t, node("a", "", "status: {"+test.status+"}"), node("a", "", "spec: {unschedulable: true}"))
			require.Equal(t, resources{"capacity": test.capacity, "allocatable": test.allocatable, "conditions": ready}, step.Changes[0].Object.Object["status"])
			require.Equal(t, resources{"capacity": resources{}, "allocatable": resources{}}, step.Changes[1].Object.Object["status"],
				"a later change must not resize the node")
			require.Empty(t, step.Notes)
		})
	}
}

func TestNotes(t *testing.T) {
	custom := "{apiVersion: monitoring.coreos.com/v1, kind: ServiceMonitor, metadata: {name: a}}"
	step := loadStep(t, custom, custom, "{apiVersion: batch/v1, kind: CronJob}", node("bare", "", ""),
		"{apiVersion: v1, kind: Secret, data: 5}", "{apiVersion: policy/v1beta1, kind: PodSecurityPolicy}", "{apiVersion: longhorn.io/v1beta2, kind: Node}")
	require.Len(t, step.Changes, 1)
	require.Equal(t, []string{
		`Node "bare" has no cpu under status.capacity or status.allocatable`,
		"skipped kinds that are not simulated: 1 CronJob, 1 Node, 1 PodSecurityPolicy, 1 Secret, 2 ServiceMonitor",
	}, step.Notes)
}

func TestWhatChartsEmit(t *testing.T) {
	steps, err := Options{Namespace: "shop"}.Load([]string{Stdin}, strings.NewReader(`
{apiVersion: policy/v1beta1, kind: PodDisruptionBudget, metadata: {name: old}, spec: {minAvailable: 1, selector: {}}}
---
{apiVersion: v1, kind: Service, metadata: {name: dns, namespace: system}, spec: {clusterIP: 172.20.0.10, selector: {app: dns}}}
---
{apiVersion: batch/v1, kind: Job, metadata: {generateName: migrate-, annotations: null},
  spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a, securityContext: {privileged: true}}]}}}}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high, namespace: shop}, value: 1}`))
	require.NoError(t, err)
	changes := steps[0].Changes
	require.Equal(t, "policy/v1", changes[0].GetAPIVersion())
	require.Equal(t, map[string]any{"minAvailable": int64(1)}, changes[0].Object.Object["spec"], "the old empty selector chose no pod")
	require.Equal(t, map[string]any{"clusterIP": "None", "selector": map[string]any{"app": "dns"}}, changes[1].Object.Object["spec"])
	require.Equal(t, Key{Kind: "Service", Namespace: "system", Name: "dns"}, KeyOf(changes[1].Unstructured))
	require.Equal(t, Key{Kind: "Job", Namespace: "shop", Name: "migrate-1"}, KeyOf(changes[2].Unstructured))
	require.Equal(t, Key{Kind: "PriorityClass", Name: "high"}, KeyOf(changes[3].Unstructured))
}

func TestASelectorFollowsTheLabelsThroughTheSteps(t *testing.T) {
	labelled := func(name, labels, annotations string) string {
		return fmt.Sprintf("{apiVersion: v1, kind: Node, metadata: {name: %q, labels: {%s}, annotations: {%s}}}", name, labels, annotations)
	}
	step := loadStep(t,
		labelled("a", "zone: one", "evenkeel.dev/replicas: 4"), labelled("b", "zone: two", ""),
		labelled("a-0", "", ""), labelled("a-1", "zone: null", "evenkeel.dev/action: patch"), labelled("a-2", "", "evenkeel.dev/action: delete"),
		labelled("", "zone: one", "evenkeel.dev/selector: zone=two"),
		labelled("", "", "evenkeel.dev/selector: zone=one, evenkeel.dev/action: drain"))
	require.Equal(t, "patch b, drain a-3, drain b", summary(step.Changes[8:]))
}

func TestANewNodeIsLikeItsModel(t *testing.T) {
	step := loadStep(t, `{apiVersion: v1, kind: Node, metadata: {name: model, labels: {kubernetes.io/arch: arm64, zone: a}},
		spec: {taints: [{key: gpu, effect: NoSchedule}]}, status: {capacity: {cpu: "8", memory: 8Gi}, allocatable: {cpu: "7"}}}`,
		node("model", "evenkeel.dev/action: fail", ""),
		`{apiVersion: v1, kind: Node, metadata: {name: new, labels: {zone: b}, annotations: {evenkeel.dev/like: model}}, status: {allocatable: {memory: 16Gi}}}`)
	failed, err := AsNode(step.Changes[1].Unstructured)
	require.NoError(t, err)
	require.Len(t, failed.Spec.Taints, 2)

	copied, err := AsNode(step.Changes[2].Unstructured)
	require.NoError(t, err)
	require.Equal(t, map[string]string{"kubernetes.io/arch": "arm64", "kubernetes.io/os": "linux", "kubernetes.io/hostname": "new", "zone": "b"}, copied.Labels)
	require.Len(t, copied.Spec.Taints, 1, "the model's outage is not copied")
	require.Equal(t, "7 16Gi 8 16Gi", fmt.Sprint(
		copied.Status.Allocatable.Cpu(), copied.Status.Allocatable.Memory(), copied.Status.Capacity.Cpu(), copied.Status.Capacity.Memory()))
}

func TestAWorkloadWithoutItsSelectorIsAPatch(t *testing.T) {
	require.Equal(t, "apply web, patch web", summary(loadStep(t, workload("Deployment", "", ""), scale(5)).Changes))
}

func TestBadObjects(t *testing.T) {
	replicas := func(n string) string { return node("w", "evenkeel.dev/replicas: "+n, "") }
	for name, test := range map[string]struct {
		documents []string
		want      string
	}{
		"huge replicas":         {[]string{replicas(`"999999999"`)}, `Node "w": evenkeel.dev/replicas is 999999999, above the limit of 10000 nodes`},
		"overflowing replicas":  {[]string{replicas(`"99999999999999999999999"`)}, "above the limit of 10000 nodes"},
		"negative replicas":     {[]string{replicas(`"-1"`)}, `is "-1"; it must be a whole number`},
		"replicas in words":     {[]string{replicas("many")}, `is "many"; it must be a whole number`},
		"too many nodes in all": {[]string{replicas("10000"), node("x", "", "")}, `document 2 (line 3): Node "x": takes the cluster above the limit`},
		"too many pods":         {[]string{workload("Deployment", "", "replicas: 999999999")}, "above the limit of 300000"},
		"replicas of a workload": {
			[]string{workload("Deployment", "evenkeel.dev/replicas: '2'", "")}, "evenkeel.dev/replicas is for Nodes only",
		},
		"unknown action":    {[]string{node("w", "evenkeel.dev/action: reboot", "")}, `is "reboot"; it must be one of delete, patch, restart, drain`},
		"scaling nothing":   {[]string{scale(3)}, `no step before it makes one of that name in namespace "default"`},
		"scaling too far":   {[]string{workload("Deployment", "", ""), scale(999999999)}, "above the limit of 300000"},
		"draining nothing":  {[]string{node("w", "evenkeel.dev/action: drain", "")}, `no step before it makes a node "w"`},
		"selecting nothing": {[]string{node("w", "evenkeel.dev/selector: zone=z", "")}, `no node matches "zone=z"`},
		"bad selector":      {[]string{node("w", "evenkeel.dev/selector: 'zone: z'", "")}, "evenkeel.dev/selector: "},
		"missing model":     {[]string{node("w", "evenkeel.dev/like: gone", "")}, `there is no node "gone"`},
		"no taint to add":   {[]string{node("w", "", ""), node("w", "evenkeel.dev/action: taint", "")}, "spec.taints must list"},
		"restarting a node": {[]string{node("w", "evenkeel.dev/action: restart", "")}, "can be restarted"},
		"a node too large to repeat": {
			[]string{node("w", "evenkeel.dev/replicas: 10000, a: "+strings.Repeat("x", 100_000), "")}, "more than the limit of 512 MiB of nodes",
		},
		"draining a workload":   {[]string{workload("Deployment", "evenkeel.dev/action: drain", "")}, "only a Node can be drained"},
		"misspelt kind":         {[]string{workload("Deploymnet", "", "")}, `Deploymnet "web": there is no such kind in apiVersion "apps/v1"`},
		"misspelt group":        {[]string{"{apiVersion: app/v1, kind: Deployment}"}, `no such kind in apiVersion "app/v1"`},
		"misspelt field":        {[]string{workload("Deployment", "", "replica: 3")}, `unknown field "spec.replica"`},
		"wrong type":            {[]string{workload("Deployment", "", "replicas: three")}, "spec.replicas: found string, expected int32"},
		"bad quantity":          {[]string{node("w", "", "status: {capacity: {memory: 16GB}}")}, `status.capacity.memory: "16GB" is not a quantity`},
		"annotation as a label": {[]string{"{apiVersion: v1, kind: Node, metadata: {labels: {evenkeel.dev/replicas: '2'}}}"}, "not a label"},
		"endless quantity":      {[]string{node("w", "", "status: {capacity: {cpu: '1e-999999999'}}")}, "status.capacity.cpu"},
		"no name":               {[]string{"{apiVersion: v1, kind: Pod}"}, "Pod: metadata.name is not set"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := load(test.documents...)
			require.ErrorContains(t, err, "standard input: document ")
			require.ErrorContains(t, err, test.want)
		})
	}
}

func TestWhatTheAPIServerWouldRefuseIsFoundFirst(t *testing.T) {
	const noSkew = "topologySpreadConstraints: [{maxSkew: 0, topologyKey: zone, whenUnsatisfiable: DoNotSchedule}]"
	web := workload("Deployment", "", "")
	for want, texts := range map[string][]string{
		`Deployment "web": spec.template.metadata.labels: `:                            {strings.Replace(web, "app: a", "app: b", 1)},
		`Deployment "Web_1": metadata.name: `:                                          {strings.Replace(web, "web", "Web_1", 1)},
		`StatefulSet "web": spec.template.spec.topologySpreadConstraints[0].maxSkew: `: {workloadWith("StatefulSet", "", "", noSkew)},
		`Deployment "web": spec.template.spec.topologySpreadConstraints[0].maxSkew: `:  {web, workloadWith("Deployment", "", "", noSkew)},
		`Pod "p": spec.containers: Required`:                                           {"{apiVersion: v1, kind: Pod, metadata: {name: p}}"},
		`Service "s": metadata.namespace: `:                                            {"{apiVersion: v1, kind: Service, metadata: {name: s, namespace: A_B}}"},
		`Unsupported value: "Never"`:                                                   {node("w", "", ""), node("w", "evenkeel.dev/action: taint", "spec: {taints: [{key: k, effect: Never}]}")},
		"minAvailable and maxUnavailable cannot be both set": {
			"{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: b}, spec: {minAvailable: 1, maxUnavailable: 1}}",
		},
	} {
		_, err := load(texts...)
		require.ErrorContains(t, err, want)
	}
}

func TestAManifestMayLeanOnTheStoredObject(t *testing.T) {
	const head = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}}, "
	steps := loadFiles(t, exportedDeployment, head+"replicas: 2}}", head+"template: {spec: {containers: [{name: a, volumeMounts: [{name: v, mountPath: /v}]}]}}}}")
	require.Equal(t, "patch web", summary(steps[1].Changes))
	require.Equal(t, "apply web", summary(steps[2].Changes))
}

func TestAPodWithATokenGetsTheDefaultAccount(t *testing.T) {
	const token = "volumes: [{name: t, projected: {sources: [{serviceAccountToken: {path: t}}]}}], "
	for podSpec, want := range map[string]any{token: "default", token + "serviceAccountName: own": "own", "volumes: [{name: t}]": nil} {
		change := loadStep(t, workloadWith("Deployment", "", "", podSpec)).Changes[0]
		require.Equal(t, want, fieldsAt(change.Unstructured, PodSpecPath(change.Unstructured))["serviceAccountName"])
	}
	withToken := strings.NewReplacer("containers:", token+"containers:")
	exported := loadStep(t, exportedNode, withToken.Replace(exportedPod), withToken.Replace(exportedDeployment)).Snapshot
	require.Equal(t, "default", exported.Pods[0].Spec.ServiceAccountName)
	require.Equal(t, "default", exported.Deployments[0].Spec.Template.Spec.ServiceAccountName)
}

func TestAFullManifestDecidesWhichContainersAnExportedWorkloadHas(t *testing.T) {
	stored := loadStep(t, workloadWith("Deployment", "", "", "nodeSelector: {a: b}, initContainers: [{name: init, image: a}]")).Changes[0]
	next := loadStep(t, workload("Deployment", "", "")).Changes[0]
	presumed, err := PresumedManifest(stored.Unstructured, next.Unstructured)
	require.NoError(t, err)
	require.JSONEq(t, `{"spec": {"template": {"spec": {"nodeSelector": {"a": "b"}, "containers": [{"name": "a"}], "initContainers": [{"name": "init"}]}}}}`,
		string(presumed))
}

func TestLimitsApplyToOneMoment(t *testing.T) {
	large := workload("Deployment", "", "replicas: 200000")
	other := workload("StatefulSet", "", "replicas: 200000")
	_, err := load(large, large, workload("Deployment", "evenkeel.dev/action: delete", ""), other)
	require.NoError(t, err)
	_, err = load(large, other)
	require.ErrorContains(t, err, "takes the cluster to 400000 pods")
}

func TestDaemonSetsCountOnTheNodesThatTheySelect(t *testing.T) {
	scenario := func(nodeSelector string) []string {
		documents := []string{node("w", "evenkeel.dev/replicas: 1000", "")}
		for i := range 301 {
			set := workloadWith("DaemonSet", "", "", "nodeSelector: {"+nodeSelector+"}")
			documents = append(documents, strings.Replace(set, "web", fmt.Sprint("agent-", i), 1))
		}
		return documents
	}
	_, err := load(scenario("gpu: present")...)
	require.NoError(t, err)
	_, err = load(scenario("")...)
	require.EqualError(t, err, "standard input: 301 DaemonSets on 1000 nodes take the cluster above the limit of 300000 pods")
}
