package plugins

import (
	"fmt"
	"slices"
	"strings"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	st "k8s.io/kubernetes/pkg/scheduler/testing"

	"evenkeel.dev/evenkeel/internal/placement/nodehealth"
	sk "evenkeel.dev/evenkeel/internal/placement/skew/skewtest"
	"evenkeel.dev/evenkeel/internal/placement/workload"
	"evenkeel.dev/evenkeel/internal/scheduler/upstream"
	"evenkeel.dev/evenkeel/pkg/plugins/health"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

// churn is a seeded cluster that keeps changing. It needs a synctest bubble, whose clock it moves.
type churn struct {
	*rig
	sk.Dice
	serial    int
	nodes     []*v1.Node
	pods      []*v1.Pod
	templates []*v1.Pod
	daemons   []*appsv1.DaemonSet
	sets      []*appsv1.StatefulSet
	// assumed are the pods whose binding is under way.
	assumed []*v1.Pod
}

var images = []string{"web:1", "db", "sidecar:2"}

func (c *churn) name(prefix string) string {
	c.serial++
	return fmt.Sprint(prefix, "-", c.serial)
}

func (c *churn) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: "default", Name: name, UID: types.UID(name), CreationTimestamp: metav1.Now()}
}

func (c *churn) resourceOf(object runtime.Object) (schema.GroupVersionResource, metav1.Object) {
	kinds, _, err := scheme.Scheme.ObjectKinds(object)
	require.NoError(c.t, err)
	plural, _ := meta.UnsafeGuessKindToResource(kinds[0])
	return plural, object.(metav1.Object)
}

// store creates or replaces an object, and waits until all handlers have seen that.
func (c *churn) store(object runtime.Object) {
	plural, m := c.resourceOf(object)
	if c.client.Tracker().Update(plural, object, m.GetNamespace()) != nil {
		require.NoError(c.t, c.client.Tracker().Add(object))
	}
	synctest.Wait()
}

func (c *churn) delete(object runtime.Object) {
	plural, m := c.resourceOf(object)
	require.NoError(c.t, c.client.Tracker().Delete(plural, m.GetNamespace(), m.GetName()))
	synctest.Wait()
}

func amounts(cpu, memory string) v1.ResourceList {
	return v1.ResourceList{v1.ResourceCPU: resource.MustParse(cpu), v1.ResourceMemory: resource.MustParse(memory)}
}

func (c *churn) newNode(name string) *v1.Node {
	node := c.Node(name)
	node.UID, node.CreationTimestamp = types.UID(c.name("uid")), metav1.Now()
	room := amounts(sk.Pick(c.Dice, "2", "4", "4", "8"), sk.Pick(c.Dice, "4Gi", "16Gi"))
	room[v1.ResourcePods] = resource.MustParse("20")
	if c.OneIn(6) {
		room["nvidia.com/gpu"] = resource.MustParse("1")
	}
	node.Status.Allocatable, node.Status.Capacity = room, room
	if c.OneIn(5) {
		node.Labels[wellknown.MaxPodsLabel] = sk.Pick(c.Dice, "1", "2", "3")
	}
	for _, image := range []string{"web:1", "db:latest", "sidecar:2"} {
		if c.OneIn(3) {
			node.Status.Images = append(node.Status.Images, v1.ContainerImage{Names: []string{image}, SizeBytes: 900 << 20})
		}
	}
	return node
}

