package preemption

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"evenkeel.dev/evenkeel/internal/scheduler/preference"
	"evenkeel.dev/evenkeel/internal/scheduler/upstream"
)

// A dryRun is a private copy of a node, on which the profile's real filters judge the preemptor.
// After an error it refuses everything.
type dryRun struct {
	attempt *attempt
	state   fwk.CycleState
	node    fwk.NodeInfo
	err     error
}

// newDryRun copies a node without the pods that are leaving it.
func (a *attempt) newDryRun(node fwk.NodeInfo, leaving []departure) *dryRun {
	d := &dryRun{attempt: a, state: preference.HardOnly(a.state), node: node.Snapshot()}
	for _, l := range leaving {
		d.remove(l.info)
	}
	return d
}

func (d *dryRun) remove(pod fwk.PodInfo) {
	if d.err == nil {
		d.err = d.node.RemovePod(klog.FromContext(d.attempt.ctx), pod.GetPod())
	}
	if d.err == nil {
		d.err = d.attempt.handle.RunPreFilterExtensionRemovePod(d.attempt.ctx, d.state, d.attempt.pod, pod, d.node).AsError()
	}
}

func (d *dryRun) restore(pod fwk.PodInfo) {
	if d.err == nil {
		d.node.AddPodInfo(pod)
		d.err = d.attempt.handle.RunPreFilterExtensionAddPod(d.attempt.ctx, d.state, d.attempt.pod, pod, d.node).AsError()
	}
}

func (d *dryRun) filter() *fwk.Status {
	if d.err != nil {
		return fwk.AsStatus(d.err)
	}
	status := d.attempt.handle.RunFilterPluginsWithNominatedPods(d.attempt.ctx, d.state, d.attempt.pod, d.node)
	if status.IsError() {
		d.err = status.AsError()
	}
	return status
}

// filterWith runs the filters with this much more of a resource in use.
func (d *dryRun) filterWith(name v1.ResourceName, quantity int64) *fwk.Status {
	var requests framework.Resource
	copies := int64(1)
	switch name {
	case v1.ResourcePods:
		copies = quantity
	case v1.ResourceCPU:
		requests.MilliCPU = quantity
	case v1.ResourceMemory:
		requests.Memory = quantity
	case v1.ResourceEphemeralStorage:
		requests.EphemeralStorage = quantity
	default:
		requests.SetScalar(name, quantity)
	}
	filler := upstream.Filler(&requests)
	bare := d.node
	d.node = bare.Snapshot()
	for range copies {
		d.node.AddPodInfo(filler)
	}
	status := d.filter()
	d.node = bare
	return status
}
