package audit

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/utils/ptr"

	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	"evenkeel.dev/evenkeel/internal/phrase"
)

const (
	// scalingWindow is how long an autoscaler that is over its target may go without scaling.
	scalingWindow = 5 * time.Minute
	// defaultTolerance is the controller's: it does not act on a metric within 10% of its target.
	defaultTolerance = 0.1
	// controllerLease is in kube-system.
	controllerLease = "kube-controller-manager"
)

// autoscaler is a HorizontalPodAutoscaler with what else is known of it.
type autoscaler struct {
	*autoscalingv2.HorizontalPodAutoscaler
	probe
	object, targetRef ref
	// target is the workload that is scaled. It is nil if neither that nor a pod of it was read.
	target *workload
	// replicas is the higher of the status's count and the target's own, since the status may be stale.
	replicas int32
	reading  *metricReading
}

func (a *auditor) findAutoscalers(ctx context.Context) []*autoscaler {
	hpas := slices.DeleteFunc(slices.Clone(a.Autoscalers), func(hpa *autoscalingv2.HorizontalPodAutoscaler) bool {
		return hpa.DeletionTimestamp != nil || !a.inScope(hpa.Namespace)
	})
	probes := a.Live.probeScales(ctx, hpas)
	all := make([]*autoscaler, len(hpas))
	for i, hpa := range hpas {
		h := &autoscaler{
			HorizontalPodAutoscaler: hpa,
			probe:                   probes[hpa],
			object:                  ref{"HorizontalPodAutoscaler", hpa.Namespace, hpa.Name},
			targetRef:               ref{hpa.Spec.ScaleTargetRef.Kind, hpa.Namespace, hpa.Spec.ScaleTargetRef.Name},
			replicas:                hpa.Status.CurrentReplicas,
			reading:                 highestReading(hpa),
		}
		h.target = a.workloads.byRef[h.targetRef]
		if h.scale != nil && h.target == nil {
			h.target = a.selectWorkload(h.targetRef, h.scale.Status.Selector)
		}
		if wanted := h.wanted(); wanted != nil {
			h.replicas = max(h.replicas, *wanted)
		} else if h.target != nil {
			h.replicas = max(h.replicas, int32(len(h.target.pods)))
		}
		all[i] = h
	}
	return all
}

// selectWorkload finds the pods of a custom resource that owns them through another controller.
func (a *auditor) selectWorkload(target ref, selectorText string) *workload {
	selector, err := labels.Parse(selectorText)
	if err != nil || selector.Empty() {
		return nil
	}
	w := &workload{ref: target}
	for _, pod := range a.Pods {
		if pod.Namespace == target.namespace && snapshot.IsActive(pod) && selector.Matches(labels.Set(pod.Labels)) {
			w.pods = append(w.pods, pod)
		}
	}
	return w
}

// wanted returns the replicas in the target's spec, if they are known.
func (h *autoscaler) wanted() *int32 {
	switch {
	case h.scale != nil:
		return &h.scale.Spec.Replicas
	case h.target != nil:
		return h.target.replicas
	}
	return nil
}

// lacksCount reports whether neither the status nor the target tells how many replicas there are.
func (h *autoscaler) lacksCount() bool { return h.replicas == 0 && h.wanted() == nil }

// condition returns an empty condition if the status lacks it.
func (h *autoscaler) condition(kind autoscalingv2.HorizontalPodAutoscalerConditionType) autoscalingv2.HorizontalPodAutoscalerCondition {
	for _, c := range h.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return autoscalingv2.HorizontalPodAutoscalerCondition{}
}

// switchedOff reports whether someone scaled the target to zero, which the controller respects.
func (h *autoscaler) switchedOff() bool {
	if wanted := h.wanted(); wanted != nil && *wanted == 0 && ptr.Deref(h.Spec.MinReplicas, 1) > 0 {
		return true
	}
	active := h.condition(autoscalingv2.ScalingActive)
	return active.Status == v1.ConditionFalse && active.Reason == "ScalingDisabled"
}

func (h *autoscaler) scaleUpRules() autoscalingv2.HPAScalingRules {
	if h.Spec.Behavior == nil {
		return autoscalingv2.HPAScalingRules{}
	}
	return ptr.Deref(h.Spec.Behavior.ScaleUp, autoscalingv2.HPAScalingRules{})
}

