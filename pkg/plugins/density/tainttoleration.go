package density

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/tainttoleration"

	"evenkeel.dev/evenkeel/internal/scheduler/upstream"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

// TaintTolerationName is the registry name of the plugin that NewTaintToleration builds.
const TaintTolerationName = "EvenkeelTaintToleration"

// fullTaint is the autoscaler signal.
var fullTaint = v1.Taint{Key: wellknown.FullTaint, Effect: v1.TaintEffectNoSchedule}

func isFullTaint(taint v1.Taint) bool {
	return fullTaint.MatchTaint(&taint)
}

func isSignalled(node *v1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, isFullTaint)
}

// taintToleration behaves as upstream's plugin would if every pod tolerated the autoscaler signal.
type taintToleration struct {
	*tainttoleration.TaintToleration
}

// NewTaintToleration builds the replacement for upstream's TaintToleration that a profile needs
// wherever signalAutoscaler is on. Without it, a signalled node is closed to preemption and to
// exempt pods.
func NewTaintToleration(ctx context.Context, obj runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
	stock, err := upstream.NewTaintToleration(ctx, obj, handle)
	if err != nil {
		return nil, err
	}
	return &taintToleration{stock}, nil
}

func (*taintToleration) Name() string {
	return TaintTolerationName
}

func (pl *taintToleration) Filter(ctx context.Context, state fwk.CycleState, pod *v1.Pod, nodeInfo fwk.NodeInfo) *fwk.Status {
	node := nodeInfo.Node()
	if len(node.Spec.Taints) == 0 {
		return nil
	}
	if isSignalled(node) {
		if len(node.Spec.Taints) == 1 {
			return nil
		}
		pod = toleratingSignal(pod)
	}
	return pl.TaintToleration.Filter(ctx, state, pod, nodeInfo)
}

func (pl *taintToleration) EventsToRegister(ctx context.Context) ([]fwk.ClusterEventWithHint, error) {
	events, err := pl.TaintToleration.EventsToRegister(ctx)
	for i, event := range events {
		if hint := event.QueueingHintFn; hint != nil {
			events[i].QueueingHintFn = func(logger klog.Logger, pod *v1.Pod, oldObj, newObj any) (fwk.QueueingHint, error) {
				return hint(logger, toleratingSignal(pod), oldObj, newObj)
			}
		}
	}
	return events, err
}

// toleratingSignal returns a shallow copy of pod that tolerates the autoscaler signal.
func toleratingSignal(pod *v1.Pod) *v1.Pod {
	tolerant := *pod
	tolerant.Spec.Tolerations = append(slices.Clip(pod.Spec.Tolerations),
		v1.Toleration{Key: fullTaint.Key, Operator: v1.TolerationOpExists, Effect: fullTaint.Effect})
	return &tolerant
}
