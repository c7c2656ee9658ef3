package upstream

import (
	"context"
	"errors"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	intree "k8s.io/kubernetes/pkg/scheduler/framework/plugins"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"evenkeel.dev/evenkeel/internal/scheduler/refusal"
)

// The spread index, preemption's index and density's scans take equal generations to mean equal pods.
func TestEveryChangeToANodeDrawsANewGeneration(t *testing.T) {
	w := newWorld(t, nil, newNode("a"), newNode("b"))
	w.fill()
	logger, pod, seen := logr.Discard(), newPod("web", "1").Node("a").Obj(), sets.New(w.node("b").GetGeneration())
	requireNew := func(node fwk.NodeInfo) {
		t.Helper()
		require.NotContains(t, seen, node.GetGeneration())
		seen.Insert(node.GetGeneration())
	}
	after := func(err error) {
		t.Helper()
		require.NoError(t, errors.Join(err, w.Cache.UpdateSnapshot(logger, w.snapshot)))
		requireNew(w.node("a"))
	}
	after(nil)
	after(w.Cache.AssumePod(logger, pod))
	after(w.Cache.ForgetPod(logger, pod))
	after(w.Cache.AddPod(logger, pod))
	after(w.Cache.UpdatePod(logger, pod, pod.DeepCopy()))
	dryRun := w.node("a").Snapshot()
	require.NoError(t, dryRun.RemovePod(logger, pod))
	requireNew(dryRun)
	after(w.Cache.RemovePod(logger, pod))
}

// labelBlind signs as EvenkeelBatching does for a pod whose labels nothing reads.
type labelBlind struct{ fwk.PreFilterPlugin }

func (labelBlind) Name() string { return "LabelBlind" }

func (labelBlind) SignPod(context.Context, *v1.Pod) ([]fwk.SignFragment, *fwk.Status) {
	return []fwk.SignFragment{{Key: fwk.LabelsSignerName, Value: "unread"}}, nil
}

// EvenkeelBatching replaces InterPodAffinity's fragment with its own.
func TestTheLastFragmentOfANameWins(t *testing.T) {
	registry := intree.NewInTreeRegistry()
	registry["LabelBlind"] = func(context.Context, runtime.Object, fwk.Handle) (fwk.Plugin, error) { return labelBlind{}, nil }
	w, profile := newWorld(t, nil), &config.KubeSchedulerProfile{Plugins: &config.Plugins{}}
	for _, name := range []string{names.PrioritySort, names.InterPodAffinity, "LabelBlind", names.DefaultBinder} {
		profile.Plugins.MultiPoint.Enabled = append(profile.Plugins.MultiPoint.Enabled, config.Plugin{Name: name})
	}
	profile.PluginConfig = []config.PluginConfig{{Name: names.InterPodAffinity, Args: &config.InterPodAffinityArgs{}}}
	f, err := frameworkruntime.NewFramework(w.ctx, registry, profile, frameworkruntime.WithInformerFactory(w.informers), frameworkruntime.WithSnapshotSharedLister(w.snapshot))
	require.NoError(t, err)
	signature := f.SignPod(w.ctx, newPod("a", "1").Label("index", "0").Obj())
	require.NotEmpty(t, signature)
	assert.Equal(t, signature, f.SignPod(w.ctx, newPod("b", "1").Label("index", "1").Obj()))
}

// A typed refusal travels as a Status's error, and must still read as an ordinary refusal.
func TestAStatusCarriesAnErrorAsItsReason(t *testing.T) {
	r := &refusal.Refusal{Kind: refusal.Cap, Subject: "3"}
	status := r.Status(fwk.Unschedulable).Clone()
	assert.True(t, status.IsRejected())
	assert.Equal(t, []string{r.Error()}, status.Reasons())
	assert.Equal(t, *r, refusal.Of(status))
}
