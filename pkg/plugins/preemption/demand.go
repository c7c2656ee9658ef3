package preemption

import (
	"maps"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	resourcehelper "k8s.io/component-helpers/resource"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/features"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	schedutil "k8s.io/kubernetes/pkg/scheduler/util"

	"evenkeel.dev/evenkeel/internal/scheduler/upstream"
)

// The dimensions of room. Those from dimOthers on are the further resources that a preemptor asks
// for. Any beyond maxDimensions are left to the filters.
const (
	dimPods = iota
	dimCPU
	dimMemory
	dimOthers
	maxDimensions = 8
)

type vector [maxDimensions]int64

// A demand is what the preemptor is known to need of a node. It only serves to rule victim sets out,
// so it may ask for less than the filters do but never for more. A profile can turn a filter off,
// or have it ignore a resource, so a rule counts only once a filter has been seen to apply it.
type demand struct {
	resources []v1.ResourceName // by dimension
	request   vector
	// enforced has the dimensions for which NodeResourcesFit has been seen to refuse a node.
	enforced [maxDimensions]bool

	pod             fwk.PodInfo
	ports           fwk.HostPortInfo
	portsEnforced   bool
	affinityApplies bool
}

func newDemand(pod *v1.Pod) *demand {
	d := &demand{resources: []v1.ResourceName{v1.ResourcePods, v1.ResourceCPU, v1.ResourceMemory}, ports: fwk.HostPortInfo{}}
	// A term that does not parse is left out, and InterPodAffinity reports it.
	d.pod, _ = framework.NewPodInfo(pod)
	for _, port := range schedutil.GetHostPorts(pod) {
		d.ports.Add(port.HostIP, string(port.Protocol), port.HostPort)
	}
	if pod.Spec.NodeName != "" {
		return d // a pod that waits to be resized already holds part of its request
	}
	request := framework.NewResource(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{
		SkipPodLevelResources: !utilfeature.DefaultFeatureGate.Enabled(features.PodLevelResources),
	}))
	if request.EphemeralStorage > 0 {
		d.resources = append(d.resources, v1.ResourceEphemeralStorage)
	}
	d.resources = append(d.resources, slices.Sorted(maps.Keys(request.ScalarResources))...)
	d.resources = d.resources[:min(len(d.resources), maxDimensions)]
	for dim, name := range d.resources {
		d.request[dim] = amount(request, name)
	}
	return d
}

// amount is how much of a resource a pod with these requests takes.
func amount(r fwk.Resource, name v1.ResourceName) int64 {
	switch name {
	case v1.ResourcePods:
		return 1
	case v1.ResourceCPU:
		return r.GetMilliCPU()
	case v1.ResourceMemory:
		return r.GetMemory()
	case v1.ResourceEphemeralStorage:
		return r.GetEphemeralStorage()
	default:
		return r.GetScalarResources()[name]
	}
}

// learn notes which rules a filter's refusal shows to be in force.
func (d *demand) learn(status *fwk.Status) {
	switch status.Plugin() {
	case names.NodeResourcesFit:
		for dim, name := range d.resources {
			d.enforced[dim] = d.enforced[dim] || d.request[dim] > 0 && upstream.Lacks(status, name)
		}
	case names.NodePorts:
		d.portsEnforced = true
	case names.InterPodAffinity:
		d.affinityApplies = true
	}
}

// shortfall sets need to how much a node lacks. It is negative where there is room to spare.
func (d *demand) shortfall(s *summary, node fwk.NodeInfo, need *vector) {
	const plenty = math.MinInt64 / 2
	for dim, name := range d.resources {
		switch {
		case !d.enforced[dim]:
			need[dim] = plenty
		case dim < dimOthers:
			need[dim] = d.request[dim] - s.free[dim]
		case amount(node.GetAllocatable(), name) == 0:
			need[dim] = plenty // the node may provide it through dynamic resource allocation
		default:
			need[dim] = d.request[dim] - amount(node.GetAllocatable(), name) + amount(node.GetRequested(), name)
		}
	}
}

// held sets room to what r holds.
func (d *demand) held(r *boundPod, room *vector) {
	room[dimPods], room[dimCPU], room[dimMemory] = 1, r.cpu, r.memory
	for dim := dimOthers; dim < len(d.resources); dim++ {
		room[dim] = amount(r.info.CalculateResource().Resource, d.resources[dim])
	}
}

// adjust adds a pod's requests to need, or with a negative sign takes them off.
func (d *demand) adjust(need *vector, requests fwk.Resource, sign int64) {
	for dim, name := range d.resources {
		need[dim] += sign * amount(requests, name)
	}
}

// clashes reports whether the preemptor certainly cannot share a node with r.
func (d *demand) clashes(r *boundPod, node *v1.Node) bool {
	if d.portsEnforced {
		for _, port := range schedutil.GetHostPorts(r.info.GetPod()) {
			if d.ports.CheckConflict(port.HostIP, string(port.Protocol), port.HostPort) {
				return true
			}
		}
	}
	return d.affinityApplies && (repels(d.pod, r.info.GetPod(), node) || repels(r.info, d.pod.GetPod(), node))
}

// repels leaves out the terms that select namespaces by label.
func repels(from fwk.PodInfo, other *v1.Pod, node *v1.Node) bool {
	for _, term := range from.GetRequiredAntiAffinityTerms() {
		_, inDomain := node.Labels[term.TopologyKey]
		if inDomain && (term.Namespaces.Has(other.Namespace) || term.NamespaceSelector.Empty()) && term.Matches(other, nil) {
			return true
		}
	}
	return false
}
