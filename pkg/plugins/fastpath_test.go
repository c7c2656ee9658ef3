package plugins

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-base/metrics/testutil"
	volumehelpers "k8s.io/component-helpers/storage/volume"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/metrics"
	st "k8s.io/kubernetes/pkg/scheduler/testing"

	sk "evenkeel.dev/evenkeel/internal/placement/skew/skewtest"
	"evenkeel.dev/evenkeel/internal/scheduler/pluginset"
	"evenkeel.dev/evenkeel/internal/scheduler/preference"
	"evenkeel.dev/evenkeel/internal/scheduler/upstream"
	"evenkeel.dev/evenkeel/pkg/plugins/preemption"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

func likeNodes(count int) (nodes []runtime.Object) {
	for i := range count {
		node := sk.Node(fmt.Sprint("node-", i), fmt.Sprint("zone-", i%3))
		node.Status.Allocatable[v1.ResourceCPU] = amounts("4", "0")[v1.ResourceCPU]
		nodes = append(nodes, node)
	}
	return nodes
}

func testPod(cpu string) *st.PodWrapper {
	return st.MakePod().Namespace("default").Name("web").UID("web").Label("app", "web").SchedulerName("test").Req(map[v1.ResourceName]string{v1.ResourceCPU: cpu})
}

// boundClaim is bound to the volume of its name.
func boundClaim(name string) *v1.PersistentVolumeClaim {
	return st.MakePersistentVolumeClaim().Namespace("default").Name(name).VolumeName(name).Annotation(volumehelpers.AnnBindCompleted, "yes").Obj()
}

func preferring(pod *st.PodWrapper, zone string) *st.PodWrapper {
	term := v1.NodeSelectorTerm{MatchExpressions: []v1.NodeSelectorRequirement{{Key: sk.ZoneKey, Operator: v1.NodeSelectorOpIn, Values: []string{zone}}}}
	pod.Spec.Affinity = &v1.Affinity{NodeAffinity: &v1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []v1.PreferredSchedulingTerm{{Weight: 1, Preference: term}}}}
	return pod
}

