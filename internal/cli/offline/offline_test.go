package offline

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	"evenkeel.dev/evenkeel/pkg/plugins"
	"evenkeel.dev/evenkeel/pkg/plugins/density"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

// node has that many CPUs. labels and spec are entries of a YAML flow map.
func node(name string, cpus int, labels, spec string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Node, metadata: {name: %s, labels: {kubernetes.io/hostname: %[1]s, %s}}, spec: {%s},
  status: {capacity: {cpu: "%d", memory: 64Gi, pods: "110"}}}`, name, labels, spec, cpus)
}

// pod belongs to the app that its name starts with.
func pod(name, cpu, spec string) string {
	app, _, _ := strings.Cut(name, "-")
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {app: %s}},
  spec: {schedulerName: evenkeel, containers: [{name: c, image: app, resources: {requests: {cpu: "%s"}}}], %s}}`, name, app, cpu, spec)
}

func placeholder(name, cpu, node string) string {
	return strings.Replace(pod(name, cpu, "priority: -1, nodeName: "+node), "image: app", "image: pause", 1)
}

func hardSpread(key string) string {
	return "topologySpreadConstraints: [{topologyKey: " + key + ", maxSkew: 1, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: web}}}]"
}

func taints(keys ...string) string {
	return "taints: [{effect: NoSchedule, key: " + strings.Join(keys, "}, {effect: NoSchedule, key: ") + "}]"
}

func densityArgs(args string) string {
	return "profiles: [{schedulerName: evenkeel, pluginConfig: [{name: PodDensity, args: " + args + "}]}]"
}

// start returns a scheduler over the objects, and the pod among them that is called web.
func start(t testing.TB, config string, objects ...string) (*Scheduler, *v1.Pod) {
	t.Helper()
	cluster, err := snapshot.Load([]string{"-"}, strings.NewReader("---\n"+strings.Join(objects, "\n---\n")))
	require.NoError(t, err)
	var file []byte
	if config != "" {
		file = []byte("apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n" + config)
	}
	cfg, err := plugins.LoadConfig(file)
	require.NoError(t, err)
	s, err := New(t.Context(), cluster, cfg)
	require.NoError(t, err)
	for _, pod := range cluster.Pods {
		if pod.Name == "web" {
			return s, pod
		}
	}
	return s, nil
}

func pluginsOf(statuses []*fwk.Status) (names []string) {
	for _, status := range statuses {
		names = append(names, status.Plugin())
	}
	return names
}

func podsByNode(s *Scheduler) map[string]int {
	counts := map[string]int{}
	for _, node := range s.Nodes() {
		counts[node.Node().Name] = len(node.GetPods())
	}
	return counts
}

func TestRefusalsNameEveryFilterAndGoOnAfterPreFilter(t *testing.T) {
	s, web := start(t, "",
		node("bad", 1, `evenkeel.dev/max-pods: "0"`, "unschedulable: true, "+taints("gpu")),
		node("good", 4, "disk: ssd", ""),
		pod("web", "2", "nodeSelector: {disk: ssd}, schedulingGates: [{name: quota}], volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]"))
	c := s.ProfileFor(web).Begin(t.Context(), web)

	assert.Equal(t, []string{"SchedulingGates"}, pluginsOf(c.Gates))
	assert.Contains(t, pluginsOf(c.PreFilter), "VolumeBinding")
	want := []string{"NodeUnschedulable", density.TaintTolerationName, "NodeAffinity", "NodeResourcesFit", density.Name}
	assert.Equal(t, want, pluginsOf(c.Refusals(s.Node("bad"))))
	assert.Equal(t, want, pluginsOf(c.Refusals(s.Node("bad"))), "asked again")
	assert.Empty(t, c.Refusals(s.Node("good")))
	assert.False(t, c.Fits())
}

func TestOnlyTheSnapshotsLivePodsTakeRoom(t *testing.T) {
	finished := strings.TrimSuffix(pod("done", "1", "nodeName: n1"), "}") + ", status: {phase: Succeeded}}"
	s, web := start(t, "", node("n1", 1, "", ""), finished, pod("lost", "1", "nodeName: gone"), pod("web", "1", ""))
	assert.Equal(t, map[string]int{"n1": 0}, podsByNode(s))
	assert.True(t, s.ProfileFor(web).Begin(t.Context(), web).Fits())
}

