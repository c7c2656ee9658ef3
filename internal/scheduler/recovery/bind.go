package recovery

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"evenkeel.dev/evenkeel/internal/scheduler/pluginset"
	"evenkeel.dev/evenkeel/internal/scheduler/readback"
)

// bindBackoff spreads five more tries over about 3 seconds.
var bindBackoff = wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Jitter: 0.1, Steps: 5}

// bindBackoffFor returns the retries for a profile with these Bind plugins. A profile with another
// build's binder gets none: the framework promises that plugin an Unreserve after an error, and it
// may not be safe to call twice.
func bindBackoffFor(binders config.PluginSet) wait.Backoff {
	for _, binder := range binders.Enabled {
		if binder.Name != names.DefaultBinder && binder.Name != pluginset.Spread {
			return wait.Backoff{}
		}
	}
	return bindBackoff
}

// settlingBinds is a profile that keeps a pod's place until it knows that the pod is not bound.
//
// The scheduler frees the place at the first error. If only the reply was lost, another pod then
// takes it before the watch shows that it is taken. And later pods may have been let into their
// domains because this one filled the emptiest, so it is worth a few more tries.
type settlingBinds struct {
	framework.Framework
	backoff wait.Backoff
}

func (p settlingBinds) RunBindPlugins(ctx context.Context, state fwk.CycleState, pod *v1.Pod, node string) *fwk.Status {
	for backoff := p.backoff; ; {
		status := p.Framework.RunBindPlugins(ctx, state, pod, node)
		if status.Code() != fwk.Error {
			return status
		}
		// Even a refusal is read back, as it may answer a binder's own retry.
		stored, err := readback.Pod(ctx, p.ClientSet().CoreV1().Pods(pod.Namespace), pod.Name, pod.UID)
		switch {
		case err != nil || stored == nil:
			return status
		case stored.Spec.NodeName == node:
			return nil
		case stored.Spec.NodeName != "" || stored.DeletionTimestamp != nil || readback.Refused(status.AsError()) || backoff.Steps == 0:
			return status
		}
		select {
		case <-ctx.Done():
			return status
		case <-time.After(backoff.Step()):
		}
	}
}