func TestWhichPathAPodTakes(t *testing.T) {
	registry := Registry()
	registry["Foreign"] = func(context.Context, runtime.Object, fwk.Handle) (fwk.Plugin, error) {
		return pluginset.Idle("Foreign"), nil
	}
	objects := append(likeNodes(3),
		st.MakePersistentVolume().Name("data").Obj(),
		boundClaim("data"),
		st.MakePersistentVolume().Name("zonal").NodeAffinityIn(sk.ZoneKey, []string{"zone-1"}).Obj(),
		boundClaim("zonal"),
		&storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "late"}, Provisioner: "example.com", VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer)},
		st.MakePersistentVolumeClaim().Namespace("default").Name("unbound").StorageClassName(new("late")).Obj(),
		&resourceapi.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: "gpu"}, Spec: resourceapi.DeviceClassSpec{ExtendedResourceName: new("example.com/gpu")}},
		st.MakePod().Namespace("default").Name("shy").UID("shy").Node("node-0").PodAntiAffinityExists("loud", v1.LabelHostname, st.PodAntiAffinityWithPreferredReq).Obj(),
	)
	const least = "{name: PrioritySort}, {name: NodeResourcesFit}, {name: DefaultBinder}"
	const extender = "\nextenders: [{urlPrefix: 'http://127.0.0.1:1', filterVerb: filter, ignorable: true, managedResources: [{name: example.com/seat, ignoredByScheduler: true}]}]"
	for _, tc := range []struct {
		name, profile, config string
		pod                   *st.PodWrapper
		want                  string
	}{
		{name: "a plain pod", pod: testPod("1"), want: "fast"},
		{name: "turned off", profile: "plugins: {multiPoint: {disabled: [{name: EvenkeelFastPath}]}}", pod: testPod("1")},
		{name: "its own list", profile: "plugins: {multiPoint: {disabled: [{name: '*'}], enabled: [" + least + "]}}", pod: testPod("1")},
		{name: "its own list, with batching", profile: "plugins: {multiPoint: {disabled: [{name: '*'}], enabled: [" + least + ", {name: EvenkeelBatching}]}}", pod: testPod("1"), want: "fast"},
		{name: "turned off, with batching", profile: "plugins: {multiPoint: {disabled: [{name: EvenkeelFastPath}], enabled: [{name: EvenkeelBatching}]}}", pod: testPod("1")},
		{name: "another build's plugin", profile: "plugins: {multiPoint: {enabled: [{name: Foreign}]}}", pod: testPod("1"), want: "Foreign"},
		{name: "stock spread", profile: "plugins: {multiPoint: {disabled: [{name: TaintAwareSpread}]}}", pod: testPod("1"), want: "PodTopologySpread"},
		{name: "tiers without their Filter", profile: "plugins: {filter: {disabled: [{name: TaintAwareSpread}]}}", pod: testPod("1"), want: "TaintAwareSpread"},
		{name: "an extender that has no interest", config: extender, pod: testPod("1"), want: "fast"},
		{name: "a volume that every node can reach", pod: testPod("1").PVC("data"), want: "fast"},
		{name: "that volume, and spread", pod: testPod("1").PVC("data").SpreadConstraint(1, sk.ZoneKey, sk.Soft, st.MakeLabelSelector().Exists("app").Obj(), nil, nil, nil, nil), want: "volumes"},
		{name: "that volume, and a preference", pod: preferring(testPod("1").PVC("data"), "zone-1"), want: "volumes"},
		{name: "a volume in one zone", pod: testPod("1").PVC("zonal"), want: "volumes"},
		{name: "a claim without a volume", pod: testPod("1").PVC("unbound"), want: "volumes"},
		{name: "a device class", pod: testPod("1").Req(map[v1.ResourceName]string{"example.com/gpu": "1"}), want: "DynamicResources"},
		{name: "its own anti-affinity", pod: testPod("1").PodAntiAffinityExists("app", v1.LabelHostname, st.PodAntiAffinityWithRequiredReq), want: "InterPodAffinity"},
		{name: "another pod's preference", pod: testPod("1").Label("loud", ""), want: "InterPodAffinity"},
		{name: "a nomination", pod: testPod("1").NominatedNodeName("node-1"), want: "nominated"},
		{name: "a named node", pod: testPod("1").NodeAffinityIn(metav1.ObjectNameField, []string{"node-1"}, st.NodeSelectorTypeMatchFields), want: "named_nodes"},
		{name: "a pod group", pod: testPod("1").PodGroupName("gang"), want: "pod_group"},
		{name: "no room", pod: testPod("5"), want: "no_fit"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			r, searches := newRig(t, load(t, "profiles: [{schedulerName: test, "+tc.profile+"}]"+tc.config), registry, objects...), countSearches(t)
			_, _, _ = r.search(tc.pod.Obj())
			if tc.want == "" {
				assert.Empty(t, searches())
			} else {
				assert.Equal(t, map[string]int{tc.want: 1}, searches())
			}
		})
	}
}

// interested is an extender that wants to filter every pod.
type interested struct{ fwk.Extender }

func (interested) IsFilter() bool            { return true }
func (interested) IsInterested(*v1.Pod) bool { return true }

type withExtender struct{ framework.Framework }

func (withExtender) Extenders() []fwk.Extender { return []fwk.Extender{interested{}} }

func TestAnInterestedExtenderKeepsAPodOffTheFastPath(t *testing.T) {
	r, searches := newRig(t, load(t, "profiles: [{schedulerName: test}]"), Registry(), likeNodes(3)...), countSearches(t)
	r.Profiles["test"] = withExtender{r.Profiles["test"]}
	_, _, err := r.search(testPod("1").Obj())
	require.NoError(t, err)
	assert.Equal(t, map[string]int{"extender": 1}, searches())
}

func TestAWinnerWithTooManyVolumesPausesTheFastPath(t *testing.T) {
	objects := likeNodes(2)
	for _, name := range []string{"mounted", "shared"} {
		source := v1.PersistentVolumeSource{CSI: &v1.CSIPersistentVolumeSource{Driver: "disks", VolumeHandle: name}}
		objects = append(objects, st.MakePersistentVolume().Name(name).PersistentVolumeSource(source).Obj(), boundClaim(name))
	}
	limit := storagev1.CSINodeDriver{Name: "disks", Allocatable: &storagev1.VolumeNodeResources{Count: new(int32(1))}}
	r := newRig(t, load(t, "profiles: [{schedulerName: test}]"), Registry(), append(objects,
		&storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: "node-0"}, Spec: storagev1.CSINodeSpec{Drivers: []storagev1.CSINodeDriver{limit}}},
		testPod("1m").Name("small").UID("small").PVC("mounted").Node("node-0").Obj(),
		testPod("2").Name("large").UID("large").Node("node-1").Obj())...)
	searches, pod := countSearches(t), testPod("1").PVC("shared").Obj()
	pod.OwnerReferences = ownedBy("Job", "training")
	for range 40 {
		_, result, err := r.search(pod)
		require.NoError(t, err)
		require.Equal(t, "node-1", result.SuggestedHost)
	}
	_, result, _ := r.search(testPod("1").Obj())
	assert.Equal(t, "node-0", result.SuggestedHost)
	assert.Equal(t, map[string]int{"refused": 2, "volumes": 38, "fast": 1}, searches())
}

