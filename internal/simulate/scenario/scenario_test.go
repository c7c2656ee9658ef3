package scenario

import (
	"fmt"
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
	return fmt.Sprintf("{apiVersion: apps/v1, kind: %s, metadata: {name: web, annotations: {%s}}, spec: {%s}}", kind, annotations, spec)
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
		step := loadStep(t, `{apiVersion: v1, kind: Node, metadata: {name: w, labels: {kubernetes.io/hostname: w, pool: a},
			annotations: {evenkeel.dev/replicas: `+count+`, evenkeel.dev/action: drain}}}`)
		require.Len(t, step.Changes, 2)
		require.Equal(t, Drain, step.Changes[1].Action)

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
	for name, test := range map[string]struct {
		status                string
		capacity, allocatable resources
	}{
		"only capacity":    {`capacity: {cpu: "4"}`, resources{"cpu": "4", "pods": "110"}, resources{"cpu": "4", "pods": "110"}},
		"only allocatable": {`allocatable: {cpu: "4", pods: "9"}`, resources{"cpu": "4", "pods": "9"}, resources{"cpu": "4", "pods": "9"}},
		"both": {
			`capacity: {cpu: "4", pods: "9"}, allocatable: {cpu: "3"}`,
			resources{"cpu": "4", "pods": "9"}, resources{"cpu": "3", "pods": "9"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			step := loadStep(t, node("a", "", "status: {"+test.status+"}"), node("a", "", "spec: {unschedulable: true}"))
			require.Equal(t, resources{"capacity": test.capacity, "allocatable": test.allocatable}, step.Changes[0].Object.Object["status"])
			require.Equal(t, resources{"capacity": resources{}, "allocatable": resources{}}, step.Changes[1].Object.Object["status"],
				"a later change must not resize the node")
			require.Empty(t, step.Notes)
		})
	}
}

func TestNotes(t *testing.T) {
	custom := "{apiVersion: monitoring.coreos.com/v1, kind: ServiceMonitor, metadata: {name: a}}"
	step := loadStep(t, custom, custom, "{apiVersion: batch/v1, kind: CronJob}", node("bare", "", ""))
	require.Len(t, step.Changes, 1)
	require.Equal(t, []string{
		`Node "bare" has no cpu under status.capacity or status.allocatable`,
		"skipped kinds that are not simulated: 1 CronJob, 2 ServiceMonitor",
	}, step.Notes)
}

func TestFieldsOfAnotherClusterAreDropped(t *testing.T) {
	step := loadStep(t, `{apiVersion: v1, kind: Pod, status: {phase: Running},
		metadata: {name: a, uid: x, resourceVersion: "5", ownerReferences: [{name: b}], managedFields: [{manager: c}]}}`)
	require.Equal(t, map[string]any{"apiVersion": "v1", "kind": "Pod", "metadata": map[string]any{"name": "a"}}, step.Changes[0].Object.Object)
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
		"unknown action":        {[]string{node("w", "evenkeel.dev/action: reboot", "")}, `is "reboot"; it must be "delete" or "drain"`},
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

func TestLimitsApplyToOneMoment(t *testing.T) {
	large := workload("Deployment", "", "replicas: 200000")
	other := workload("StatefulSet", "", "replicas: 200000")
	_, err := load(large, large, workload("Deployment", "evenkeel.dev/action: delete", ""), other)
	require.NoError(t, err)
	_, err = load(large, other)
	require.ErrorContains(t, err, "takes the cluster to 400000 pods")
}