// variations each change one thing, so that pods which differ in nothing else meet in one cluster.
func (c *churn) variations() []func(*v1.Pod) {
	prefers := func(weight int32, key, value string) v1.PreferredSchedulingTerm {
		return v1.PreferredSchedulingTerm{Weight: weight, Preference: v1.NodeSelectorTerm{
			MatchExpressions: []v1.NodeSelectorRequirement{{Key: key, Operator: v1.NodeSelectorOpIn, Values: []string{value}}},
		}}
	}
	init := v1.Container{Image: "sidecar:2", Resources: v1.ResourceRequirements{Requests: amounts("1500m", "1Gi")}}
	return []func(*v1.Pod){
		func(p *v1.Pod) { p.Spec.Tolerations = c.Pod().Spec.Tolerations },
		func(p *v1.Pod) { p.Spec.Tolerations = []v1.Toleration{{Operator: v1.TolerationOpExists}} },
		func(p *v1.Pod) { p.Spec.NodeSelector = map[string]string{"pool": sk.Pick(c.Dice, "main", "spot")} },
		func(p *v1.Pod) {
			p.Spec.Affinity = st.MakePod().NodeAffinityNotIn(sk.ZoneKey, []string{"A"}).Spec.Affinity
		},
		func(p *v1.Pod) {
			p.Spec.Affinity = &v1.Affinity{NodeAffinity: &v1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []v1.PreferredSchedulingTerm{
				prefers(1+c.Int32N(20), "pool", "spot"), prefers(10, sk.RackKey, "r1"), prefers(30, v1.LabelHostname, "node-1"),
			}}}
		},
		func(p *v1.Pod) {
			p.Spec.Containers[0].Resources.Requests = amounts(sk.Pick(c.Dice, "1", "3", "7"), "3Gi")
		},
		func(p *v1.Pod) { p.Spec.Containers[0].Resources.Requests = nil },
		func(p *v1.Pod) {
			p.Spec.Containers[0].Resources.Requests = v1.ResourceList{"nvidia.com/gpu": resource.MustParse("1")}
		},
		func(p *v1.Pod) { p.Spec.Containers[0].Ports = []v1.ContainerPort{{HostPort: 80}} },
		func(p *v1.Pod) { p.Spec.Containers = append(p.Spec.Containers, v1.Container{Image: "sidecar:2"}) },
		func(p *v1.Pod) { p.Spec.InitContainers = []v1.Container{init} },
		func(p *v1.Pod) {
			p.Spec.InitContainers = []v1.Container{init}
			p.Spec.InitContainers[0].RestartPolicy = new(v1.ContainerRestartPolicyAlways)
		},
		func(p *v1.Pod) { p.Spec.Overhead = amounts("1", "1Gi") },
		func(p *v1.Pod) { p.Spec.Resources = &v1.ResourceRequirements{Requests: amounts("3", "3Gi")} },
		func(p *v1.Pod) { p.Spec.Priority = new(sk.Pick[int32](c.Dice, 100, 2_000_000_000)) },
		func(p *v1.Pod) { p.OwnerReferences = ownedBy("DaemonSet", "unknown") },
		func(p *v1.Pod) {
			p.Spec.Volumes = []v1.Volume{{VolumeSource: v1.VolumeSource{Image: &v1.ImageVolumeSource{Reference: "db"}}}}
		},
		c.mountShared,
		func(p *v1.Pod) { p.Annotations = map[string]string{wellknown.SoftSpreadAnnotation: "Score"} },
		func(p *v1.Pod) {
			kind := sk.Pick(c.Dice, st.PodAntiAffinityWithRequiredReq, st.PodAntiAffinityWithPreferredReq)
			p.Spec.Affinity = st.MakePod().PodAntiAffinityIn("track", v1.LabelHostname, []string{"canary"}, kind).Spec.Affinity
		},
	}
}

// mountShared gives the pod a volume without node affinity. The label on half of them has VolumeZone refuse most nodes.
func (c *churn) mountShared(pod *v1.Pod) {
	name := c.name("shared")
	volume := st.MakePersistentVolume().Name(name).Obj()
	if c.OneIn(2) {
		volume.Labels = map[string]string{sk.ZoneKey: "A"}
	}
	c.store(volume)
	c.store(boundClaim(name))
	pod.Spec.Volumes = st.MakePod().PVC(name).Spec.Volumes
}

func ownedBy(kind, name string) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: kind, Name: name, UID: types.UID(name), Controller: new(true)}}
}

// newTemplate returns a workload's pod, and stores its owner if it has one.
func (c *churn) newTemplate() *v1.Pod {
	pod := &v1.Pod{ObjectMeta: c.meta(""), Spec: v1.PodSpec{Containers: []v1.Container{
		{Image: sk.Pick(c.Dice, images...), Resources: v1.ResourceRequirements{Requests: amounts("300m", "512Mi")}},
	}}}
	if pod.Labels = c.Labels(); pod.Labels != nil && !c.OneIn(4) {
		hash := c.name("v")
		pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = hash
		set := &appsv1.ReplicaSet{ObjectMeta: c.meta("web-" + hash), Spec: appsv1.ReplicaSetSpec{Replicas: new(int32(30)), Selector: &metav1.LabelSelector{MatchLabels: pod.Labels}}}
		pod.OwnerReferences = ownedBy("ReplicaSet", set.Name)
		c.store(set)
	}
	for _, when := range []v1.UnsatisfiableConstraintAction{sk.Soft, sk.Hard} {
		if c.OneIn(3) {
			pod.Spec.TopologySpreadConstraints = append(pod.Spec.TopologySpreadConstraints, c.Constraints(when, nil, nil, sk.Honor, sk.Ignore)...)
		}
	}
	for range sk.Pick(c.Dice, 0, 1, 1, 1, 2) {
		sk.Pick(c.Dice, c.variations()...)(pod)
	}
	// Only a pod that is not spread can take the fast path with a volume, and few are not.
	if len(pod.OwnerReferences)+len(pod.Spec.TopologySpreadConstraints) == 0 && c.OneIn(2) {
		c.mountShared(pod)
	}
	return pod
}

