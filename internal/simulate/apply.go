package simulate

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/utils/ptr"

	"evenkeel.dev/evenkeel/internal/simulate/scenario"
)

// applier writes objects as kubectl's client-side apply does. It may change the objects that it is
// given, and is safe for concurrent use on different ones.
type applier struct {
	client        kubernetes.Interface
	dynamic       dynamic.Interface
	mapper        meta.RESTMapper
	schedulerName string

	mu sync.Mutex
	// lastApplied takes the place of kubectl's annotation, which would double the size of each object.
	lastApplied map[scenario.Key][]byte
}

func newApplier(config *rest.Config, client kubernetes.Interface, schedulerName string) (*applier, error) {
	dynamicClient, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	groups, err := restmapper.GetAPIGroupResources(client.Discovery())
	if err != nil {
		return nil, err
	}
	return &applier{
		client:        client,
		dynamic:       dynamicClient,
		mapper:        restmapper.NewDiscoveryRESTMapper(groups),
		schedulerName: schedulerName,
		lastApplied:   map[scenario.Key][]byte{},
	}, nil
}

// resourceFor also gives u the namespace that its kind calls for.
func (a *applier) resourceFor(u *unstructured.Unstructured) (dynamic.ResourceInterface, error) {
	kind := u.GroupVersionKind()
	mapping, err := a.mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		return nil, fmt.Errorf("the API server does not serve apiVersion %q for this kind", u.GetAPIVersion())
	}
	namespace := ""
	if mapping.Scope.Name() == meta.RESTScopeNameNamespace {
		namespace = scenario.KeyOf(u).Namespace
	}
	u.SetNamespace(namespace)
	return a.dynamic.Resource(mapping.Resource).Namespace(namespace), nil
}

func (a *applier) apply(ctx context.Context, u *unstructured.Unstructured) error {
	resource, err := a.resourceFor(u)
	if err != nil {
		return err
	}
	path := scenario.PodSpecPath(u)
	// A manifest with no pod spec is left for the API server to refuse.
	if spec, _, _ := unstructured.NestedFieldNoCopy(u.Object, path...); path != nil && spec != nil {
		if err := unstructured.SetNestedField(u.Object, a.schedulerName, append(path, "schedulerName")...); err != nil {
			return err
		}
	}
	modified, err := json.Marshal(u.Object)
	if err != nil {
		return err
	}
	a.mu.Lock()
	original := a.lastApplied[scenario.KeyOf(u)]
	a.lastApplied[scenario.KeyOf(u)] = modified
	a.mu.Unlock()

	stored, err := resource.Get(ctx, u.GetName(), metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		stored, err = a.create(ctx, resource, u)
	case err == nil:
		stored, err = patch(ctx, resource, stored, original, modified)
		if err == nil && scenario.IsNode(u) {
			err = patchStatus(ctx, resource, u)
		}
	}
	if err != nil {
		return err
	}
	return a.checkTemplate(ctx, stored)
}

// create also creates the object's namespace, if that is missing.
func (a *applier) create(ctx context.Context, resource dynamic.ResourceInterface, u *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	if name := u.GetNamespace(); name != "" {
		if err := a.ensureNamespace(ctx, name); err != nil {
			return nil, err
		}
	}
	return resource.Create(ctx, u, metav1.CreateOptions{})
}

func (a *applier) ensureNamespace(ctx context.Context, name string) error {
	namespaces := a.client.CoreV1().Namespaces()
	_, err := namespaces.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		_, err = namespaces.Create(ctx, &v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	}
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// patch sets what the manifest says, removes what only the previous manifest said, and keeps the rest.
func patch(ctx context.Context, resource dynamic.ResourceInterface, stored *unstructured.Unstructured, original, modified []byte) (*unstructured.Unstructured, error) {
	typed, err := scheme.Scheme.New(stored.GroupVersionKind())
	if err != nil {
		return nil, err
	}
	schema, err := strategicpatch.NewPatchMetaFromStruct(typed)
	if err != nil {
		return nil, err
	}
	current, err := stored.MarshalJSON()
	if err != nil {
		return nil, err
	}
	data, err := strategicpatch.CreateThreeWayMergePatch(original, modified, current, schema, true)
	if err != nil {
		return nil, err
	}
	return resource.Patch(ctx, stored.GetName(), types.StrategicMergePatchType, data, metav1.PatchOptions{})
}

// patchStatus does the kubelet's part in resizing a node.
func patchStatus(ctx context.Context, resource dynamic.ResourceInterface, u *unstructured.Unstructured) error {
	data, err := json.Marshal(map[string]any{"status": u.Object["status"]})
	if err != nil {
		return err
	}
	_, err = resource.Patch(ctx, u.GetName(), types.MergePatchType, data, metav1.PatchOptions{}, "status")
	return err
}

// checkTemplate asks whether admission accepts a workload's pods. Its controller would only try
// again and again, and the report would show a workload with no pods and no reason.
func (a *applier) checkTemplate(ctx context.Context, workload *unstructured.Unstructured) error {
	fields, found, err := unstructured.NestedMap(workload.Object, "spec", "template")
	if scenario.PodSpecPath(workload) == nil || !found {
		return nil
	}
	if err != nil {
		return err
	}
	pod := &v1.Pod{}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(fields, pod); err != nil {
		return err
	}
	pod.Name, pod.Namespace, pod.GenerateName = "", "", workload.GetName()+"-"
	if err := addClaimVolumes(pod, workload); err != nil {
		return err
	}
	_, err = a.client.CoreV1().Pods(workload.GetNamespace()).Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err != nil {
		return fmt.Errorf("its pods are refused: %w", err)
	}
	return nil
}

// addClaimVolumes stands in for the volumes that a StatefulSet's controller adds to each pod.
func addClaimVolumes(pod *v1.Pod, workload *unstructured.Unstructured) error {
	if workload.GetKind() != "StatefulSet" {
		return nil
	}
	var set appsv1.StatefulSet
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(workload.Object, &set); err != nil {
		return err
	}
	for i := range set.Spec.VolumeClaimTemplates {
		name := set.Spec.VolumeClaimTemplates[i].Name
		pod.Spec.Volumes = append(slices.DeleteFunc(pod.Spec.Volumes, func(v v1.Volume) bool { return v.Name == name }), v1.Volume{
			Name:         name,
			VolumeSource: v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: name}},
		})
	}
	return nil
}

func (a *applier) delete(ctx context.Context, u *unstructured.Unstructured) error {
	resource, err := a.resourceFor(u)
	if err != nil {
		return err
	}
	a.mu.Lock()
	delete(a.lastApplied, scenario.KeyOf(u))
	a.mu.Unlock()
	return resource.Delete(ctx, u.GetName(), metav1.DeleteOptions{PropagationPolicy: ptr.To(metav1.DeletePropagationBackground)})
}
