// Package density provides PodDensity, a scheduler plugin that keeps a node from taking more pods
// than it can run.
package density

import (
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	fwk "k8s.io/kube-scheduler/framework"
)

// Name is the plugin's name in the registry and in configuration.
const Name = "PodDensity"

type plugin struct{ args Args }

// New builds the plugin for one profile.
func New(_ context.Context, obj runtime.Object, _ fwk.Handle) (fwk.Plugin, error) {
	args, errs := ParseArgs(obj, field.NewPath("args"))
	if len(errs) > 0 {
		return nil, errs.ToAggregate()
	}
	return &plugin{args: args}, nil
}

func (*plugin) Name() string { return Name }

func (pl *plugin) Filter(_ context.Context, _ fwk.CycleState, pod *v1.Pod, nodeInfo fwk.NodeInfo) *fwk.Status {
	if l := pl.args.Limits(nodeInfo.Node()); pl.args.Mode == ModeEnforce && !Exempt(pod) && len(nodeInfo.GetPods()) >= l.Cap {
		return fwk.NewStatus(fwk.Unschedulable, fmt.Sprintf("node(s) reached the pod cap of %d set by %s", l.Cap, l.CapSource))
	}
	return nil
}

func (pl *plugin) Score(_ context.Context, _ fwk.CycleState, _ *v1.Pod, nodeInfo fwk.NodeInfo) (int64, *fwk.Status) {
	limit := pl.args.Cap(nodeInfo.Node())
	return fwk.MaxScore * int64(max(limit-len(nodeInfo.GetPods())-1, 0)) / int64(max(limit, 1)), nil
}

func (*plugin) ScoreExtensions() fwk.ScoreExtensions { return nil }

func (*plugin) SignPod(_ context.Context, pod *v1.Pod) ([]fwk.SignFragment, *fwk.Status) {
	return []fwk.SignFragment{{Key: Name, Value: Exempt(pod)}}, nil
}