// shouldScaleUp reports whether the last reading asks for replicas that maxReplicas allows.
func (h *autoscaler) shouldScaleUp() bool {
	tolerance := defaultTolerance
	if own := h.scaleUpRules().Tolerance; own != nil {
		tolerance = own.AsApproximateFloat64()
	}
	return h.reading != nil && h.reading.ratio > 1+tolerance && h.replicas < h.Spec.MaxReplicas
}

func (a *auditor) hpaStuck(_ context.Context, r *recorder) {
	// A file with no sign of a running cluster, as one written by hand, has no controller to doubt.
	if missing := a.Missing[snapshot.Leases]; missing != nil && len(a.autoscalers) > 0 && (a.Live != nil || !clockOf(a.Cluster, a.Now).leasesAt.IsZero()) {
		r.skip("cannot tell whether the autoscalers' controller is down, though the other causes were checked: " + whyMissing(snapshot.Leases, missing))
	}
	controllerDown := a.whyControllerIsDown()
	for _, h := range a.autoscalers {
		cause, fix := a.whyStuck(h, controllerDown)
		switch {
		case cause != "":
			severity := Warning
			if h.shouldScaleUp() {
				severity = Critical
			}
			r.find(severity, h.object, cause+" "+h.numbers(), fix)
		case h.unknown != nil:
			r.skipObject(h.object, "its conditions show no fault, but the scale subresource could not be probed: "+h.unknown.Error())
		case h.reading == nil && !h.switchedOff():
			r.skipObject(h.object, "its status shows no fault, and no value of a metric yet")
		}
	}
}

// whyControllerIsDown is a sentence on the controller manager's lease, if that has run out. A cluster may have
// none, or one that is left over: then autoscalers have scaled since.
func (a *auditor) whyControllerIsDown() string {
	for _, lease := range a.Leases {
		if lease.Namespace != metav1.NamespaceSystem || lease.Name != controllerLease || a.isHeld(lease) {
			continue
		}
		renewed := renewalOf(lease)
		if renewed.IsZero() || slices.ContainsFunc(a.Autoscalers, func(hpa *autoscalingv2.HorizontalPodAutoscaler) bool {
			return timeOf(hpa.Status.LastScaleTime).Sub(renewed) > minLeaseDuration
		}) {
			return ""
		}
		text := fmt.Sprintf("Its controller is down: the lease %s/%s was last renewed %s ago, so its status is stale.", lease.Namespace, lease.Name, a.age(renewed))
		if a.leasesAt.IsZero() {
			text += " Nothing shows when the snapshot was taken: if it is not current, give --taken-at."
		}
		return text
	}
	return ""
}

func (h *autoscaler) numbers() string {
	text := fmt.Sprintf("It has %s of at most %d", phrase.Count(h.replicas, "replica"), h.Spec.MaxReplicas)
	if h.lacksCount() {
		text = fmt.Sprintf("It has an unknown number of replicas, of at most %d", h.Spec.MaxReplicas)
	}
	if h.reading != nil {
		text += ", and last read " + h.reading.text
	}
	return text + "."
}

func describeCondition(c autoscalingv2.HorizontalPodAutoscalerCondition) string {
	text := fmt.Sprintf("%s is %s, %s", c.Type, c.Status, c.Reason)
	if c.Message != "" {
		text += ": " + strings.TrimSuffix(c.Message, ".")
	}
	return text
}

