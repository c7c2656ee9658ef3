package main

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// These stand in a rendered object for what differs between its copies.
const (
	nodeMark   = "NODENAME"
	suffixMark = "SUFFIX"
	uidMark    = "OWNUID"
)

var (
	takenAt = metav1.NewTime(time.Date(2026, time.January, 15, 12, 0, 0, 0, time.UTC))
	dayAgo  = metav1.NewTime(takenAt.Add(-24 * time.Hour))
)

func digest(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

func uidOf(name string) string {
	d := digest(name)
	return "a" + d[:7] + "-" + d[8:12] + "-" + d[12:16] + "-" + d[16:20] + "-" + d[20:32]
}

func metaOf(namespace, name string, labels map[string]string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: namespace, Name: name, Labels: labels, UID: types.UID(uidOf(namespace + "/" + name)),
		CreationTimestamp: dayAgo, ResourceVersion: "48151623",
	}
}

func ownedBy(kind string, owner metav1.ObjectMeta) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: kind, Name: owner.Name, UID: owner.UID, Controller: new(true), BlockOwnerDeletion: new(true)}}
}

func amounts(cpu, memory string) v1.ResourceList {
	return v1.ResourceList{v1.ResourceCPU: resource.MustParse(cpu), v1.ResourceMemory: resource.MustParse(memory)}
}

func newNode(pool, zone string) *v1.Node {
	node := &v1.Node{ObjectMeta: metaOf("", nodeMark, map[string]string{
		v1.LabelHostname: nodeMark, v1.LabelTopologyZone: zone, v1.LabelTopologyRegion: "region", v1.LabelInstanceTypeStable: "m7a.4xlarge",
		v1.LabelArchStable: "amd64", v1.LabelOSStable: "linux", "karpenter.sh/nodepool": pool, "karpenter.sh/capacity-type": "on-demand",
	})}
	node.UID, node.Spec.ProviderID = uidMark, "aws:///"+zone+"/"+nodeMark
	node.Status = v1.NodeStatus{
		Capacity: amounts("16", "64Gi"), Allocatable: amounts("15890m", "60Gi"),
		Addresses: []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: "192.0.2.1"}, {Type: v1.NodeHostName, Address: nodeMark}},
		NodeInfo:  v1.NodeSystemInfo{Architecture: "amd64", OperatingSystem: "linux", KubeletVersion: "v1.37.2", ContainerRuntimeVersion: "containerd://2.1.4", BootID: uidMark},
	}
	node.Status.Capacity[v1.ResourcePods], node.Status.Allocatable[v1.ResourcePods] = resource.MustParse("110"), resource.MustParse("110")
	for _, kind := range []v1.NodeConditionType{v1.NodeMemoryPressure, v1.NodeDiskPressure, v1.NodePIDPressure, v1.NodeReady} {
		status := v1.ConditionFalse
		if kind == v1.NodeReady {
			status = v1.ConditionTrue
		}
		node.Status.Conditions = append(node.Status.Conditions, v1.NodeCondition{
			Type: kind, Status: status, LastHeartbeatTime: takenAt, LastTransitionTime: dayAgo, Reason: "KubeletIsWell", Message: "kubelet is posting its status",
		})
	}
	for i := range 25 {
		name := fmt.Sprint("team/service-", i)
		node.Status.Images = append(node.Status.Images, v1.ContainerImage{Names: []string{name + "@sha256:" + digest(name), name + ":1.4.2"}, SizeBytes: 80 << 20})
	}
	return node
}

func newTemplate(app string) v1.PodTemplateSpec {
	probe := &v1.Probe{
		ProbeHandler:  v1.ProbeHandler{HTTPGet: &v1.HTTPGetAction{Path: "/healthz", Port: intstr.FromString("http"), Scheme: v1.URISchemeHTTP}},
		PeriodSeconds: 10, TimeoutSeconds: 1, SuccessThreshold: 1, FailureThreshold: 3,
	}
	return v1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{
			Labels:      map[string]string{"app": app, "app.kubernetes.io/part-of": "shop"},
			Annotations: map[string]string{"prometheus.io/scrape": "true", "checksum/config": digest(app)},
		},
		Spec: v1.PodSpec{
			SchedulerName: "evenkeel", RestartPolicy: v1.RestartPolicyAlways, DNSPolicy: v1.DNSClusterFirst, TerminationGracePeriodSeconds: new(int64(30)),
			ServiceAccountName: app, SecurityContext: &v1.PodSecurityContext{RunAsNonRoot: new(true)},
			Containers: []v1.Container{{
				Name: "app", Image: "team/" + app + ":1.4.2", ImagePullPolicy: v1.PullIfNotPresent,
				Env:            []v1.EnvVar{{Name: "LOG_LEVEL", Value: "info"}, {Name: "SERVICE", Value: app}, {Name: "PORT", Value: "8080"}},
				Ports:          []v1.ContainerPort{{Name: "http", ContainerPort: 8080, Protocol: v1.ProtocolTCP}},
				Resources:      v1.ResourceRequirements{Requests: amounts("250m", "512Mi"), Limits: v1.ResourceList{v1.ResourceMemory: resource.MustParse("1Gi")}},
				ReadinessProbe: probe, TerminationMessagePath: v1.TerminationMessagePathDefault, TerminationMessagePolicy: v1.TerminationMessageReadFile,
			}},
		},
	}
}

func spreadOver(app, key string, action v1.UnsatisfiableConstraintAction) v1.TopologySpreadConstraint {
	return v1.TopologySpreadConstraint{
		TopologyKey: key, MaxSkew: 1, WhenUnsatisfiable: action, NodeTaintsPolicy: new(v1.NodeInclusionPolicyHonor),
		LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}},
	}
}

