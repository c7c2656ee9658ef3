package density

import (
	"math"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

type resources = framework.Resource

// nothing must not be written to.
var nothing resources

// requestsOf counts pod as the scheduler will once it is on a node: with sidecars, init
// containers, overhead and pod-level resources.
func requestsOf(pod *v1.Pod) resources {
	return resourcesOf((&framework.PodInfo{Pod: pod}).CalculateResource().Resource)
}

var (
	mostMilli = resource.NewMilliQuantity(math.MaxInt64, resource.DecimalSI)
	mostUnits = resource.NewQuantity(math.MaxInt64, resource.DecimalSI)
)

// uncountable names the first resource of which pod asks for more than 64 bits hold, if any. The
// scheduler's sum wraps around, so that such a pod would seem to fit, or even to give its node room.
func uncountable(pod *v1.Pod) (first v1.ResourceName) {
	for name, amount := range resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}) {
		most := *mostUnits
		if name == v1.ResourceCPU {
			most = *mostMilli
		}
		if amount.Cmp(most) > 0 && (first == "" || name < first) {
			first = name
		}
	}
	return first
}

func requestedOn(nodeInfo fwk.NodeInfo) resources {
	return resourcesOf(nodeInfo.GetRequested())
}

// resourcesOf shares r's map of scalar resources.
func resourcesOf(r fwk.Resource) resources {
	return resources{
		MilliCPU:         r.GetMilliCPU(),
		Memory:           r.GetMemory(),
		EphemeralStorage: r.GetEphemeralStorage(),
		ScalarResources:  r.GetScalarResources(),
	}
}

func add(sum, r *resources) {
	sum.MilliCPU += r.MilliCPU
	sum.Memory += r.Memory
	sum.EphemeralStorage += r.EphemeralStorage
	for name, amount := range r.ScalarResources {
		sum.AddScalar(name, amount)
	}
}

// exceeds follows upstream: a pod that asks for none of a resource fits even where it has run out.
func exceeds(request, free int64) bool {
	return request > 0 && request > free
}

// fits reports whether request fits into total beside taken and held. An extended resource that
// the node does not list is left out: it may come from a driver or an extender.
func fits(request, total, taken, held *resources) bool {
	if exceeds(request.MilliCPU, total.MilliCPU-taken.MilliCPU-held.MilliCPU) ||
		exceeds(request.Memory, total.Memory-taken.Memory-held.Memory) ||
		exceeds(request.EphemeralStorage, total.EphemeralStorage-taken.EphemeralStorage-held.EphemeralStorage) {
		return false
	}
	for name, amount := range request.ScalarResources {
		if listed, ok := total.ScalarResources[name]; ok && exceeds(amount, listed-taken.ScalarResources[name]-held.ScalarResources[name]) {
			return false
		}
	}
	return true
}

// offersAll reports whether total lists every extended resource that request asks for.
func offersAll(total, request *resources) bool {
	for name, amount := range request.ScalarResources {
		if _, ok := total.ScalarResources[name]; !ok && amount > 0 {
			return false
		}
	}
	return true
}
