package explain

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"evenkeel.dev/evenkeel/internal/cli/input"
	"evenkeel.dev/evenkeel/internal/cli/output"
	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	"evenkeel.dev/evenkeel/internal/phrase"
	"evenkeel.dev/evenkeel/internal/placement/workload"
)

// Workload is the state of the workload that was asked about.
type Workload struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Desired is how many pods it wants now. It is nil for a CronJob, and if only the pods were read.
	Desired *int `json:"desired,omitempty"`
	// Pods counts those that are neither finished nor terminating. Bound and Ready count among them.
	Pods  int `json:"pods"`
	Bound int `json:"bound"`
	Ready int `json:"ready"`
	// Pending names the pods that have no node, or that have one and are still in the phase Pending. The first is
	// the one explained.
	Pending []string `json:"pending"`
	// Causes are sentences on why it has no more pods.
	Causes []string `json:"causes"`

	// placed is one of its pods that has a node, or "".
	placed string
}

// describeWorkload finds a workload's pods. The pods alone are enough, for a snapshot that has nothing else.
func describeWorkload(cluster *snapshot.Cluster, ref input.Reference) (*Workload, error) {
	c, found := controllerOf(cluster, ref)
	family := familyOf(cluster, ref)
	pods := slices.DeleteFunc(slices.Clone(cluster.Pods), func(pod *v1.Pod) bool { return !family.owns(pod) })
	if !found && len(pods) == 0 {
		return nil, workloadNotFound(cluster, ref)
	}
	w := &Workload{Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name, Desired: c.desired, Pending: []string{}, Causes: append([]string{}, c.causes...)}
	refusal := cmp.Or(c.refusal, family.lastRefusal(cluster.Events))
	if selector, err := metav1.LabelSelectorAsSelector(c.selector); err == nil && len(pods) == 0 && refusal == "" && !selector.Empty() {
		// Pods that were written by hand name no owner.
		pods = slices.DeleteFunc(slices.Clone(cluster.Pods), func(pod *v1.Pod) bool {
			return pod.Namespace != ref.Namespace || len(pod.OwnerReferences) > 0 || !selector.Matches(labels.Set(pod.Labels))
		})
	}
	w.count(pods)
	w.explainShortfall(c, refusal)
	return w, nil
}

// explainShortfall adds why pods are missing, if some are. refusal is the API server's last answer to a new pod, or "".
func (w *Workload) explainShortfall(c controller, refusal string) {
	short := c.desired != nil && w.Pods < *c.desired || c.desired == nil && w.Pods == 0
	if short && c.inOrder && w.Ready < w.Pods {
		w.Causes = append(w.Causes, "It creates its pods in order, and the next only once all before it are ready.")
	}
	switch {
	// An event outlives its cause, and a condition does not.
	case refusal != "" && (short || c.refusal != "" || c.rollingOut):
		w.Causes = append(w.Causes, "Its controller could not create a pod: "+refusal)
	case short && len(w.Causes) == 0 && c.desired != nil:
		w.Causes = append(w.Causes, "Nothing that was read says why pods are missing. Its events may: "+
			output.Kubectl("describe", strings.ToLower(w.Kind), "--namespace="+w.Namespace, "--", w.Name))
	}
}

// count puts first the Pending pod that most needs explaining, and among equals the newest, which is of the latest template.
func (w *Workload) count(pods []*v1.Pod) {
	urgency := func(pod *v1.Pod) int {
		switch {
		case pod.Spec.NodeName != "":
			return 0
		case pod.Status.NominatedNodeName != "":
			return 1
		}
		return 2
	}
	slices.SortStableFunc(pods, func(a, b *v1.Pod) int {
		return cmp.Or(urgency(b)-urgency(a), b.CreationTimestamp.Compare(a.CreationTimestamp.Time), compareNames(a.Name, b.Name))
	})
	for _, pod := range pods {
		if pod.Spec.NodeName != "" {
			w.placed = cmp.Or(w.placed, pod.Name)
		}
		if !snapshot.IsActive(pod) {
			continue
		}
		w.Pods++
		if pod.Spec.NodeName != "" {
			w.Bound++
		}
		if podutil.IsPodReady(pod) {
			w.Ready++
		}
		if pod.Spec.NodeName == "" || pod.Status.Phase == v1.PodPending {
			w.Pending = append(w.Pending, pod.Name)
		}
	}
}

// A family is a workload and the controllers that it owns, by kind and name.
type family struct {
	root    input.Reference
	members map[[2]string]bool
	// read has the ReplicaSets and Jobs of the namespace that the cluster has.
	read map[[2]string]bool
}

