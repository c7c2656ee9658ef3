package main

import (
	"errors"
	"fmt"
	"os"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"evenkeel.dev/evenkeel/pkg/wellknown"
)

var priorities = map[string]int32{"critical": 100_000, "placeholder": -10}

const (
	poolLabel = "karpenter.sh/nodepool"
	// denseCap is the label on the nodes of the dense pool, whose kubelets advertise 234.
	denseCap = 12
	daemons  = 3
)

// cluster writes a cluster that is mostly healthy, with some of each fault that the audit finds.
type cluster struct {
	*list
	pools map[string][]string
	// next is the general node that takes the next pod. Neighbours are in different zones.
	next                                    int
	pods, pending, deployments, autoscalers int
}

func writeSnapshot(path, format string, nodes, pods int) (summary string, err error) {
	file, err := os.Create(path)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	l, err := newList(file, format)
	if err != nil {
		return "", err
	}
	c := &cluster{list: l, pools: map[string][]string{}}
	for _, name := range []string{"critical", "placeholder"} {
		c.add(c.render(&schedulingv1.PriorityClass{ObjectMeta: metaOf("", name, nil), Value: priorities[name]}))
	}
	c.addNodes(nodes)
	c.addDaemonSets()
	c.addFaults(nodes)
	c.addHealth()
	sizes := []int{2, 3, 3, 5, 6, 10, 12, 20, 30, 60, 3, 2, 180}
	for i := 0; c.pods < pods; i++ {
		c.addService(i, min(sizes[i%len(sizes)], pods-c.pods))
	}
	return fmt.Sprintf("%d nodes, %d pods (%d Pending), %d Deployments, %d autoscalers", nodes, c.pods, c.pending, c.deployments, c.autoscalers), c.close()
}

func (c *cluster) addNodes(total int) {
	small := total / 50
	// The zones of the general pool are of one size.
	general := (total - 6 - 2*small) / 3 * 3
	c.addPool("general", general, func(*v1.Node) {})
	c.addPool("control-plane", 3, func(node *v1.Node) {
		node.Spec.Taints = []v1.Taint{{Key: "node-role.kubernetes.io/control-plane", Effect: v1.TaintEffectNoSchedule}}
		node.Status.Allocatable = node.Status.Capacity
	})
	c.addPool("dense", small, func(node *v1.Node) {
		node.Labels["evenkeel.dev/max-pods"] = fmt.Sprint(denseCap)
		node.Spec.Taints = []v1.Taint{{Key: "dedicated", Value: "dense", Effect: v1.TaintEffectNoSchedule}}
		node.Status.Capacity[v1.ResourcePods], node.Status.Allocatable[v1.ResourcePods] = resource.MustParse("234"), resource.MustParse("234")
	})
	// Zone a of the rack has a cordoned node and a free one, and zone b has one node.
	inRack := func(node *v1.Node) {
		node.Labels["rack"] = "one"
		node.Spec.Taints = []v1.Taint{{Key: "dedicated", Value: "rack", Effect: v1.TaintEffectNoSchedule}}
	}
	c.addPool("rack", 2, inRack)
	c.addPool("cordoned", 1, func(node *v1.Node) {
		inRack(node)
		node.Spec.Taints = append(node.Spec.Taints, v1.Taint{Key: v1.TaintNodeUnschedulable, Effect: v1.TaintEffectNoSchedule})
	})
	c.addPool("gpu", total-general-6-small, func(node *v1.Node) {
		node.Spec.Taints = []v1.Taint{{Key: "dedicated", Value: "gpu", Effect: v1.TaintEffectNoSchedule}}
	})
}

func (c *cluster) addPool(pool string, size int, change func(*v1.Node)) {
	var texts []string
	for _, zone := range []string{"zone-a", "zone-b", "zone-c"} {
		node := newNode(pool, zone)
		change(node)
		texts = append(texts, c.render(node))
	}
	for i := range size {
		name := fmt.Sprintf("%s-%04d", pool, i)
		c.pools[pool] = append(c.pools[pool], name)
		c.add(texts[i%len(texts)], nodeMark, name, uidMark, uidOf(name))
	}
}

func (c *cluster) addPods(pod *v1.Pod, nodes []string, pending int) {
	add := func(text, node string) {
		c.pods++
		c.add(text, nodeMark, node, suffixMark, fmt.Sprintf("%05x", c.pods), uidMark, uidOf(fmt.Sprint(c.pods)))
	}
	text := c.render(running(pod))
	for _, node := range nodes {
		add(text, node)
	}
	if pending > 0 {
		text = c.render(pod)
	}
	for range pending {
		add(text, "")
	}
	c.pending += pending
}

