package pluginset

import (
	"context"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
)

// Idle is a plugin of that name that does nothing. It has a PreFilter, without which the framework would not list it.
type Idle string

var (
	_ fwk.PreFilterPlugin   = Idle("")
	_ fwk.EnqueueExtensions = Idle("")
	_ fwk.SignPlugin        = Idle("")
)

// Name implements fwk.Plugin.
func (i Idle) Name() string { return string(i) }

// PreFilter skips every pod.
func (Idle) PreFilter(context.Context, fwk.CycleState, *v1.Pod, []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	return nil, fwk.NewStatus(fwk.Skip)
}

// PreFilterExtensions returns nil.
func (Idle) PreFilterExtensions() fwk.PreFilterExtensions { return nil }

// EventsToRegister returns none, since the plugin refuses no pod.
func (Idle) EventsToRegister(context.Context) ([]fwk.ClusterEventWithHint, error) { return nil, nil }

// SignPod adds nothing to a pod's signature. Without the method the profile could not batch.
func (Idle) SignPod(context.Context, *v1.Pod) ([]fwk.SignFragment, *fwk.Status) { return nil, nil }