// newPod returns a template's pod as admission leaves it, and Pending.
func newPod(kind string, owner metav1.ObjectMeta, template v1.PodTemplateSpec) *v1.Pod {
	pod := &v1.Pod{ObjectMeta: metaOf(owner.Namespace, owner.Name+"-"+suffixMark, maps.Clone(template.Labels)), Spec: *template.Spec.DeepCopy()}
	pod.GenerateName, pod.UID, pod.Annotations, pod.OwnerReferences = owner.Name+"-", uidMark, template.Annotations, ownedBy(kind, owner)
	pod.Spec.EnableServiceLinks, pod.Spec.PreemptionPolicy, pod.Spec.Priority = new(true), new(v1.PreemptLowerPriority), new(priorities[pod.Spec.PriorityClassName])
	for _, key := range []string{v1.TaintNodeNotReady, v1.TaintNodeUnreachable} {
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, v1.Toleration{Key: key, Operator: v1.TolerationOpExists, Effect: v1.TaintEffectNoExecute, TolerationSeconds: new(int64(300))})
	}
	const volume = "kube-api-access-" + suffixMark
	pod.Spec.Volumes = []v1.Volume{{Name: volume, VolumeSource: v1.VolumeSource{Projected: &v1.ProjectedVolumeSource{DefaultMode: new(int32(420)), Sources: []v1.VolumeProjection{
		{ServiceAccountToken: &v1.ServiceAccountTokenProjection{Path: "token", ExpirationSeconds: new(int64(3607))}},
		{ConfigMap: &v1.ConfigMapProjection{LocalObjectReference: v1.LocalObjectReference{Name: "kube-root-ca.crt"}, Items: []v1.KeyToPath{{Key: "ca.crt", Path: "ca.crt"}}}},
		{DownwardAPI: &v1.DownwardAPIProjection{Items: []v1.DownwardAPIVolumeFile{{Path: "namespace", FieldRef: &v1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.namespace"}}}}},
	}}}}}
	pod.Spec.Containers[0].VolumeMounts = []v1.VolumeMount{{Name: volume, ReadOnly: true, MountPath: "/var/run/secrets/kubernetes.io/serviceaccount"}}
	pod.Status = v1.PodStatus{Phase: v1.PodPending, QOSClass: v1.PodQOSBurstable}
	if pod.Spec.SchedulerName == "evenkeel" {
		pod.Status.Conditions = []v1.PodCondition{{
			Type: v1.PodScheduled, Status: v1.ConditionFalse, Reason: v1.PodReasonUnschedulable, LastTransitionTime: dayAgo, Message: "no node is available",
		}}
	}
	return pod
}

func running(pending *v1.Pod) *v1.Pod {
	pod, image := pending.DeepCopy(), pending.Spec.Containers[0].Image
	pod.Spec.NodeName = nodeMark
	pod.Status = v1.PodStatus{
		Phase: v1.PodRunning, QOSClass: v1.PodQOSBurstable, StartTime: &dayAgo,
		HostIP: "192.0.2.1", HostIPs: []v1.HostIP{{IP: "192.0.2.1"}}, PodIP: "198.51.100.1", PodIPs: []v1.PodIP{{IP: "198.51.100.1"}},
		ContainerStatuses: []v1.ContainerStatus{{
			Name: "app", Ready: true, Started: new(true), Image: image, ImageID: "sha256:" + digest(image), ContainerID: "containerd://" + uidMark + uidMark,
			State: v1.ContainerState{Running: &v1.ContainerStateRunning{StartedAt: dayAgo}},
		}},
	}
	for _, kind := range []v1.PodConditionType{v1.PodReadyToStartContainers, v1.PodInitialized, v1.PodReady, v1.ContainersReady, v1.PodScheduled} {
		pod.Status.Conditions = append(pod.Status.Conditions, v1.PodCondition{Type: kind, Status: v1.ConditionTrue, LastTransitionTime: dayAgo})
	}
	return pod
}

func newAutoscaler(target metav1.ObjectMeta, replicas, maxReplicas, utilization int32) *autoscalingv2.HorizontalPodAutoscaler {
	return &autoscalingv2.HorizontalPodAutoscaler{
		ObjectMeta: metaOf(target.Namespace, target.Name+"-cpu", nil),
		Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
			ScaleTargetRef: autoscalingv2.CrossVersionObjectReference{APIVersion: "apps/v1", Kind: "Deployment", Name: target.Name},
			MinReplicas:    new(int32(1)), MaxReplicas: maxReplicas,
			Metrics: []autoscalingv2.MetricSpec{{Type: autoscalingv2.ResourceMetricSourceType, Resource: &autoscalingv2.ResourceMetricSource{
				Name: v1.ResourceCPU, Target: autoscalingv2.MetricTarget{Type: autoscalingv2.UtilizationMetricType, AverageUtilization: new(int32(80))},
			}}},
		},
		Status: autoscalingv2.HorizontalPodAutoscalerStatus{
			CurrentReplicas: replicas, DesiredReplicas: replicas, LastScaleTime: &dayAgo,
			CurrentMetrics: []autoscalingv2.MetricStatus{{Type: autoscalingv2.ResourceMetricSourceType, Resource: &autoscalingv2.ResourceMetricStatus{
				Name: v1.ResourceCPU, Current: autoscalingv2.MetricValueStatus{AverageUtilization: &utilization},
			}}},
			Conditions: []autoscalingv2.HorizontalPodAutoscalerCondition{
				{Type: autoscalingv2.AbleToScale, Status: v1.ConditionTrue, Reason: "ReadyForNewScale", LastTransitionTime: dayAgo},
				{Type: autoscalingv2.ScalingActive, Status: v1.ConditionTrue, Reason: "ValidMetricFound", LastTransitionTime: dayAgo},
			},
		},
	}
}