// whyStuck says why the autoscaler does not scale, or returns nothing. It tests the causes in the order in which
// the controller meets them.
func (a *auditor) whyStuck(h *autoscaler, controllerDown string) (string, fix) {
	able, active := h.condition(autoscalingv2.AbleToScale), h.condition(autoscalingv2.ScalingActive)
	describe := h.object.kubectl("describe")
	switch {
	case controllerDown != "" && h.broken == nil && !h.switchedOff():
		return controllerDown, advice.of(comment("Start kube-controller-manager. Until then, scaling by hand makes no pod either."),
			kubectl("get", "pods", "-n", "kube-system", "-l", "component=kube-controller-manager", "-o", "wide"), showControllerLease)
	case h.broken != nil || able.Status == v1.ConditionFalse && able.Reason != "FailedUpdateScale" && !strings.HasPrefix(able.Reason, "Backoff"):
		return h.describeUnreadableScale(), a.repairTarget(h)
	case h.switchedOff():
		return "", fix{}
	case able.Status == v1.ConditionFalse && able.Reason == "FailedUpdateScale":
		return fmt.Sprintf("It cannot write the scale of %s (%s).", h.targetRef.arg(), describeCondition(able)),
			scaleTarget.of(h.scaleByHand(h.scaleArg()), comment("Then see what refuses the update, such as RBAC or an admission webhook:"), describe)
	case active.Status == v1.ConditionFalse:
		return fmt.Sprintf("It has no metrics (%s).", describeCondition(active)), scaleTarget.of(h.scaleByHand(h.scaleArg()), h.repairMetrics(active))
	case h.reading == nil && len(h.Status.Conditions) == 0 && !h.CreationTimestamp.IsZero() && !a.within(scalingWindow, h.CreationTimestamp.Time):
		return fmt.Sprintf("It has no metrics: the controller has written no status in the %s since it was created.", a.age(h.CreationTimestamp.Time)),
			scaleTarget.of(h.scaleByHand(h.scaleArg()), checkController)
	}
	return a.whyIdle(h)
}

var (
	showControllerLease = ref{"Lease", metav1.NamespaceSystem, controllerLease}.kubectl("get", "-o", "yaml", "--ignore-not-found")
	checkController     = lines(comment("Then check that kube-controller-manager runs and renews its lease, and restart it if it hangs:"), showControllerLease)
)

func (h *autoscaler) describeUnreadableScale() string {
	var signs []string
	if able := h.condition(autoscalingv2.AbleToScale); able.Status == v1.ConditionFalse {
		signs = append(signs, describeCondition(able))
	}
	if h.broken != nil {
		signs = append(signs, "a probe of the scale subresource failed: "+h.broken.Error())
	}
	text := fmt.Sprintf("It cannot read the scale of %s (%s).", h.targetRef.arg(), strings.Join(signs, "; "))
	if h.scale != nil {
		text += " The audit can read it, so the fault lies with the controller or its permissions."
	}
	if h.condition(autoscalingv2.ScalingActive).Status == v1.ConditionTrue {
		text += " ScalingActive still reads True, but is stale."
	}
	return text
}

// whyIdle reports an autoscaler that should scale up and has not for a while. That is the only sign of a
// controller that hangs, since it then changes no condition.
func (a *auditor) whyIdle(h *autoscaler) (string, fix) {
	rules, window := h.scaleUpRules(), scalingWindow
	stabilizing := h.condition(autoscalingv2.AbleToScale).Reason == "ScaleUpStabilized" && ptr.Deref(rules.StabilizationWindowSeconds, 0) > 0
	if !h.shouldScaleUp() || stabilizing || ptr.Deref(rules.SelectPolicy, "") == autoscalingv2.DisabledPolicySelect {
		return "", fix{}
	}
	for _, policy := range rules.Policies {
		window = max(window, time.Duration(policy.PeriodSeconds)*time.Second)
	}
	scaled := latest{timeOf(h.Status.LastScaleTime)}
	if h.replicas > h.Status.CurrentReplicas && h.target != nil && len(h.target.pods) > int(h.Status.CurrentReplicas) {
		// Someone scaled by hand. If the controller hangs, this finding returns after the window.
		scaled.see(h.target.newest().CreationTimestamp.Time)
	}
	if a.within(window, scaled.Time) {
		return "", fix{}
	}

	cause := "It is over its target and below maxReplicas, with no scaling in the last 5 minutes"
	if scaled.IsZero() {
		cause += ", or ever."
	} else {
		cause += ": the last was " + a.age(scaled.Time) + " ago."
	}
	if h.target != nil {
		if unready := h.target.countPods(func(pod *v1.Pod) bool {
			return podutil.GetPodReadyCondition(pod.Status) != nil && !podutil.IsPodReady(pod) || isWaiting(pod)
		}); unready > 0 {
			cause += fmt.Sprintf(" The controller may be counting its %s as idle.", phrase.Count(unready, "unready pod"))
		}
	}
	return cause, scaleTarget.of(h.scaleByHand(h.scaleArg()), checkController)
}

