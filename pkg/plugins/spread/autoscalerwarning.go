package spread

import (
	"context"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/utils/clock"

	"evenkeel.dev/evenkeel/internal/placement/skew"
	"evenkeel.dev/evenkeel/internal/scheduler/autoscaler"
	"evenkeel.dev/evenkeel/internal/scheduler/eventnote"
	"evenkeel.dev/evenkeel/internal/scheduler/podwatch"
)

// ReasonAutoscalerDisagrees is the reason of the event on a pod for which an autoscaler sees room where there is none.
const ReasonAutoscalerDisagrees = "AutoscalerDisagrees"

const (
	// warningDelay lets preemption, which runs after this plugin's PostFilter, nominate a node first.
	warningDelay = 5 * time.Second
	// warningInterval repeats a warning before its event expires, by default after an hour.
	warningInterval = 30 * time.Minute
)

// autoscalerWarnings records an event for each pod that keeps waiting with a skew.Disagreement.
type autoscalerWarnings struct {
	handle fwk.Handle
	pods   corelisters.PodLister
	clock  clock.WithDelayedExecution
	// stopped is closed when the scheduler stops.
	stopped <-chan struct{}

	mu    sync.Mutex
	byPod map[types.UID]*autoscalerWarning
}

type autoscalerWarning struct {
	note    string
	foundAt time.Time
	sent    bool
}

func newAutoscalerWarnings(ctx context.Context, handle fwk.Handle) (*autoscalerWarnings, error) {
	w := &autoscalerWarnings{
		handle:  handle,
		pods:    handle.SharedInformerFactory().Core().V1().Pods().Lister(),
		clock:   clock.RealClock{},
		stopped: ctx.Done(),
		byPod:   map[types.UID]*autoscalerWarning{},
	}
	return w, podwatch.OnPending(handle, func(pod *v1.Pod, waiting bool) {
		if !waiting {
			w.forget(pod)
		}
	})
}

// warnOfDisagreement is called for each cycle in which no node took the pod.
func (pl *Plugin) warnOfDisagreement(ctx context.Context, cs fwk.CycleState, pod *v1.Pod) {
	if !slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, skew.HonorsTaintsHard) || pl.warnings.sentLately(pod) {
		return
	}
	d, err := autoscaler.Disagreement(ctx, pl.handle, cs, pod)
	if err != nil {
		klog.FromContext(ctx).Error(err, "Cannot tell whether an autoscaler sees room for the pod", "pod", klog.KObj(pod))
	}
	if d == nil {
		pl.warnings.forget(pod)
		return
	}
	lasting := " With nodeTaintsPolicy: Ignore both count alike; evenkeel audit says whether that is safe here."
	if d.BySignal {
		lasting += " Giving the kubelets the pod cap makes the signal needless."
	}
	pl.warnings.sendSoon(pod, eventnote.Fit("An autoscaler may add no node for this pod. "+d.Cause()+" "+d.Remedy()+lasting))
}

func (w *autoscalerWarnings) sentLately(pod *v1.Pod) bool {
	now := w.clock.Now()
	w.mu.Lock()
	defer w.mu.Unlock()
	warning := w.byPod[pod.UID]
	return warning != nil && warning.sent && now.Sub(warning.foundAt) < warningInterval
}

func (w *autoscalerWarnings) forget(pod *v1.Pod) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.byPod, pod.UID)
}

// sendSoon sends the note after warningDelay, or in the place of one that is already due.
func (w *autoscalerWarnings) sendSoon(pod *v1.Pod, note string) {
	warning := &autoscalerWarning{note: note, foundAt: w.clock.Now()}
	w.mu.Lock()
	if due := w.byPod[pod.UID]; due != nil && !due.sent {
		due.note = note
		w.mu.Unlock()
		return
	}
	w.byPod[pod.UID] = warning
	w.mu.Unlock()
	w.clock.AfterFunc(warningDelay, func() { w.send(pod, warning) })
}

func (w *autoscalerWarnings) send(pod *v1.Pod, warning *autoscalerWarning) {
	select {
	case <-w.stopped:
		return
	default:
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byPod[pod.UID] != warning {
		return
	}
	current, err := w.pods.Pods(pod.Namespace).Get(pod.Name)
	if err != nil || current.UID != pod.UID || current.Spec.NodeName != "" || current.Status.NominatedNodeName != "" {
		delete(w.byPod, pod.UID)
		return
	}
	warning.sent = true
	w.handle.EventRecorder().Eventf(current, nil, v1.EventTypeWarning, ReasonAutoscalerDisagrees, "Scheduling", "%s", warning.note)
}
