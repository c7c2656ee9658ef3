package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	quota "k8s.io/apiserver/pkg/quota/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"evenkeel.dev/evenkeel/internal/cli/offline"
	"evenkeel.dev/evenkeel/pkg/plugins/density"
	"evenkeel.dev/evenkeel/pkg/plugins/spread"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

var (
	// errNoRoom is why a rehearsal fails if no node takes a replacement.
	errNoRoom = errors.New("would fit on no node")
	// errTooMany is why it fails once the check has used up its trials.
	errTooMany = errors.New("the check has too many fixes to rehearse them all. Audit one namespace, with -n")
)

// A search for room may pass every node, so the rehearsals of a check share a number of trials of a pod on a node
// that is linear in the size of the cluster. To begin a cycle costs about one trial for every nodesPerTrial nodes.
const leastTrials, trialsPerObject, nodesPerTrial = 200_000, 20, 32

func (a *auditor) renewTrials() { a.trials = leastTrials + trialsPerObject*(len(a.Nodes)+len(a.Pods)) }

// A rehearsal replaces running pods in the offline scheduler, to learn whether a fix would leave one Pending.
// Each replacement sees those before it.
type rehearsal struct {
	*auditor
	offline *offline.Scheduler
	apply   func(offline.Change) error
	// nodes are the names of the nodes to try. The search goes on at next, so that it does not pass the same
	// full nodes for each pod.
	nodes []string
	next  int
}

// replacement says how a pod is made again. The zero value deletes it, and puts its like on any node.
type replacement struct {
	// change, if set, is applied to the new pod.
	change func(*v1.Pod)
	// only, if set, limits the nodes.
	only func(*v1.Node) bool
	// surge has the old pod stay until the new one has a node.
	surge bool
	// capped holds the pods of other schedulers to PodDensity's limits too.
	capped bool
	// evicted marks a pod that no rollout replaces. A Deployment's then comes from the template of its own revision.
	evicted bool
}

// rehearse calls play, and then takes back all its replacements.
func (a *auditor) rehearse(play func(*rehearsal) error) error {
	if missing := a.roomNotKnown(); missing != nil {
		return missing
	}
	scheduler, err := a.scheduler()
	if err != nil {
		return err
	}
	return scheduler.SupposeEach(func(apply func(offline.Change) error) error {
		return play(&rehearsal{auditor: a, offline: scheduler, apply: apply, nodes: a.nodeNames})
	})
}

// replace puts a new pod in the place of a bound one. If no node takes the new pod, the old one stays.
func (r *rehearsal) replace(ctx context.Context, old *v1.Pod, how replacement) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if r.trials <= 0 {
		return errTooMany
	}
	r.trials -= len(r.Nodes) / nodesPerTrial
	if missingData := r.missingClaimData(old); missingData != "" {
		return fmt.Errorf("for pod %s, %s", old.Name, missingData)
	}
	pod, leaves := r.successorOf(old, how), []*v1.Pod{old}
	if !how.surge {
		if err := r.apply(offline.Change{Without: leaves}); err != nil {
			return err
		}
	}
	node := r.findNode(ctx, pod, old.Spec.NodeName, how)
	if node == "" {
		if !how.surge {
			if err := r.apply(offline.Change{With: leaves}); err != nil {
				return err
			}
		}
		return fmt.Errorf("a new pod in the place of %s %w", old.Name, errNoRoom)
	}
	// The pod takes the old one's status, so that maxStarting does not count it.
	pod.Spec.NodeName, pod.Status = node, old.Status
	arrival := offline.Change{With: []*v1.Pod{pod}}
	if how.surge {
		arrival.Without = leaves
	}
	return r.apply(arrival)
}

// successorOf returns the pod that a controller would make in the place of this one. It keeps the name and the
// UID, by which its claims know it. It has no age, so it is past every wait that ends by itself.
func (a *auditor) successorOf(old *v1.Pod, how replacement) *v1.Pod {
	pod := &v1.Pod{ObjectMeta: *old.ObjectMeta.DeepCopy(), Spec: *old.Spec.DeepCopy()}
	pod.CreationTimestamp, pod.Spec.NodeName = metav1.Time{}, ""
	if w := a.workloads.byPod[old]; !how.evicted || w.kind != kindDeployment {
		w.followTemplate(pod)
	}
	if how.change != nil {
		how.change(pod)
	}
	// Soft constraints refuse no pod, and as a score they are not counted.
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, wellknown.SoftSpreadAnnotation, string(spread.Score))
	if !a.profiles.serve(pod) {
		// Evenkeel's profile judges the pod, and under an explicit Ignore it counts as the stock scheduler does.
		for i := range pod.Spec.TopologySpreadConstraints {
			if c := &pod.Spec.TopologySpreadConstraints[i]; c.NodeTaintsPolicy == nil {
				c.NodeTaintsPolicy = new(v1.NodeInclusionPolicyIgnore)
			}
		}
	}
	return pod
}