func (c *cluster) addDaemonSets() {
	everywhere := slices.Concat(c.pools["general"], c.pools["control-plane"], c.pools["dense"], c.pools["rack"], c.pools["cordoned"], c.pools["gpu"])
	for i := range daemons {
		name := fmt.Sprint("agent-", i)
		template := newTemplate(name)
		template.Spec.Tolerations = []v1.Toleration{{Operator: v1.TolerationOpExists}}
		set := &appsv1.DaemonSet{ObjectMeta: metaOf("kube-system", name, nil), Spec: appsv1.DaemonSetSpec{Selector: selectorOf(name), Template: template}}
		c.add(c.render(set))
		c.addPods(newPod("DaemonSet", set.ObjectMeta, template), everywhere, 0)
	}
}

func selectorOf(app string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
}

func hashOf(deployment string) string { return "h" + digest(deployment)[:9] }

// addDeployment adds a Deployment, its ReplicaSet, a pod on each of the nodes, and Pending ones.
func (c *cluster) addDeployment(template v1.PodTemplateSpec, nodes []string, pending int) metav1.ObjectMeta {
	c.deployments++
	name, replicas := template.Labels["app"], int32(len(nodes)+pending)
	meta := metaOf(fmt.Sprint("team-", c.deployments%200), name, template.Labels)
	c.add(c.render(&appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Replicas: &replicas, Selector: selectorOf(name), Template: template}}))

	hash := hashOf(name)
	template = *template.DeepCopy()
	template.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = hash
	set := &appsv1.ReplicaSet{
		ObjectMeta: metaOf(meta.Namespace, name+"-"+hash, template.Labels),
		Spec:       appsv1.ReplicaSetSpec{Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: template.Labels}, Template: template},
	}
	set.OwnerReferences = ownedBy("Deployment", meta)
	c.add(c.render(set))
	c.addPods(newPod("ReplicaSet", set.ObjectMeta, template), nodes, pending)
	return meta
}

func (c *cluster) addAutoscaler(target metav1.ObjectMeta, replicas, maxReplicas int, utilization int32) {
	c.autoscalers++
	c.add(c.render(newAutoscaler(target, int32(replicas), int32(maxReplicas), utilization)))
}

// take returns the next n general nodes.
func (c *cluster) take(n int) []string {
	nodes := make([]string, n)
	for i := range nodes {
		nodes[i] = c.pools["general"][c.next%len(c.pools["general"])]
		c.next++
	}
	return nodes
}

// addService adds an ordinary Deployment. Most are spread, half have a budget and a tenth an autoscaler.
func (c *cluster) addService(i, replicas int) {
	name := fmt.Sprint("service-", i)
	template := newTemplate(name)
	switch spec := &template.Spec; i % 4 {
	case 0, 1:
		spec.TopologySpreadConstraints = []v1.TopologySpreadConstraint{
			spreadOver(name, v1.LabelTopologyZone, v1.DoNotSchedule), spreadOver(name, v1.LabelHostname, v1.ScheduleAnyway),
		}
	case 2:
		spec.TopologySpreadConstraints = []v1.TopologySpreadConstraint{spreadOver(name, v1.LabelTopologyZone, v1.ScheduleAnyway)}
	}
	if i%50 == 0 && replicas < len(c.pools["general"]) {
		template.Spec.Affinity = &v1.Affinity{PodAntiAffinity: &v1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []v1.PodAffinityTerm{{TopologyKey: v1.LabelHostname, LabelSelector: selectorOf(name)}},
		}}
	}
	if i%20 == 0 {
		template.Spec.PriorityClassName = "critical"
	}
	meta := c.addDeployment(template, c.take(replicas), 0)
	if i%2 == 0 {
		c.add(c.render(&policyv1.PodDisruptionBudget{
			ObjectMeta: metaOf(meta.Namespace, name+"-budget", nil),
			Spec:       policyv1.PodDisruptionBudgetSpec{Selector: selectorOf(name), MaxUnavailable: new(intstr.FromInt32(1))},
			Status:     policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: 1},
		}))
	}
	if i%10 == 0 {
		c.addAutoscaler(meta, replicas, 4*replicas, 60)
	}
}

