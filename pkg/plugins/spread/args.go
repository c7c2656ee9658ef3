package spread

import (
	"errors"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/validation"

	"evenkeel.dev/evenkeel/pkg/plugins/internal/strictargs"
)

// SoftSpread says how much a ScheduleAnyway constraint weighs.
type SoftSpread string

const (
	// Enforce keeps maxSkew whenever a feasible node allows it.
	Enforce SoftSpread = "Enforce"
	// Score makes the constraint one score among the others, as upstream does.
	Score SoftSpread = "Score"
)

// Args configures TaintAwareSpread.
type Args struct {
	// SoftSpread applies to every ScheduleAnyway constraint but the system defaults.
	SoftSpread SoftSpread `json:"softSpread"`
	// PerRevision spreads a Deployment's pods among their own revision first.
	PerRevision bool `json:"perRevision"`
	// DeletionCost orders a ReplicaSet's pods so that scaling it down ends even.
	DeletionCost bool `json:"deletionCost"`
	// DefaultingType is System or List, as in PodTopologySpread's args.
	DefaultingType config.PodTopologySpreadConstraintsDefaulting `json:"defaultingType"`
	// DefaultConstraints apply under List to pods that have none of their own.
	DefaultConstraints []v1.TopologySpreadConstraint `json:"defaultConstraints,omitempty"`
}

// ParseArgs decodes, defaults and validates the plugin's args. A nil obj gives the defaults.
func ParseArgs(obj runtime.Object, path *field.Path) (Args, field.ErrorList) {
	args := Args{SoftSpread: Enforce, PerRevision: true, DeletionCost: true, DefaultingType: config.SystemDefaulting}
	errs := strictargs.Decode(obj, path, &args)
	return args, append(errs, args.validate(path)...)
}

func (a Args) validate(path *field.Path) field.ErrorList {
	var errs field.ErrorList
	if modes := []SoftSpread{Enforce, Score}; !slices.Contains(modes, a.SoftSpread) {
		errs = append(errs, field.NotSupported(path.Child("softSpread"), a.SoftSpread, modes))
	}

	upstream := config.PodTopologySpreadArgs{DefaultingType: a.DefaultingType, DefaultConstraints: a.DefaultConstraints}
	var faults utilerrors.Aggregate
	if errors.As(validation.ValidatePodTopologySpreadArgs(path, &upstream), &faults) {
		for _, err := range faults.Errors() {
			var fault *field.Error
			if !errors.As(err, &fault) {
				fault = field.InternalError(path, err)
			}
			errs = append(errs, fault)
		}
	}

	// Upstream does not check the policies, and would read a misspelt one as Ignore.
	for i, c := range a.DefaultConstraints {
		at := path.Child("defaultConstraints").Index(i)
		errs = append(errs, validatePolicy(at.Child("nodeAffinityPolicy"), c.NodeAffinityPolicy)...)
		errs = append(errs, validatePolicy(at.Child("nodeTaintsPolicy"), c.NodeTaintsPolicy)...)
	}
	return errs
}

func validatePolicy(path *field.Path, policy *v1.NodeInclusionPolicy) field.ErrorList {
	policies := []v1.NodeInclusionPolicy{v1.NodeInclusionPolicyHonor, v1.NodeInclusionPolicyIgnore}
	if policy == nil || slices.Contains(policies, *policy) {
		return nil
	}
	return field.ErrorList{field.NotSupported(path, *policy, policies)}
}