func TestPodsAreSharedWithTheSnapshot(t *testing.T) {
	s, web := start(t, "", node("n1", 1, "", ""), pod("web", "1", "nodeName: n1"))
	assert.Same(t, web, s.Node("n1").GetPods()[0].GetPod())
}

func TestHoldsAreDatedFromTheObjects(t *testing.T) {
	const agent = `{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent, creationTimestamp: %q}, spec: {template: {spec: {containers: [{name: c}]}}}}`
	for created, fits := range map[string]bool{"2020-01-01T00:00:00Z": true, "2999-01-01T00:00:00Z": false} {
		s, web := start(t, "", node("n1", 1, `evenkeel.dev/max-pods: "1"`, ""), fmt.Sprintf(agent, created), pod("web", "1", ""))
		assert.Equal(t, fits, s.ProfileFor(web).Begin(t.Context(), web).Fits(), created)
	}
}

func TestExtendersAreNotCalledButKeepTheirResources(t *testing.T) {
	// With no URL, a call would fail the preemption.
	const config = `extenders: [{filterVerb: filter, preemptVerb: preempt, managedResources: [{name: example.com/foo, ignoredByScheduler: true}]}]`
	foo := strings.Replace(pod("web", "1", "priority: 5"), "requests: {", `requests: {example.com/foo: "1", `, 1)
	s, web := start(t, config, node("n1", 1, "", ""), pod("low", "1", "nodeName: n1"), foo)
	d, err := s.ProfileFor(web).Begin(t.Context(), web).Preempt()
	require.NoError(t, err)
	require.Len(t, d.Victims, 1)
	assert.Equal(t, "low", d.Victims[0].Name)
}

func TestTheClientRefusesWrites(t *testing.T) {
	client := newClient()
	assert.True(t, apierrors.IsForbidden(client.CoreV1().Pods("default").Delete(t.Context(), "web", metav1.DeleteOptions{})))
	_, err := client.CoreV1().Events("default").Create(t.Context(), &v1.Event{}, metav1.CreateOptions{})
	assert.True(t, apierrors.IsForbidden(err))
}

func TestSupposeTakesItsChangeBack(t *testing.T) {
	s, web := start(t, "", node("n1", 1, "", taints("gpu")), pod("other", "1", "nodeName: n1"), pod("web", "1", ""))
	fits := func() bool { return s.ProfileFor(web).Begin(t.Context(), web).Fits() }
	untainted := s.Node("n1").Node().DeepCopy()
	untainted.Spec.Taints = nil
	added := untainted.DeepCopy()
	added.Name = "n2"
	other := []*v1.Pod{s.Node("n1").GetPods()[0].GetPod()}

	for _, test := range []struct {
		change Change
		fits   bool
	}{{Change{Node: untainted}, false}, {Change{Without: other}, false}, {Change{Node: untainted, Without: other}, true}, {Change{Node: added}, true}} {
		require.NoError(t, s.Suppose(test.change, func() error {
			assert.Equal(t, test.fits, fits())
			return nil
		}))
		assert.False(t, fits())
		assert.Equal(t, map[string]int{"n1": 1}, podsByNode(s))
	}
}

func TestTolerations(t *testing.T) {
	for _, test := range []struct {
		name        string
		nodes       []string
		keys, opens []string
	}{
		{"the smallest set", []string{node("n1", 1, "", taints("a", "b")), node("n2", 1, "", taints("c"))}, []string{"c"}, []string{"n2"}},
		{"of equal sets the one that opens more", []string{node("n1", 1, "", taints("a")), node("n2", 1, "", taints("b")), node("n3", 1, "", taints("b"))},
			[]string{"b"}, []string{"n2", "n3"}},
		{"not of a node that is full", []string{node("n1", 1, "", taints("a", "b")), node("n2", 0, "", taints("c"))}, []string{"a", "b"}, []string{"n1"}},
		{"lasting taints before an outage", []string{node("n1", 1, "", taints("a", "b")), node("n2", 1, "", "unschedulable: true")}, []string{"a", "b"}, []string{"n1"}},
		{"a cordon as a last resort", []string{node("n1", 1, "", "unschedulable: true")}, []string{v1.TaintNodeUnschedulable}, []string{"n1"}},
		{"not the autoscaler signal", []string{node("n1", 1, "", taints("a", wellknown.FullTaint))}, []string{"a"}, []string{"n1"}},
		{"none where taints are not all", []string{node("n1", 0, "", taints("a"))}, nil, nil},
	} {
		t.Run(test.name, func(t *testing.T) {
			s, web := start(t, "", append(test.nodes, pod("web", "1", ""))...)
			var keys, opens []string
			if set := s.ProfileFor(web).Tolerations(t.Context(), web); set != nil {
				for _, toleration := range set.Tolerations {
					keys = append(keys, toleration.Key)
				}
				opens = set.Nodes
			}
			assert.Equal(t, test.keys, keys)
			assert.Equal(t, test.opens, opens)
		})
	}
}