func familyOf(cluster *snapshot.Cluster, ref input.Reference) family {
	f := family{root: ref, members: map[[2]string]bool{{ref.Kind, ref.Name}: true}, read: map[[2]string]bool{}}
	for kind, objects := range map[string][]snapshot.Object{"ReplicaSet": cluster.Objects(snapshot.ReplicaSets), "Job": cluster.Objects(snapshot.Jobs)} {
		for _, object := range objects {
			if object.GetNamespace() == ref.Namespace {
				key, owner := [2]string{kind, object.GetName()}, metav1.GetControllerOfNoCopy(object)
				f.read[key] = true
				f.members[key] = f.members[key] || owner != nil && owner.Kind == ref.Kind && owner.Name == ref.Name
			}
		}
	}
	return f
}

func (f family) owns(pod *v1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil || pod.Namespace != f.root.Namespace {
		return false
	}
	switch key := [2]string{owner.Kind, owner.Name}; {
	case f.members[key] || f.read[key]:
		return f.members[key]
	case f.root.Kind == "Deployment":
		return workload.DeploymentOf(pod) == f.root.Name
	}
	// A CronJob names a Job after itself and the minute for which it was scheduled.
	minute, named := strings.CutPrefix(owner.Name, f.root.Name+"-")
	return f.root.Kind == "CronJob" && owner.Kind == "Job" && named && strings.Trim(minute, "0123456789") == ""
}

// lastRefusal returns the message of the family's newest FailedCreate event, or "".
func (f family) lastRefusal(events []*v1.Event) string {
	var last v1.Event
	for _, event := range events {
		about := event.InvolvedObject
		if event.Namespace == f.root.Namespace && f.members[[2]string{about.Kind, about.Name}] && !event.LastTimestamp.Before(&last.LastTimestamp) {
			last = *event
		}
	}
	return last.Message
}

func workloadNotFound(cluster *snapshot.Cluster, ref input.Reference) error {
	resource := strings.ToLower(ref.Kind) + "s"
	if missing := cluster.Missing[snapshot.Kind(resource)]; missing != nil && !errors.Is(missing, snapshot.ErrAbsent) {
		return fmt.Errorf("%s has no pod, and cannot be looked up: %w", ref, missing)
	}
	if namesakes := workloadsNamed(cluster, ref.Name); len(namesakes) > 0 {
		return fmt.Errorf("%s not found; there is %s", ref, phrase.List(namesakes, fewNames))
	}
	return fmt.Errorf("%s not found", ref)
}

// workloadsNamed returns the workloads of that name in all namespaces, each as an argument for this command.
func workloadsNamed(cluster *snapshot.Cluster, name string) (found []string) {
	add := func(kind string, object metav1.Object) {
		if object.GetName() == name {
			found = append(found, kind+"/"+nameOf(object))
		}
	}
	for _, kind := range []snapshot.Kind{snapshot.Deployments, snapshot.StatefulSets, snapshot.DaemonSets, snapshot.ReplicaSets, snapshot.ReplicationControllers, snapshot.Jobs} {
		for _, object := range cluster.Objects(kind) {
			add(strings.TrimSuffix(string(kind), "s"), object)
		}
	}
	for _, cronJob := range cluster.CronJobs {
		add("cronjob", cronJob)
	}
	return found
}

func (w *Workload) write(p *page) {
	name := w.Kind + " " + w.Namespace + "/" + w.Name
	counts := phrase.Count(w.Pods, "pod")
	if w.Desired != nil {
		counts += fmt.Sprintf(", and wants %d", *w.Desired)
	}
	if w.Pods > 0 {
		counts += fmt.Sprintf(": %d on a node, %d ready", w.Bound, w.Ready)
	}
	switch {
	case len(w.Pending) == 0:
		p.line(0, "%s has no Pending pod. It has %s.", name, counts)
	case len(w.Pending) == 1:
		p.line(0, "%s has %s. One is Pending.", name, counts)
	default:
		p.line(0, "%s has %s. Pending, beside the one below: %s.", name, counts, phrase.List(w.Pending[1:], p.limit(fewNames)))
	}
	for _, cause := range w.Causes {
		p.line(1, "%s", cause)
	}
	if len(w.Pending) == 0 && w.placed != "" {
		p.line(0, "To see why a pod landed where it did, name it, such as %s.", output.Shell("pod/"+w.Namespace+"/"+w.placed))
	}
}
