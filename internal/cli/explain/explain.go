// Package explain is `evenkeel explain`. It says why a pod is Pending, or why it landed where it did. Every
// verdict comes from the scheduler's own plugins, run by package offline. This package adds the numbers behind
// their refusals, and searches for a change that they would accept.
//
// Its terms:
//   - A judgement is what one profile makes of the pod.
//   - A failure is one reason for which a filter refuses a node. Its gap is how far the node is from
//     passing.
//   - A miss is a refused node with its failures. The nearest miss has the fewest, and then the smallest
//     gaps.
//   - A blocker is a failure that holds on every node, such as a scheduling gate.
//   - An edit is one change to the pod or the cluster that may fix a failure. A plan is edits for one
//     node.
package explain

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	resourcehelper "k8s.io/component-helpers/resource"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"

	"evenkeel.dev/evenkeel/internal/cli/offline"
	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	"evenkeel.dev/evenkeel/internal/phrase"
)

// Explain judges one of the cluster's pods by cfg, which comes from plugins.LoadConfig. It leaves
// the cluster as it is.
func Explain(ctx context.Context, cluster *snapshot.Cluster, cfg *config.KubeSchedulerConfiguration, name types.NamespacedName) (*Report, error) {
	if err := checkRead(cluster); err != nil {
		return nil, err
	}
	at := slices.IndexFunc(cluster.Pods, func(pod *v1.Pod) bool { return pod.Namespace == name.Namespace && pod.Name == name.Name })
	if at < 0 {
		return nil, notFound(cluster, name)
	}
	original := cluster.Pods[at]
	r := newReport(original)

	view, pod := *cluster, unbound(original)
	view.Pods = slices.Clone(cluster.Pods)
	view.Pods[at] = pod
	r.note(leaveOutUnread(cluster, pod, r)...)
	scheduler, err := offline.New(ctx, &view, cfg)
	if err != nil {
		return nil, err
	}

	scheduler.RecallEvictions()
	if err := scheduler.ShowHealth(cfg, cluster, original); err != nil {
		return nil, err
	}
	profile := scheduler.ProfileFor(pod)
	j := &judge{ctx: ctx, scheduler: scheduler, cluster: &view, profile: profile, rules: Evenkeel, pod: pod, state: r.State, boundNode: r.Node}
	if r.Judgement, err = j.judge(); err != nil {
		return nil, err
	}
	served := profile.Name() == pod.Spec.SchedulerName
	if !served && pod.Spec.SchedulerName == v1.DefaultSchedulerName {
		j.profile, j.rules = scheduler.Stock(), Stock
		stock, err := j.judge()
		if err != nil {
			return nil, err
		}
		r.addStock(stock)
	}
	r.note(r.schedulerNotes(served, profile.Name())...)
	r.note(r.podNotes(original)...)
	r.note(r.dataNotes(cluster, cfg)...)
	r.note(r.healthNotes(cluster)...)
	return r, ctx.Err()
}

func checkRead(cluster *snapshot.Cluster) error {
	for _, kind := range []snapshot.Kind{snapshot.Pods, snapshot.Nodes} {
		if err := cluster.Missing[kind]; apierrors.IsForbidden(err) {
			return fmt.Errorf("a pod cannot be explained without the list of all %s: %w", kind, err)
		}
	}
	return nil
}

func notFound(cluster *snapshot.Cluster, name types.NamespacedName) error {
	var namesakes []string
	for _, pod := range cluster.Pods {
		if pod.Name == name.Name {
			namesakes = append(namesakes, nameOf(pod))
		}
	}
	if namesakes = append(namesakes, workloadsNamed(cluster, name.Name)...); len(namesakes) > 0 {
		return fmt.Errorf("pod %s not found; there is %s", name, phrase.List(namesakes, fewNames))
	}
	return fmt.Errorf("pod %s not found", name)
}

func newReport(pod *v1.Pod) *Report {
	r := &Report{
		Pod: nameOf(pod), SchedulerName: pod.Spec.SchedulerName, State: Pending, Node: pod.Spec.NodeName,
		Priority: corev1helpers.PodPriority(pod), Requests: map[string]string{}, Notes: []string{},
	}
	for name, quantity := range resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}) {
		r.Requests[string(name)] = quantity.String()
	}
	switch {
	case podutil.IsPodTerminal(pod):
		r.State = Finished
	case r.Node != "":
		r.State = Bound
	default:
		r.NominatedNode, r.Recorded = pod.Status.NominatedNodeName, recorded(pod)
	}
	return r
}

func (r *Report) note(notes ...string) { r.Notes = append(r.Notes, notes...) }

// recorded returns why the pod's scheduler last failed to place it.
func recorded(pod *v1.Pod) string {
	if _, c := podutil.GetPodCondition(&pod.Status, v1.PodScheduled); c != nil && c.Status == v1.ConditionFalse {
		return c.Message
	}
	return ""
}

// unbound returns a copy of the pod that waits for a node.
func unbound(original *v1.Pod) *v1.Pod {
	pod := original.DeepCopy()
	pod.DeletionTimestamp = nil
	if pod.Spec.NodeName != "" || podutil.IsPodTerminal(pod) {
		pod.Spec.NodeName = ""
		pod.Status = v1.PodStatus{
			Phase:                       v1.PodPending,
			ResourceClaimStatuses:       pod.Status.ResourceClaimStatuses,
			ExtendedResourceClaimStatus: pod.Status.ExtendedResourceClaimStatus,
		}
	}
	return pod
}

// addStock adds the stock scheduler's judgement, and puts it first if it accounts better for the pod's state.
// That is a guess, because nothing in a cluster says which program serves default-scheduler.
func (r *Report) addStock(stock Judgement) {
	ours, theirs := r.likelihood(&r.Judgement), r.likelihood(&stock)
	// Only DefaultPreemption's message has this wording, so it shows that the stock scheduler refused the pod.
	byStock := strings.Contains(r.Recorded, "preemption: 0/")
	if theirs > ours || theirs == ours && byStock {
		r.Judgement, stock = stock, r.Judgement
	}
	r.Other = &stock
}

// likelihood is greater for a judgement that comes closer to the pod's real state.
func (r *Report) likelihood(j *Judgement) int {
	switch {
	case r.Node != "":
		if rank, _ := j.rankOf(r.Node); rank > 0 {
			return -rank
		}
		return math.MinInt
	case j.Verdict == Fits:
		return 0
	case j.Verdict == Unschedulable && r.NominatedNode == "", j.Verdict == Waits && j.Target == r.NominatedNode:
		return 2
	}
	return 1
}

// rankOf returns a node's place among the feasible ones, from 1, and how many share that place. The
// place is 0 for a node that is refused.
func (j *Judgement) rankOf(node string) (rank, sharing int) {
	at := slices.IndexFunc(j.Feasible, func(c Candidate) bool { return c.Node == node })
	if at < 0 {
		return 0, 0
	}
	rank = 1
	for _, c := range j.Feasible {
		if c.Score > j.Feasible[at].Score {
			rank++
		} else if c.Score == j.Feasible[at].Score {
			sharing++
		}
	}
	return rank, sharing
}
