package simulate

import (
	"bytes"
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
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/utils/ptr"

	"evenkeel.dev/evenkeel/internal/cli/adopt"
	"evenkeel.dev/evenkeel/internal/cli/scenario"
)

// applier writes objects as kubectl's client-side apply does. It may change the objects that it is
// given, and is safe for concurrent use on different ones.
type applier struct {
	client  kubernetes.Interface
	dynamic dynamic.Interface
	mapper  meta.RESTMapper

	mu sync.Mutex
	// lastApplied takes the place of kubectl's annotation, which would double the size of each object.
	lastApplied map[scenario.Key][]byte
}

func newApplier(config *rest.Config, client kubernetes.Interface) (*applier, error) {
	dynamicClient, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	groups, err := restmapper.GetAPIGroupResources(client.Discovery())
	if err != nil {
		return nil, err
	}
	return &applier{
		client:      client,
		dynamic:     dynamicClient,
		mapper:      restmapper.NewDiscoveryRESTMapper(groups),
		lastApplied: map[scenario.Key][]byte{},
	}, nil
}

func (a *applier) resourceFor(u *unstructured.Unstructured) (dynamic.ResourceInterface, error) {
	kind := u.GroupVersionKind()
	mapping, err := a.mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		return nil, fmt.Errorf("the API server does not serve apiVersion %q for this kind", u.GetAPIVersion())
	}
	return a.dynamic.Resource(mapping.Resource).Namespace(u.GetNamespace()), nil
}

func (a *applier) apply(ctx context.Context, u *unstructured.Unstructured) error {
	resource, err := a.resourceFor(u)
	if err != nil {
		return err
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
	case err != nil:
	case stored.GetAnnotations()[adopt.InferredAnnotation] != "", scenario.IsHook(u) && !bytes.Equal(original, modified):
		stored, err = replace(ctx, resource, stored, u)
	default:
		if original == nil {
			if original, err = scenario.PresumedManifest(stored, u); err != nil {
				return err
			}
		}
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
	data, err := scenario.ApplyPatch(stored, original, modified)
	if err != nil {
		return nil, err
	}
	return resource.Patch(ctx, stored.GetName(), types.StrategicMergePatchType, data, metav1.PatchOptions{})
}

// replace puts a manifest in the place of a hook, or of an inferred object, whose immutable fields
// were guesses. A new workload adopts the old one's pods.
func replace(ctx context.Context, resource dynamic.ResourceInterface, stored, u *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	// An inferred claim is kept, because it records where its volume is.
	if u.GetKind() == "PersistentVolumeClaim" {
		return stored, nil
	}
	policy := metav1.DeletePropagationOrphan
	if scenario.PodSpecPath(u) == nil || u.GetKind() == "Job" || u.GetKind() == "Pod" {
		policy = metav1.DeletePropagationBackground
	}
	if err := resource.Delete(ctx, u.GetName(), metav1.DeleteOptions{PropagationPolicy: &policy}); err != nil {
		return nil, err
	}
	for {
		created, err := resource.Create(ctx, u, metav1.CreateOptions{})
		if !apierrors.IsAlreadyExists(err) {
			return created, err
		}
		if err := sleep(ctx, sampleInterval); err != nil {
			return nil, err
		}
	}
}

// merge sets what u says and keeps the rest, as kubectl patch does.
func (a *applier) merge(ctx context.Context, u *unstructured.Unstructured) error {
	resource, err := a.resourceFor(u)
	if err != nil {
		return err
	}
	data, err := u.MarshalJSON()
	if err != nil {
		return err
	}
	stored, err := resource.Patch(ctx, u.GetName(), types.StrategicMergePatchType, data, metav1.PatchOptions{})
	if err != nil {
		return err
	}
	if scenario.IsNode(u) {
		return patchStatus(ctx, resource, u)
	}
	return a.checkTemplate(ctx, stored)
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

// checkTemplate returns an error if admission refuses a workload's pods. The controller would only retry for
// ever, and the report would show a workload with no pods and no reason.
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