// scaleArg names the target for kubectl, with its group if the kind alone may be ambiguous.
func (h *autoscaler) scaleArg() ref {
	target := h.targetRef
	if group, _, grouped := strings.Cut(h.Spec.ScaleTargetRef.APIVersion, "/"); grouped && strings.Contains(group, ".") {
		target.kind += "." + group
	}
	return target
}

// scaleByHand returns the kubectl scale command of a fix. It never scales down, and adds one replica unless the
// last reading asks for more.
func (h *autoscaler) scaleByHand(target ref) string {
	replicas, note := h.replicas+1, "If it is short of replicas, scale it by hand:"
	if h.shouldScaleUp() {
		needed := int32(min(math.Ceil(h.reading.ratio*float64(h.Status.CurrentReplicas)), float64(h.Spec.MaxReplicas)))
		if needed > h.replicas {
			replicas, note = needed, "Scale by hand, to what the last reading asks for:"
		}
	}
	replicas = max(min(replicas, h.Spec.MaxReplicas), h.replicas, ptr.Deref(h.Spec.MinReplicas, 1))
	flags := []string{fmt.Sprintf("--replicas=%d", replicas)}
	if h.lacksCount() {
		// The precondition keeps a guess from scaling a running workload down.
		note, flags = "This starts it if it has no replica. Otherwise put in the present and the wanted count:", append(flags, "--current-replicas=0")
	}
	return lines(comment(note), target.kubectl("scale", flags...))
}

// repairTarget returns the fix for a scale that cannot be read. It corrects scaleTargetRef if a workload exists
// under another API group or kind, or under the autoscaler's own name.
func (a *auditor) repairTarget(h *autoscaler) fix {
	written := h.Spec.ScaleTargetRef
	custom := h.scaleArg() != h.targetRef
	names := []string{written.Name}
	if h.target == nil {
		names = append(names, h.Name)
	}
	for _, name := range names {
		for _, kind := range []string{kindDeployment, kindStatefulSet} {
			meant := a.workloads.byRef[ref{kind, h.Namespace, name}]
			if custom || h.scale != nil || meant == nil || meant.template == nil || meant == h.target && strings.HasPrefix(written.APIVersion, "apps/") {
				continue
			}
			corrected := *h
			corrected.target, corrected.replicas = meant, max(h.replicas, ptr.Deref(meant.replicas, 0))
			f := h.retarget(meant).after(corrected.scaleByHand(meant.ref), comment("Then, if that is the workload that was meant, point the autoscaler at it:"))
			if f.kind == advice {
				f.kind = scaleTarget
			}
			return f
		}
	}
	target := h.scaleArg()
	return scaleTarget.of(h.scaleByHand(target),
		comment("If that fails too, set spec.replicas with kubectl edit, or correct scaleTargetRef. Then check the subresource, and that the controller may read it:"),
		target.kubectl("get", "--subresource=scale"),
		target.kubectl("auth can-i get", "--subresource=scale", "--as=system:serviceaccount:kube-system:horizontal-pod-autoscaler"))
}

func (h *autoscaler) repairMetrics(active autoscalingv2.HorizontalPodAutoscalerCondition) string {
	switch {
	case strings.Contains(active.Message, "missing request for"):
		return lines(comment("Then give each container a request for the resource, with kubectl set resources. This names the container:"), h.object.kubectl("describe"))
	case strings.HasSuffix(active.Reason, "Selector"):
		return lines(comment("Then see that the target has a selector, and that no other autoscaler selects its pods:"), kubectl("get", "hpa", "-n", h.Namespace))
	}
	api := "v1beta1.metrics.k8s.io"
	switch active.Reason {
	case "FailedGetExternalMetric":
		api = "v1beta1.external.metrics.k8s.io"
	case "FailedGetPodsMetric", "FailedGetObjectMetric":
		api = "v1beta1.custom.metrics.k8s.io"
	}
	return lines(comment("Then check that the metrics API is available:"), kubectl("get", "apiservice/"+api))
}
