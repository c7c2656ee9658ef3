package simulate

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"evenkeel.dev/evenkeel/internal/controlplane"
	"evenkeel.dev/evenkeel/pkg/plugins/density"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

// Scheduler is a scheduler under test. Every pod goes to its first profile.
type Scheduler struct {
	// Name labels it in the report.
	Name string
	Spec controlplane.SchedulerSpec
	// Cap returns the most pods that it allows on a node.
	Cap func(*v1.Node) int
}

// Evenkeel returns Evenkeel with its defaults.
func Evenkeel() (Scheduler, error) {
	spec, err := controlplane.Evenkeel(nil)
	if err != nil {
		return Scheduler{}, err
	}
	args, faults := density.ParseArgs(nil, field.NewPath(density.Name))
	return Scheduler{Name: wellknown.SchedulerName, Spec: spec, Cap: args.Cap}, faults.ToAggregate()
}

// Stock returns kube-scheduler with its defaults.
func Stock() (Scheduler, error) {
	spec, err := controlplane.Stock()
	allocatable := func(node *v1.Node) int { return int(node.Status.Allocatable.Pods().Value()) }
	return Scheduler{Name: "stock", Spec: spec, Cap: allocatable}, err
}