func (c *churn) newPod() *v1.Pod {
	pod := sk.Pick(c.Dice, c.templates...).DeepCopy()
	name := c.name("pod")
	pod.Name, pod.UID, pod.CreationTimestamp = name, types.UID(name), metav1.Now()
	return pod
}

func (c *churn) add(pod *v1.Pod) {
	c.pods = append(c.pods, pod)
	c.store(pod)
}

func (c *churn) anyNode() string { return sk.Pick(c.Dice, c.nodes...).Name }

// change makes one change to the cluster.
func (c *churn) change() {
	sk.Pick(c.Dice,
		c.addNode, c.removeNode, c.changeNode, c.changeNode, c.addForeignPod, c.removePod, c.removePod, c.changePod, c.changePod,
		c.nominate, c.changeDaemonSet, c.addDaemonPod, c.restartReplica, c.removeStatefulSet, c.bindElsewhere,
		c.markHealth, c.passTime, c.passTime, c.replaceWorkload,
	)()
}

func (c *churn) addNode() {
	// The name may be that of a node that has gone, and whose pods have not.
	name := fmt.Sprint("node-", c.IntN(2*len(c.nodes)+2))
	if !slices.ContainsFunc(c.nodes, func(n *v1.Node) bool { return n.Name == name }) {
		c.nodes = append(c.nodes, c.newNode(name))
		c.store(c.nodes[len(c.nodes)-1])
	}
}

func (c *churn) removeNode() {
	if i := c.IntN(len(c.nodes)); len(c.nodes) > 2 && c.OneIn(2) {
		c.delete(c.nodes[i])
		c.nodes = slices.Delete(c.nodes, i, i+1)
	}
}

func (c *churn) changeNode() {
	i := c.IntN(len(c.nodes))
	node, other := c.nodes[i].DeepCopy(), c.newNode(c.nodes[i].Name)
	sk.Pick(c.Dice,
		func() { node.Labels = other.Labels },
		func() { node.Spec = other.Spec },
		func() { node.Status.Images = other.Status.Images },
		func() { node.Status = other.Status },
	)()
	c.nodes[i] = node
	c.store(node)
}

func (c *churn) addForeignPod() {
	pod := c.newPod()
	pod.Spec.NodeName = c.anyNode()
	if c.OneIn(2) {
		pod.Spec.Priority, pod.Labels = new(int32(-10)), map[string]string{wellknown.PlaceholderLabel: "true"}
		pod.Spec.Containers[0].Resources.Requests = amounts("2", "1Gi")
	}
	c.add(pod)
}

func (c *churn) removePod() {
	if len(c.pods) > 0 {
		i := c.IntN(len(c.pods))
		c.delete(c.pods[i])
		c.pods = slices.Delete(c.pods, i, i+1)
	}
}

func (c *churn) changePod() {
	if len(c.pods) == 0 {
		return
	}
	i := c.IntN(len(c.pods))
	pod := c.pods[i].DeepCopy()
	sk.Pick(c.Dice,
		func() { pod.Labels = c.Labels() },
		func() { pod.DeletionTimestamp = new(metav1.Now()) },
		func() { pod.Status.Conditions = []v1.PodCondition{{Type: v1.PodReady, Status: v1.ConditionTrue}} },
	)()
	pod.ResourceVersion = c.name("")
	c.pods[i] = pod
	c.store(pod)
}

func (c *churn) nominate() {
	pod := c.newPod()
	pod.Spec.SchedulerName, pod.Spec.Priority, pod.Status.NominatedNodeName = "a", new(sk.Pick[int32](c.Dice, -1, 50)), c.anyNode()
	pod.Spec.Containers[0].Resources.Requests = amounts(sk.Pick(c.Dice, "1", "4"), "1Gi")
	c.add(pod)
}

func (c *churn) changeDaemonSet() {
	if len(c.daemons) > 0 && c.OneIn(2) {
		c.delete(c.daemons[0])
		c.daemons = c.daemons[1:]
		return
	}
	set := &appsv1.DaemonSet{ObjectMeta: c.meta(c.name("agent"))}
	set.Spec.Template.Spec.Containers = []v1.Container{{Resources: v1.ResourceRequirements{Requests: amounts("800m", "1Gi")}}}
	c.daemons = append(c.daemons, set)
	c.store(set)
}

func (c *churn) addDaemonPod() {
	if len(c.daemons) > 0 {
		set := sk.Pick(c.Dice, c.daemons...)
		pod := &v1.Pod{ObjectMeta: c.meta(c.name("agent")), Spec: set.Spec.Template.Spec}
		pod.OwnerReferences, pod.Spec.NodeName = ownedBy("DaemonSet", set.Name), c.anyNode()
		c.add(pod)
	}
}

