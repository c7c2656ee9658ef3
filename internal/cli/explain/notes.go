package explain

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"evenkeel.dev/evenkeel/internal/cli/offline"
	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	"evenkeel.dev/evenkeel/internal/placement/skew"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

// sampledAbove is the number of feasible nodes up to which the scheduler always scores all.
const sampledAbove = 100

// leaveOutUnread removes from the pod the claims whose objects were not read, and returns notes on them. The
// plugins would report those claims as missing, which is not why the pod is Pending.
func leaveOutUnread(cluster *snapshot.Cluster, pod *v1.Pod, r *Report) (notes []string) {
	// A kind may be absent from a file because the cluster had none. It counts as unread only if the pod's own
	// state shows that its claims existed.
	existed := r.Node != "" || r.Recorded != "" && !strings.Contains(strings.ToLower(r.Recorded), "persistentvolume")
	unread := func(kind snapshot.Kind) bool {
		return apierrors.IsForbidden(cluster.Missing[kind]) || cluster.Missing[kind] != nil && existed
	}
	for _, use := range claimsOf(cluster, pod) {
		needs := snapshot.StorageClasses
		if use.claim == nil {
			needs = snapshot.PersistentVolumeClaims
		} else if use.claim.Spec.VolumeName != "" {
			needs = snapshot.PersistentVolumes
		}
		switch {
		case unread(needs):
			use.leaveOut(pod)
			notes = append(notes, fmt.Sprintf("The claim %s was not judged, for want of %s. It may rule out more nodes.", use.name, needs))
		case cluster.Missing[needs] != nil:
			notes = append(notes, fmt.Sprintf("The claim %s was judged with no %s, as the snapshot holds none. Add them if the cluster has some.", use.name, needs))
		}
	}
	for _, kind := range []snapshot.Kind{snapshot.ResourceClaims, snapshot.ResourceSlices, snapshot.DeviceClasses} {
		if len(pod.Spec.ResourceClaims) > 0 && unread(kind) {
			pod.Spec.ResourceClaims = nil
			notes = append(notes, fmt.Sprintf("The pod's resource claims were not judged, for want of %s. They may rule out more nodes.", kind))
		}
	}
	return notes
}

// schedulerNotes returns notes for a pod whose real scheduler may have other rules than those that judged it.
func (r *Report) schedulerNotes(served bool, profile string) (notes []string) {
	switch {
	case r.Other != nil:
		notes = append(notes, fmt.Sprintf("The pod asks for %s, so it was judged both by kube-scheduler's default rules and by the profile %s. "+
			"If Evenkeel serves that name, give its configuration with --config.", r.SchedulerName, profile))
	case !served:
		notes = append(notes, fmt.Sprintf("The pod asks for the scheduler %s, which the configuration does not have and whose rules may differ. "+
			"It was judged by the profile %s.", r.SchedulerName, profile))
	}
	if r.State == Pending && r.Verdict == Fits && r.NominatedNode == "" {
		if r.Recorded == "" {
			return append(notes, fmt.Sprintf("No scheduler has left a word on the pod. If it stays Pending, check that one named %s is running and leads.", r.SchedulerName))
		}
		return append(notes, "The pod's scheduler refused it when it last tried. It has yet to try again, or it runs with another configuration than this one (see --config).")
	}
	return notes
}