func TestRoom(t *testing.T) {
	const antiAffinity = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone, labelSelector: {matchLabels: {app: web}}}]}}"
	zones := []string{node("a1", 8, "zone: a", ""), node("a2", 8, "zone: a", ""), node("b1", 8, "zone: b", ""), node("c1", 2, "zone: c", "")}
	spares := []string{node("n1", 4, "", ""), placeholder("spare", "3", "n1")}
	var large []string
	for i := range 9 {
		large = append(large, node(fmt.Sprint("n", i), 16, fmt.Sprint("zone: z", min(i, 2)), ""))
	}
	for _, test := range []struct {
		name, config        string
		objects             []string
		cpu, spec           string
		copies, onSpareRoom int
		obstacle            string
	}{
		{name: "requests", objects: zones, cpu: "2", copies: 13, obstacle: "Insufficient cpu"},
		{name: "caps", config: densityArgs("{maxPods: 3}"), objects: zones, cpu: "1m", copies: 12, obstacle: "pod cap of 3"},
		{name: "hard spread stops at the smallest zone", objects: zones, cpu: "1", spec: hardSpread("zone"), copies: 8, obstacle: "topology spread"},
		{name: "also under upstream's plugin", objects: zones, cpu: "1", spec: hardSpread("zone"), copies: 8, obstacle: "topology spread",
			config: "profiles: [{schedulerName: evenkeel, plugins: {multiPoint: {disabled: [{name: TaintAwareSpread}]}}}]"},
		{name: "and over several cycles", objects: large, cpu: "1m", spec: hardSpread("zone"), copies: 331, obstacle: "topology spread"},
		{name: "soft spread stops nothing", objects: zones, cpu: "1", copies: 26, obstacle: "Insufficient cpu",
			spec: strings.Replace(hardSpread("zone"), "DoNotSchedule", "ScheduleAnyway", 1)},
		{name: "anti-affinity", objects: zones, cpu: "1", spec: antiAffinity, copies: 3, obstacle: "anti-affinity"},
		{name: "maxStarting only delays", config: densityArgs("{maxStarting: 1}"), objects: zones, cpu: "2", copies: 13, obstacle: "Insufficient cpu"},
		{name: "placeholders make way", objects: spares, cpu: "1", copies: 4, onSpareRoom: 3, obstacle: "Insufficient cpu"},
		{name: "but not for their equal", objects: spares, cpu: "1", spec: "priority: -1", copies: 1, obstacle: "Insufficient cpu"},
		{name: "nor for a pod that never preempts", objects: spares, cpu: "1", spec: "preemptionPolicy: Never", copies: 1, obstacle: "Insufficient cpu"},
		{name: "real pods do not", objects: []string{node("n1", 4, "", ""), pod("low", "3", "nodeName: n1")}, cpu: "1", spec: "priority: 9", copies: 1, obstacle: "Insufficient cpu"},
		{name: "a placeholder's room raises the other zones' limit", objects: append([]string{placeholder("spare", "2", "c1")}, zones...),
			cpu: "1", spec: hardSpread("zone"), copies: 8, onSpareRoom: 6, obstacle: "topology spread"},
	} {
		t.Run(test.name, func(t *testing.T) {
			s, web := start(t, test.config, append([]string{pod("web", test.cpu, test.spec)}, test.objects...)...)
			before := podsByNode(s)
			room, err := s.ProfileFor(web).Room(t.Context(), web, 1000)
			require.NoError(t, err)
			assert.Equal(t, test.copies, room.Copies)
			assert.Equal(t, test.onSpareRoom, room.OnPlaceholders)
			require.NotEmpty(t, room.Obstacles)
			assert.Contains(t, room.Obstacles[0].Reason, test.obstacle)
			assert.Equal(t, before, podsByNode(s))

			room, err = s.ProfileFor(web).Room(t.Context(), web, test.copies)
			require.NoError(t, err)
			assert.Equal(t, Room{Copies: test.copies, OnPlaceholders: test.onSpareRoom}, room, "up to a limit that is just met")
		})
	}
}