// addFaults adds each fault once for every 100 nodes, and fills the dense pool.
func (c *cluster) addFaults(nodes int) {
	const pending = 5
	variant := func(name string, i int, change func(*v1.PodSpec, string)) v1.PodTemplateSpec {
		name = fmt.Sprint(name, "-", i)
		template := newTemplate(name)
		change(&template.Spec, name)
		return template
	}
	onDense := func(spec *v1.PodSpec, _ string) {
		spec.NodeSelector = map[string]string{poolLabel: "dense"}
		spec.Tolerations = []v1.Toleration{{Key: "dedicated", Value: "dense"}}
	}
	c.addDeployment(variant("over-cap", 0, onDense), c.pools["dense"][:1], 0)
	c.addDeployment(variant("dense", 0, onDense), slices.Repeat(c.pools["dense"], denseCap-daemons), 0)
	c.addDeployment(variant("placeholder", 0, func(spec *v1.PodSpec, _ string) {
		spec.PriorityClassName, spec.Containers[0].Image, spec.Containers[0].Resources.Requests = "placeholder", "pause:3.10", amounts("2", "4Gi")
	}), c.take(nodes/20), 0)
	c.addDeployment(variant("beside-masters", 0, func(spec *v1.PodSpec, name string) {
		spec.TopologySpreadConstraints = []v1.TopologySpreadConstraint{spreadOver(name, poolLabel, v1.ScheduleAnyway)}
		spec.TopologySpreadConstraints[0].NodeTaintsPolicy = nil
	}), c.take(6), 0)
	stranded := variant("stranded", 0, func(spec *v1.PodSpec, name string) {
		spec.NodeSelector, spec.Tolerations = map[string]string{"rack": "one"}, []v1.Toleration{{Key: "dedicated", Value: "rack"}}
		spec.Containers[0].Resources.Requests = amounts("10", "1Gi")
		spec.TopologySpreadConstraints = []v1.TopologySpreadConstraint{spreadOver(name, v1.LabelTopologyZone, v1.DoNotSchedule)}
	})
	stranded.Annotations[wellknown.DefaultedTaintsPolicyAnnotation] = "0"
	c.addDeployment(stranded, slices.Concat(c.pools["cordoned"], c.pools["cordoned"], c.pools["rack"][1:]), 1)

	for i := range nodes / 100 {
		c.addDeployment(variant("blind", i, onDense), nil, pending)
		c.addDeployment(variant("untolerated", i, func(spec *v1.PodSpec, _ string) { spec.NodeSelector = map[string]string{poolLabel: "gpu"} }), nil, pending)
		c.addDeployment(variant("orphan", i, func(spec *v1.PodSpec, _ string) { spec.SchedulerName = "retired" }), nil, pending)
		c.addDeployment(variant("too-large", i, func(spec *v1.PodSpec, _ string) { spec.Containers[0].Resources.Requests = amounts("15500m", "1Gi") }), nil, pending)
		c.addDeployment(variant("unprotected", i, func(spec *v1.PodSpec, _ string) { spec.PriorityClassName = "critical" }), c.take(3), 0)
		c.addDeployment(variant("lopsided", i, func(spec *v1.PodSpec, name string) {
			spec.TopologySpreadConstraints = []v1.TopologySpreadConstraint{spreadOver(name, v1.LabelTopologyZone, v1.ScheduleAnyway)}
		}), slices.Repeat(c.take(1), 3), 0)
		c.addDeployment(variant("together", i, func(*v1.PodSpec, string) {}), slices.Repeat(c.take(1), 2), 0)
		single := c.addDeployment(variant("undrainable", i, func(*v1.PodSpec, string) {}), c.take(1), 0)
		c.add(c.render(&policyv1.PodDisruptionBudget{
			ObjectMeta: metaOf(single.Namespace, single.Name+"-budget", nil),
			Spec:       policyv1.PodDisruptionBudgetSpec{Selector: selectorOf(single.Name), MinAvailable: new(intstr.FromInt32(1))},
		}))
		c.addAutoscaler(c.addDeployment(variant("stuck", i, func(*v1.PodSpec, string) {}), c.take(3), 0), 3, 10, 96)
		// These are dearest to judge, since the whole cluster is filled before the answer is known.
		if i%10 == 0 {
			c.addAutoscaler(c.addDeployment(variant("greedy", i, func(spec *v1.PodSpec, name string) {
				spec.Containers[0].Resources.Requests = amounts("4", "1Gi")
				spec.TopologySpreadConstraints = []v1.TopologySpreadConstraint{spreadOver(name, v1.LabelTopologyZone, v1.DoNotSchedule)}
			}), c.take(3), 0), 3, 4*nodes, 60)
		}
	}
}
