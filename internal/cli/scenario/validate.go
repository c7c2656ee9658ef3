package scenario

import (
	"slices"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	podutil "k8s.io/kubernetes/pkg/api/pod"
	"k8s.io/kubernetes/pkg/apis/apps"
	appsvalidation "k8s.io/kubernetes/pkg/apis/apps/validation"
	"k8s.io/kubernetes/pkg/apis/batch"
	"k8s.io/kubernetes/pkg/apis/core"
	corevalidation "k8s.io/kubernetes/pkg/apis/core/validation"
	"k8s.io/kubernetes/pkg/apis/policy"
	policyvalidation "k8s.io/kubernetes/pkg/apis/policy/validation"
	"k8s.io/kubernetes/pkg/capabilities"
	"k8s.io/kubernetes/pkg/features"
)

// validate finds most of what the API server would refuse in a change, so that a mistake in the last step is
// reported before the first one runs.
func validate(change Change, isNew bool) error {
	u := change.Unstructured
	if change.Action != Apply && (change.Action != Patch || !IsNode(u)) {
		return nil
	}
	faults, err := faultsOf(u)
	if err != nil {
		return err
	}
	if !isNew {
		// The stored object may have what the manifest lacks.
		faults = slices.DeleteFunc(faults, func(fault *field.Error) bool {
			return fault.Type == field.ErrorTypeRequired || fault.Type == field.ErrorTypeNotFound || fault.Field == "spec.template.metadata.labels"
		})
	}
	return faults.ToAggregate()
}

func faultsOf(u *unstructured.Unstructured) (field.ErrorList, error) {
	if PodSpecPath(u) == nil && !IsNode(u) && u.GetKind() != "PodDisruptionBudget" {
		return metadataFaults(u), nil
	}
	object, err := internalForm(u)
	if err != nil {
		return nil, err
	}
	// Privileged pods are allowed. The first validation fixes this setting for the whole process, API server
	// included, and its default is false.
	capabilities.Setup(true, 0)
	switch o := object.(type) {
	case *core.Node:
		return corevalidation.ValidateNode(o), nil
	case *core.Pod:
		podutil.DropDisabledPodFields(o, nil)
		options := podutil.GetValidationOptionsFromPodSpecAndMeta(&o.Spec, nil, &o.ObjectMeta, nil)
		options.ResourceIsPod = true
		return append(metadataFaults(u), corevalidation.ValidatePodSpec(&o.Spec, &o.ObjectMeta, field.NewPath("spec"), options)...), nil
	case *apps.Deployment:
		return appsvalidation.ValidateDeployment(o, prepareTemplate(&o.Spec.Template)), nil
	case *apps.ReplicaSet:
		return appsvalidation.ValidateReplicaSet(o, prepareTemplate(&o.Spec.Template)), nil
	case *apps.DaemonSet:
		return appsvalidation.ValidateDaemonSet(o, prepareTemplate(&o.Spec.Template)), nil
	case *apps.StatefulSet:
		options := appsvalidation.StatefulSetValidationOptions{
			AllowStatefulSetRecreateStrategy: utilfeature.DefaultFeatureGate.Enabled(features.StatefulSetRecreateStrategy),
		}
		return appsvalidation.ValidateStatefulSet(o, options, prepareTemplate(&o.Spec.Template)), nil
	case *batch.Job:
		// Only a Job's template is validated, since the rest needs the selector that the API server generates.
		options := prepareTemplate(&o.Spec.Template)
		return append(metadataFaults(u), corevalidation.ValidatePodTemplateSpec(&o.Spec.Template, field.NewPath("spec", "template"), options)...), nil
	case *policy.PodDisruptionBudget:
		return policyvalidation.ValidatePodDisruptionBudget(o, policyvalidation.PodDisruptionBudgetValidationOptions{}), nil
	}
	return metadataFaults(u), nil
}

// internalForm returns u, with its defaults, in the types that upstream validates.
func internalForm(u *unstructured.Unstructured) (runtime.Object, error) {
	kind := u.GroupVersionKind()
	typed, err := legacyscheme.Scheme.New(kind)
	if err != nil {
		return nil, err
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, typed); err != nil {
		return nil, err
	}
	legacyscheme.Scheme.Default(typed)
	return legacyscheme.Scheme.ConvertToVersion(typed, runtime.InternalGroupVersioner)
}

// prepareTemplate drops the fields of features that are off, as the API server does first.
func prepareTemplate(template *core.PodTemplateSpec) corevalidation.PodValidationOptions {
	podutil.DropDisabledTemplateFields(template, nil)
	return podutil.GetValidationOptionsFromPodTemplate(template, nil)
}

func metadataFaults(u *unstructured.Unstructured) field.ErrorList {
	if u.GetKind() == "CSIDriver" { // Its name may have capitals.
		return nil
	}
	return apivalidation.ValidateObjectMetaAccessor(u, simulated[u.GetKind()].namespaced, apivalidation.NameIsDNSSubdomain, field.NewPath("metadata"))
}
