package preemption

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	gangs "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"evenkeel.dev/evenkeel/pkg/plugins/spread"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

// Harm is what evicting a set of pods from one node costs. Its fields are in order of weight.
//
// One more victim always makes a Harm greater, which is what lets the search discard a set
// together with all that contain it.
type Harm struct {
	// OverBudget counts evictions beyond the allowance of a disruption budget.
	OverBudget int
	// HighestPriority is that of the victims, or math.MinInt32 if there are none.
	HighestPriority int32
	// WorkloadsDown counts the workloads that are left without a ready replica.
	WorkloadsDown int
	// RealVictims counts the victims that are not placeholders, and PrioritySum adds up theirs.
	RealVictims int
	PrioritySum int64
	// Costly counts DaemonSet pods, gang members and pods marked not to be disrupted.
	Costly int
	// Skew is by how much the preemptor would exceed its soft maxSkew on Node, as pods stand now.
	Skew spread.Excess
	// Victims counts all victims, and SecondsLost adds up how long they have run.
	Victims     int
	SecondsLost int64
	// Node is where the victims run.
	Node string
}

// Compare is negative if h is the lesser harm, positive if other is, and otherwise 0.
func (h *Harm) Compare(other *Harm) int {
	switch {
	case h.OverBudget != other.OverBudget:
		return cmp.Compare(h.OverBudget, other.OverBudget)
	case h.HighestPriority != other.HighestPriority:
		return cmp.Compare(h.HighestPriority, other.HighestPriority)
	case h.WorkloadsDown != other.WorkloadsDown:
		return cmp.Compare(h.WorkloadsDown, other.WorkloadsDown)
	case h.RealVictims != other.RealVictims:
		return cmp.Compare(h.RealVictims, other.RealVictims)
	case h.PrioritySum != other.PrioritySum:
		return cmp.Compare(h.PrioritySum, other.PrioritySum)
	case h.Costly != other.Costly:
		return cmp.Compare(h.Costly, other.Costly)
	}
	switch skew := h.Skew.Compare(other.Skew); {
	case skew != 0:
		return skew
	case h.Victims != other.Victims:
		return cmp.Compare(h.Victims, other.Victims)
	case h.SecondsLost != other.SecondsLost:
		return cmp.Compare(h.SecondsLost, other.SecondsLost)
	}
	return strings.Compare(h.Node, other.Node)
}

func harmless(node string, skew spread.Excess) Harm {
	return Harm{HighestPriority: math.MinInt32, Skew: skew, Node: node}
}

// with returns h with one more victim. It keeps count in the victim's workload and budgets, so
// each call must be undone by c.release.
func (h Harm) with(c *candidate) Harm {
	for _, b := range c.spends {
		if b.taken++; b.taken > b.allowance {
			h.OverBudget++
		}
	}
	h.HighestPriority = max(h.HighestPriority, c.priority)
	if c.last {
		h.WorkloadsDown++
	} else if w := c.atRisk; w != nil {
		if w.taken++; w.taken == w.replicas() {
			h.WorkloadsDown++
		}
	}
	if !c.placeholder {
		h.RealVictims++
		h.PrioritySum += int64(c.priority)
	}
	if c.costly {
		h.Costly++
	}
	h.Victims++
	h.SecondsLost += c.secondsRun
	return h
}

func (c *candidate) release() {
	for _, b := range c.spends {
		b.taken--
	}
	if c.atRisk != nil {
		c.atRisk.taken--
	}
}

// withAll returns h with all these victims.
func (h Harm) withAll(victims []*candidate) Harm {
	for _, c := range victims {
		h = h.with(c)
	}
	for _, c := range victims {
		c.release()
	}
	return h
}

// IsPlaceholder reports whether a pod only holds room for others: it has a negative priority, and
// either runs nothing but the pause image or has the label wellknown.PlaceholderLabel.
func IsPlaceholder(pod *v1.Pod) bool {
	if corev1helpers.PodPriority(pod) >= 0 {
		return false
	}
	if pod.Labels[wellknown.PlaceholderLabel] == "true" {
		return true
	}
	return len(pod.Spec.Containers) > 0 && onlyPause(pod.Spec.Containers) && onlyPause(pod.Spec.InitContainers)
}

// pauseImages are the names that the pause image is published under, in any registry.
var pauseImages = []string{"pause", "pause-amd64", "pause-arm64", "mirrored-pause"}

func onlyPause(containers []v1.Container) bool {
	for i := range containers {
		name, _, _ := strings.Cut(containers[i].Image, "@")
		name, _, _ = strings.Cut(name[strings.LastIndexByte(name, '/')+1:], ":")
		if !slices.Contains(pauseImages, name) {
			return false
		}
	}
	return true
}

// Any author can set these annotations, so they are a preference and never a protection.
const (
	doNotDisruptAnnotation     = "karpenter.sh/do-not-disrupt"
	safeToEvictAnnotation      = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	preferNoEvictionAnnotation = "descheduler.alpha.kubernetes.io/prefer-no-eviction"
)

// costlyUntil returns the Unix time until which a pod is costly to move.
func costlyUntil(pod *v1.Pod) int64 {
	const never, forEver = 0, math.MaxInt64
	owner := metav1.GetControllerOfNoCopy(pod)
	_, preferNoEviction := pod.Annotations[preferNoEvictionAnnotation]
	doNotDisrupt := pod.Annotations[doNotDisruptAnnotation]
	switch {
	case owner != nil && owner.Kind == "DaemonSet",
		pod.Labels[gangs.PodGroupLabel] != "", pod.Spec.SchedulingGroup != nil,
		preferNoEviction, doNotDisrupt == "true", pod.Annotations[safeToEvictAnnotation] == "false":
		return forEver
	case doNotDisrupt == "":
		return never
	}
	period, err := time.ParseDuration(doNotDisrupt)
	if err != nil || period <= 0 {
		return never
	}
	if pod.Status.StartTime == nil {
		return forEver
	}
	return pod.Status.StartTime.Add(period).Unix()
}