// restartReplica has room held for a StatefulSet's pod with a local volume.
func (c *churn) restartReplica() {
	name, node := c.name("db"), sk.Pick(c.Dice, c.nodes...)
	volume := st.MakePersistentVolume().Name(name).NodeAffinityIn(v1.LabelHostname, []string{node.Name}).Obj()
	c.store(volume)
	c.store(&v1.PersistentVolumeClaim{ObjectMeta: c.meta(name), Spec: v1.PersistentVolumeClaimSpec{VolumeName: name}})
	c.sets = append(c.sets, &appsv1.StatefulSet{ObjectMeta: c.meta(name)})
	c.store(c.sets[len(c.sets)-1])
	pod := st.MakePod().PVC(name).Node(node.Name).Req(map[v1.ResourceName]string{v1.ResourceCPU: "1800m"}).Obj()
	pod.ObjectMeta = c.meta(name + "-0")
	pod.OwnerReferences = ownedBy("StatefulSet", name)
	c.store(pod)
	c.delete(pod)
}

// removeStatefulSet ends the latest replica's hold early.
func (c *churn) removeStatefulSet() {
	if last := len(c.sets) - 1; last >= 0 {
		c.delete(c.sets[last])
		c.sets = c.sets[:last]
	}
}

// bindElsewhere has another scheduler win the race for a pod.
func (c *churn) bindElsewhere() {
	if len(c.assumed) > 0 {
		pod := c.assumed[0].DeepCopy()
		pod.Spec.NodeName, c.assumed = c.anyNode(), c.assumed[1:]
		c.add(pod)
	}
}

func (c *churn) markHealth() {
	marks, usage := map[string]nodehealth.Mark{}, map[string]nodehealth.Amounts{}
	for range c.IntN(3) {
		marks[c.anyNode()] = nodehealth.Mark{State: nodehealth.Silent}
	}
	if c.OneIn(2) {
		for _, node := range c.nodes {
			usage[node.Name] = nodehealth.Amounts{node.Status.Allocatable.Cpu().MilliValue() * sk.Pick[int64](c.Dice, 10, 80, 99) / 100, 0}
		}
	}
	type shower interface {
		ShowUsage(map[string]nodehealth.Amounts, map[workload.Ref]nodehealth.Amounts)
		ShowFailing(map[string]nodehealth.Mark)
	}
	for _, profile := range c.Profiles {
		if plugin, ok := upstream.PluginsOf(profile)[health.Name].(shower); ok {
			plugin.ShowFailing(marks)
			plugin.ShowUsage(usage, nil)
		}
	}
}

func (c *churn) passTime() {
	time.Sleep(sk.Pick(c.Dice, time.Second, time.Second, 40*time.Second, 80*time.Second))
	synctest.Wait()
}

func (c *churn) replaceWorkload() { c.templates[c.IntN(len(c.templates))] = c.newTemplate() }

// newProfile returns the fields of a profile, but for its name and the plugins that it disables under multiPoint.
func (c *churn) newProfile() (pluginConfig, points string, disabled []string) {
	configs := []string{
		sk.Pick(c.Dice, "", "", "{name: NodeResourcesFit, args: {scoringStrategy: {type: MostAllocated}}}"),
		sk.Pick(c.Dice, "", "", "", "{name: NodeAffinity, args: {addedAffinity: {preferredDuringSchedulingIgnoredDuringExecution: "+
			"[{weight: 5, preference: {matchExpressions: [{key: pool, operator: In, values: [main]}]}}]}}}"),
		"{name: PodDensity, args: " + sk.Pick(c.Dice, "{}", "{maxPods: 4}", "{maxStarting: 1}", "{reserved: {cpu: 500m}}", "{mode: Warn, maxPods: 3, maxStarting: 2}") + "}",
		"{name: TaintAwareSpread, args: " + sk.Pick(c.Dice, "{}", "{}", "{softSpread: Score}", "{replicaSpread: Even}", "{replicaSpread: Apart}", "{outageWait: 2m}") + "}",
	}
	points = sk.Pick(c.Dice, "", "", "", "score: {enabled: [{name: ImageLocality, weight: 7}, {name: NodeResourcesFit, weight: 5}]},",
		"score: {disabled: [{name: PodDensity}, {name: TaintAwareSpread}]},", "filter: {disabled: [{name: PodDensity}]},",
		"preFilter: {disabled: [{name: TaintAwareSpread}]}, filter: {disabled: [{name: TaintAwareSpread}]},")
	disabled = sk.Pick(c.Dice, nil, nil, nil, []string{"{name: EvenkeelTaintToleration}"}, []string{"{name: PodDensity}"})
	return strings.Join(slices.DeleteFunc(configs, func(s string) bool { return s == "" }), ", "), points, disabled
}