func TestTiesAreBrokenAtRandom(t *testing.T) {
	r, chosen := newRig(t, load(t, "profiles: [{schedulerName: test}]"), Registry(), likeNodes(70)...), sets.New[string]()
	// The chance that a fair draw misses some node is below 1 in 10^10.
	for range 2100 {
		_, result, err := r.search(testPod("1").Obj())
		require.NoError(t, err)
		chosen.Insert(result.SuggestedHost)
	}
	assert.Len(t, chosen, 70)
}

func TestOnlyAShapeThatKeepsComingGetsATable(t *testing.T) {
	r := newRig(t, load(t, "profiles: [{schedulerName: test, percentageOfNodesToScore: 10}]"), Registry(), likeNodes(1000)...)
	paths := func(pods int, cpu func(int) string) map[string]int {
		searches := countSearches(t)
		for i := range pods {
			_, _, _ = r.search(testPod(cpu(i)).Obj())
		}
		return searches()
	}
	assert.Equal(t, map[string]int{"rare_shape": 20}, paths(20, func(i int) string { return fmt.Sprint(i+1, "m") }))
	assert.Equal(t, map[string]int{"rare_shape": 9, "fast": 11}, paths(20, func(int) string { return "1" }))
	assert.Equal(t, map[string]int{"rare_shape": 1, "no_fit": 19}, paths(20, func(int) string { return "5" }))
}

func TestAPodStillDisplacesAPlaceholder(t *testing.T) {
	spare := testPod("4").Name("spare").UID("spare").Label("app", "spare").Label(wellknown.PlaceholderLabel, "true").Priority(-1).Node("node-1").Obj()
	r := newRig(t, load(t, "profiles: [{schedulerName: test}]"), Registry(), append(likeNodes(2), spare, testPod("1").Name("first").UID("first").Node("node-0").Obj())...)
	searches, pod := countSearches(t), testPod("1").Obj()
	pod.Spec.TopologySpreadConstraints = []v1.TopologySpreadConstraint{sk.Over(sk.ZoneKey, 1, sk.Soft)}
	state, _, err := r.search(pod)
	require.Error(t, err)
	_, displacing := preference.Displacing(state)
	assert.True(t, displacing)
	assert.Equal(t, map[string]int{"refused": 1}, searches())
}

// The order of preference starts its walk at another node in each cycle, and so meets the throttled node only in some.
func TestOnlyAThrottledNodeInABetterDomainSparesAPlaceholder(t *testing.T) {
	other := func(name, cpu, node string) *st.PodWrapper {
		return testPod(cpu).Name(name).UID(name).Label("app", name).Node(node)
	}
	for _, disabled := range []string{"", "{name: EvenkeelFastPath}"} {
		// The first replica is in the zone of node-0 and node-3.
		for _, tc := range []struct {
			throttled, full string
			displaces       bool
		}{{"node-3", "node-2", true}, {"node-2", "node-3", false}} {
			profile := "{schedulerName: test, pluginConfig: [{name: PodDensity, args: {maxStarting: 1}}], plugins: {multiPoint: {disabled: [" + disabled + "]}}}"
			r := newRig(t, load(t, "profiles: ["+profile+"]"), Registry(), append(likeNodes(4),
				testPod("1").Name("first").UID("first").Node("node-0").Obj(),
				other("spare", "4", "node-1").Label(wellknown.PlaceholderLabel, "true").Priority(-1).Obj(),
				other("large", "4", tc.full).Obj(),
				other("starting", "1", tc.throttled).CreationTimestamp(metav1.Now()).Obj())...)
			pod := testPod("1").Obj()
			pod.Spec.TopologySpreadConstraints = []v1.TopologySpreadConstraint{sk.Over(sk.ZoneKey, 1, sk.Soft)}
			for cycle := range 4 {
				state, _, err := r.search(pod)
				noFit, failed := errors.AsType[*framework.FitError](err)
				require.Equal(t, tc.displaces, failed, "%s is throttled in cycle %d, disabled: %s", tc.throttled, cycle, disabled)
				if failed {
					preemptor := upstream.PluginsOf(r.Profiles["test"])[preemption.Name].(*preemption.Plugin)
					decision, err := preemptor.Decide(r.ctx, state, pod, noFit.Diagnosis.NodeToStatus)
					require.NoError(t, err)
					assert.Equal(t, "node-1", decision.Node)
				}
			}
		}
	}
}

