package preemption

import (
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/kubernetes/pkg/apis/scheduling"

	"evenkeel.dev/evenkeel/internal/scheduler/strictargs"
)

// Args configures LeastHarmPreemption.
type Args struct {
	// BudgetOverridePriority is the lowest priority at which a pod may break a disruption budget,
	// which it does only as a last resort. The default is that of system-cluster-critical.
	BudgetOverridePriority int32 `json:"budgetOverridePriority"`

	// DisplacePlaceholders lets a pod evict a placeholder rather than exceed its soft maxSkew.
	DisplacePlaceholders bool `json:"displacePlaceholders"`
}

// ParseArgs reads args over the defaults and reports every fault under path. A nil obj gives the
// defaults.
func ParseArgs(obj runtime.Object, path *field.Path) (Args, field.ErrorList) {
	args := Args{BudgetOverridePriority: scheduling.SystemCriticalPriority, DisplacePlaceholders: true}
	errs := strictargs.Decode(obj, path, &args)
	return args, errs
}