// followTemplate gives a pod what the workload's template has come to ask for since the pod was made. The pod
// keeps the containers, requests and tolerations that admission gave it.
func (w *workload) followTemplate(pod *v1.Pod) {
	if w.template == nil {
		return
	}
	spec := &w.template.Spec
	pod.Spec.NodeSelector = labels.Merge(pod.Spec.NodeSelector, spec.NodeSelector)
	pod.Spec.Tolerations = append(pod.Spec.Tolerations, spec.Tolerations...)
	// A DaemonSet's pod has its node's name for a node affinity.
	if spec.Affinity != nil && spec.Affinity.NodeAffinity != nil && w.kind != kindDaemonSet {
		pod.Spec.Affinity = cmp.Or(pod.Spec.Affinity, &v1.Affinity{})
		pod.Spec.Affinity.NodeAffinity = spec.Affinity.NodeAffinity
	}
	for i := range spec.Containers {
		written := &spec.Containers[i]
		j := slices.IndexFunc(pod.Spec.Containers, func(c v1.Container) bool { return c.Name == written.Name })
		if j < 0 {
			j, pod.Spec.Containers = len(pod.Spec.Containers), append(pod.Spec.Containers, v1.Container{Name: written.Name})
		}
		// A limit stands in for a request that is left out.
		requests, resources := v1.ResourceList{}, &pod.Spec.Containers[j].Resources
		maps.Copy(requests, written.Resources.Limits)
		maps.Copy(requests, written.Resources.Requests)
		resources.Requests = quota.Max(resources.Requests, requests)
	}
}

// findNode returns a node that takes the pod, or "". It tries home first.
func (r *rehearsal) findNode(ctx context.Context, pod *v1.Pod, home string, how replacement) string {
	cycle, capped := r.offline.ProfileFor(pod).Begin(ctx, pod), how.capped || r.profiles.serve(pod)
	takes := func(node fwk.NodeInfo) bool {
		r.trials--
		if node == nil || how.only != nil && !how.only(node.Node()) {
			return false
		}
		status := cycle.Refusal(node)
		return status.IsSuccess() || !capped && status.Plugin() == density.Name
	}
	if takes(r.offline.Node(home)) {
		return home
	}
	for range r.nodes {
		r.next = (r.next + 1) % len(r.nodes)
		if name := r.nodes[r.next]; takes(r.offline.Node(name)) {
			return name
		}
	}
	return ""
}

// checkRollout returns an error if that change to the workload's template would not last, or if a running pod
// that it replaces might not come back. Pods are replaced one at a time.
func (a *auditor) checkRollout(ctx context.Context, w *workload, change func(*v1.Pod)) error {
	if w.manager != "" {
		return fmt.Errorf("%s manages it, and would undo the change", w.manager)
	}
	bound := w.bound()
	if len(bound) == 0 {
		return nil
	}
	return a.rehearse(func(r *rehearsal) error {
		for _, pod := range slices.Backward(bound) {
			if err := r.replace(ctx, pod, replacement{change: change, surge: w.surges}); err != nil {
				return err
			}
		}
		return nil
	})
}

// checkRebalance returns an error unless a rollout is safe, and could move the pod to one of the better nodes.
func (a *auditor) checkRebalance(ctx context.Context, w *workload, pod *v1.Pod, change func(*v1.Pod), better func(*v1.Node) bool) error {
	if w.stalled {
		return errors.New("its rollout is paused or past its deadline")
	}
	err := a.rehearse(func(r *rehearsal) error { return r.replace(ctx, pod, replacement{change: change, only: better}) })
	switch {
	case errors.Is(err, errNoRoom) && slices.ContainsFunc(pod.Spec.Volumes, func(v v1.Volume) bool { return v.PersistentVolumeClaim != nil }):
		return fmt.Errorf("pod %s cannot move to an emptier domain: its volume is not there, or there is no room", pod.Name)
	case errors.Is(err, errNoRoom):
		return fmt.Errorf("no emptier domain has room for pod %s", pod.Name)
	case err != nil:
		return err
	}
	return a.checkRollout(ctx, w, change)
}

// withheld is the fix in the place of one that failed its rehearsal. change says in prose what that would do.
func (w *workload) withheld(change string, cause error) fix {
	return advice.of(comment("No command is given, because "+cause.Error()+"."), comment("Once that is solved, "+change+"."), w.listPods())
}

// listPods returns a command that shows where the workload's pods are.
func (w *workload) listPods() string {
	if selector := w.podSelector(); selector != "" {
		return kubectl("get", "pods", "-n", w.namespace, "--selector="+selector, "-o", "wide")
	}
	return kubectl("get", "pods", "-n", w.namespace, "-o", "wide")
}

// rolloutNote says what a change to the template does to the running pods.
func (w *workload) rolloutNote() string {
	switch {
	case !w.rollsOut():
		return comment("This reaches only new pods:")
	case w.recreates:
		return comment("This stops all the pods before it starts new ones, as the strategy is Recreate:")
	}
	return comment("This rolls the pods out:")
}