func TestTheFastPathTimesFilterAndScore(t *testing.T) {
	r, searches := newRig(t, load(t, "profiles: [{schedulerName: test}]"), Registry(), likeNodes(3)...), countSearches(t)
	observed := func(point string) uint64 {
		count, err := testutil.GetHistogramMetricCount(metrics.FrameworkExtensionPointDuration.WithLabelValues(point, "Success", "test"))
		require.NoError(t, err)
		return count
	}
	filters, scores := observed(metrics.Filter), observed(metrics.Score)
	_, _, err := r.search(testPod("1").Obj())
	require.NoError(t, err)
	require.Equal(t, map[string]int{"fast": 1}, searches())
	assert.Equal(t, filters+1, observed(metrics.Filter))
	assert.Equal(t, scores+1, observed(metrics.Score))
}

func TestTheClusterMayEmptyAndFillAgain(t *testing.T) {
	nodes := likeNodes(70)
	r, pod := newRig(t, load(t, "profiles: [{schedulerName: test}]"), Registry(), nodes...), testPod("1").Obj()
	pod.Spec.TopologySpreadConstraints = []v1.TopologySpreadConstraint{sk.Over(sk.HostKey, 1, sk.Soft)}
	searches := countSearches(t)
	for i, node := range nodes {
		_, result, _ := r.search(pod)
		require.Equal(t, len(nodes)-i, result.FeasibleNodes)
		require.NoError(t, r.Cache.RemoveNode(logr.Discard(), node.(*v1.Node)))
	}
	require.NoError(t, r.Cache.UpdateSnapshot(logr.Discard(), r.snapshot))
	_, err := r.SchedulePod(r.ctx, r.Profiles["test"], framework.NewCycleState(), queued(pod))
	require.ErrorIs(t, err, scheduler.ErrNoNodesAvailable)
	for i, node := range nodes {
		r.Cache.AddNode(logr.Discard(), node.(*v1.Node))
		_, result, _ := r.search(pod)
		require.Equal(t, i+1, result.FeasibleNodes)
	}
	assert.Equal(t, map[string]int{"fast": 2 * len(nodes), "no_fit": 1}, searches())
}

func TestANominationCountsBeforeTheAPIServerShowsIt(t *testing.T) {
	for _, fields := range []string{"", "plugins: {postFilter: {disabled: [{name: '*'}], enabled: [{name: DefaultPreemption}]}, multiPoint: {disabled: [{name: LeastHarmPreemption}]}}"} {
		victim := testPod("1").Name("victim").UID("victim").Node("node-0").Obj()
		other := testPod("2").Name("other").UID("other").Node("node-1").Priority(100).Obj()
		preemptor := testPod("4").Name("urgent").UID("urgent").Priority(10).Obj()
		r := newRig(t, load(t, "profiles: [{schedulerName: test, "+fields+"}]"), Registry(), append(likeNodes(2), victim, other, preemptor)...)
		_, result, _ := r.search(testPod("1").Obj())
		require.Equal(t, "node-0", result.SuggestedHost)

		state, _, err := r.search(preemptor)
		noFit, _ := errors.AsType[*framework.FitError](err)
		require.NotNil(t, noFit)
		nomination, status := r.Profiles["test"].RunPostFilterPlugins(r.ctx, state, preemptor, noFit.Diagnosis.NodeToStatus)
		require.True(t, status.IsSuccess(), status)
		r.SchedulingQueue.AddNominatedPod(logr.Discard(), queued(preemptor).PodInfo, nomination.NominatingInfo)

		searches := countSearches(t)
		_, result, _ = r.search(testPod("1").Obj())
		assert.Equal(t, "node-1", result.SuggestedHost)
		assert.Equal(t, map[string]int{"fast": 1}, searches())
	}
}
