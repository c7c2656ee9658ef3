package recovery

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	schedcache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/backend/queue"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	schedmetrics "k8s.io/kubernetes/pkg/scheduler/metrics"
)

func newPod(node, version string) *v1.Pod {
	return &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web", UID: "web", ResourceVersion: version},
		Spec:       v1.PodSpec{NodeName: node},
	}
}

// failingBinder is a profile whose first binds fail.
type failingBinder struct {
	framework.Framework
	client          kubernetes.Interface
	plugins         []config.Plugin
	err             error
	failures, tries int
}

func (b *failingBinder) ClientSet() kubernetes.Interface { return b.client }

func (b *failingBinder) ListPlugins() *config.Plugins {
	return &config.Plugins{Bind: config.PluginSet{Enabled: b.plugins}}
}

func (b *failingBinder) RunBindPlugins(context.Context, fwk.CycleState, *v1.Pod, string) *fwk.Status {
	if b.tries++; b.tries > b.failures {
		return nil
	}
	return fwk.AsStatus(fmt.Errorf("binding: %w", b.err))
}

func TestAFailedBind(t *testing.T) {
	lost := errors.New("connection reset")
	forbidden := apierrors.NewForbidden(v1.Resource("pods"), "web", errors.New("by policy"))
	unbound, bound, namesake := newPod("", "1"), newPod("node", "2"), newPod("node", "3")
	namesake.UID = "other"
	for name, tc := range map[string]struct {
		err             error
		failures        int
		stored          *v1.Pod
		unansweredReads int
		tries           int
		succeeds        bool
	}{
		"succeeds if only the reply was lost":        {err: lost, failures: 9, stored: bound, tries: 1, succeeds: true},
		"also if the binder's own retry was refused": {err: forbidden, failures: 9, stored: bound, tries: 1, succeeds: true},
		"waits for the API server to say which":      {err: lost, failures: 9, stored: bound, unansweredReads: 100, tries: 1, succeeds: true},
		"is tried again":                             {err: apierrors.NewTimeoutError("", 0), failures: 2, stored: unbound, tries: 3, succeeds: true},
		"but not for ever":                           {err: lost, failures: 9, stored: unbound, tries: 6},
		"nor after a refusal":                        {err: forbidden, failures: 1, stored: unbound, tries: 1},
		"nor if the pod is bound elsewhere":          {err: lost, failures: 1, stored: newPod("other", "2"), tries: 1},
		"nor if it is gone":                          {err: lost, failures: 1, tries: 1},
		"nor if it was recreated":                    {err: lost, failures: 1, stored: namesake, tries: 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client := fake.NewSimpleClientset()
				if tc.stored != nil {
					require.NoError(t, client.Tracker().Add(tc.stored))
				}
				client.PrependReactor("get", "pods", func(clienttesting.Action) (bool, runtime.Object, error) {
					tc.unansweredReads--
					return tc.unansweredReads >= 0, nil, lost
				})
				binder := &failingBinder{client: client, err: tc.err, failures: tc.failures}
				status := settlingBinds{Framework: binder, backoff: bindBackoff}.RunBindPlugins(t.Context(), nil, unbound, "node")
				assert.Equal(t, tc.succeeds, status.IsSuccess(), status.Message())
				assert.Equal(t, tc.tries, binder.tries)
			})
		})
	}
}

type queueFunc struct {
	queue.SchedulingQueue
	moved func(fwk.ClusterEvent)
}

func (q queueFunc) MoveAllToActiveOrBackoffQueue(_ klog.Logger, event fwk.ClusterEvent, _, _ any, _ queue.PreEnqueueCheck) {
	q.moved(event)
}

func TestPodsAreRetriedOnceANodeHasLeftTheCache(t *testing.T) {
	schedmetrics.Register()
	assigned, node := schedcache.New(t.Context(), nil, false, false), &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node"}}
	assigned.AddNode(logr.Discard(), node)
	var events []fwk.ClusterEvent
	sched := &scheduler.Scheduler{Cache: assigned, SchedulingQueue: queueFunc{moved: func(event fwk.ClusterEvent) {
		assert.Zero(t, assigned.NodeCount())
		events = append(events, event)
	}}}
	RetryAfterNodeDeletion(sched)
	require.NoError(t, sched.Cache.RemoveNode(logr.Discard(), node))
	assert.Equal(t, []fwk.ClusterEvent{{Resource: fwk.Node, ActionType: fwk.Delete}}, events)
}

func TestOnlyKnownBindersAreCalledAgain(t *testing.T) {
	known := []config.Plugin{{Name: "TaintAwareSpread"}, {Name: "DefaultBinder"}}
	custom := []config.Plugin{{Name: "TaintAwareSpread"}, {Name: "Custom"}, {Name: "DefaultBinder"}}
	for name, tc := range map[string]struct {
		plugins  []config.Plugin
		storedOn string
		tries    int
		succeeds bool
	}{
		"the default binders are tried again": {plugins: known, tries: 2, succeeds: true},
		"another build's binder is not":       {plugins: custom, tries: 1},
		"but its bind is still read back":     {plugins: custom, storedOn: "node", tries: 1, succeeds: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				binder := &failingBinder{client: fake.NewSimpleClientset(newPod(tc.storedOn, "2")), plugins: tc.plugins, err: errors.New("failed"), failures: 1}
				sched := &scheduler.Scheduler{Profiles: map[string]framework.Framework{"evenkeel": binder}}
				SettleFailedBinds(sched)
				status := sched.Profiles["evenkeel"].RunBindPlugins(t.Context(), nil, newPod("", "1"), "node")
				assert.Equal(t, tc.succeeds, status.IsSuccess(), status.Message())
				assert.Equal(t, tc.tries, binder.tries)
			})
		})
	}
}