func (r *Report) podNotes(pod *v1.Pod) (notes []string) {
	if r.State == Finished {
		notes = append(notes, fmt.Sprintf("The pod has finished (%s): it holds no room, and will not be scheduled again.", pod.Status.Phase))
	}
	if pod.DeletionTimestamp != nil {
		notes = append(notes, "The pod is being deleted. It was judged as if it were not.")
	}
	if at, err := skew.HardTimeout(pod); err != nil {
		notes = append(notes, fmt.Sprintf("The pod has no timeout: %s.", err))
	} else if !at.IsZero() {
		notes = append(notes, fmt.Sprintf("Its hard spread constraints were judged as written. From %s on, Evenkeel takes them as soft if preemption finds no room (%s).",
			at.UTC().Format(time.RFC3339), wellknown.HardSpreadTimeoutAnnotation))
	}
	if r.Verdict == Fits && r.NodeCount > sampledAbove && len(r.Feasible) > 1 {
		notes = append(notes, "Every node was scored here. In a cluster of this size the scheduler scores a sample for a pod that does not take the fast path, and may then choose another node that fits.")
	}
	if r.Node == "" {
		return notes
	}
	then := "when it was placed"
	if _, c := podutil.GetPodCondition(&pod.Status, v1.PodScheduled); c != nil && !c.LastTransitionTime.IsZero() {
		then += ", at " + c.LastTransitionTime.UTC().Format(time.RFC3339)
	}
	notes = append(notes, "This is today's state with the pod taken off its node, not the state "+then+".")
	if snapshot.IsStatic(pod) {
		notes = append(notes, "It is a static pod: the kubelet runs it from a file, and no scheduler placed it.")
	}
	if pod.Status.Phase == v1.PodPending {
		notes = append(notes, "Its phase is Pending, but scheduling is over: it waits for the kubelet"+waitingFor(pod)+".")
	}
	if _, ok := r.missOf(r.Node); !ok && !slices.ContainsFunc(r.Feasible, func(c Candidate) bool { return c.Node == r.Node }) {
		notes = append(notes, "Its node "+r.Node+" is not among the nodes that were read.")
	}
	return notes
}

func waitingFor(pod *v1.Pod) string {
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := status.State.Waiting; waiting != nil && waiting.Reason != "" {
			return fmt.Sprintf(" (container %s: %s)", status.Name, waiting.Reason)
		}
	}
	return ""
}

func (j *Judgement) missOf(node string) (Miss, bool) {
	for _, g := range j.Groups {
		if at := slices.IndexFunc(g.Nodes, func(m Miss) bool { return m.Node == node }); at >= 0 {
			return g.Nodes[at], true
		}
	}
	return Miss{}, false
}

// dataNotes returns notes on the data that the judgement lacked.
func (r *Report) dataNotes(cluster *snapshot.Cluster, cfg *config.KubeSchedulerConfiguration) (notes []string) {
	var forbidden []string
	for _, kind := range offline.Kinds() {
		if apierrors.IsForbidden(cluster.Missing[kind]) {
			forbidden = append(forbidden, string(kind))
		}
	}
	if len(forbidden) > 0 {
		notes = append(notes, "Listing is forbidden for "+strings.Join(forbidden, ", ")+". The pod was judged as if there were none, so the answer may be wrong.")
	}

	absent := func(kind snapshot.Kind) bool { return errors.Is(cluster.Missing[kind], snapshot.ErrAbsent) }
	if absent(snapshot.Nodes) {
		notes = append(notes, "The snapshot holds no nodes. Add them if the cluster has some.")
	}
	if absent(snapshot.DaemonSets) && slices.ContainsFunc(cluster.Pods, func(pod *v1.Pod) bool { return snapshot.HasController(pod, "DaemonSet") }) {
		notes = append(notes, "The snapshot holds no daemonsets, so no room was held for their pods.")
	}
	if p := r.Preemption; p != nil && len(p.Victims) > 0 && cluster.Missing[snapshot.Budgets] != nil {
		notes = append(notes, "No poddisruptionbudgets were read, so none protected the victims.")
	}
	if r.Verdict == Preempts && r.Preemption.Plugin == names.DefaultPreemption && r.NodeCount > sampledAbove {
		notes = append(notes, "DefaultPreemption looks for victims on a random sample of the nodes, so it may choose others.")
	}
	if len(cfg.Extenders) > 0 {
		notes = append(notes, "The configuration's extenders were not asked, and may rule out more nodes.")
	}
	return notes
}
