package plugins

import (
	"fmt"
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/latest"
)

// These tests stage, on stock too, the cases in which the fast path could do worse.

// newStockRig has one worker, which makes its sample the same in each run.
func newStockRig(t *testing.T, strategy config.ScoringStrategyType, objects ...runtime.Object) *rig {
	cfg, err := latest.Default()
	require.NoError(t, err)
	cfg.Parallelism, cfg.Profiles[0].SchedulerName = 1, "test"
	for _, plugin := range cfg.Profiles[0].PluginConfig {
		if fit, ok := plugin.Args.(*config.NodeResourcesFitArgs); ok {
			fit.ScoringStrategy.Type = strategy
		}
	}
	return newRig(t, cfg, nil, objects...)
}

// burst places small pods that have no owner, and counts them by node.
func (r *rig) burst(pods int, requests v1.ResourceList) map[string]int {
	counts := map[string]int{}
	for i := range pods {
		pod := testPod("0").Name(fmt.Sprint("burst-", i)).UID(fmt.Sprint("burst-", i)).CreationTimestamp(metav1.Now()).Obj()
		pod.Spec.Containers[0].Resources.Requests = requests
		state, result, err := r.search(pod)
		require.NoError(r.t, err)
		r.assume(state, pod, result.SuggestedHost)
		counts[result.SuggestedHost]++
	}
	return counts
}

func TestAProfileThatPacksUsesNoMoreNodesThanStock(t *testing.T) {
	const fit = "{name: NodeResourcesFit, args: {scoringStrategy: {type: MostAllocated}}}"
	// CPU and memory are in the nodes' ratio, so that the balance breaks no tie.
	small := amounts("125m", "512Mi")
	for _, size := range []int{50, 400} {
		nodes := likeNodes(size)
		for _, node := range nodes {
			maps.Copy(node.(*v1.Node).Status.Allocatable, amounts("192", "768Gi"))
		}
		used := func(args string) int {
			return len(newRig(t, load(t, "profiles: [{schedulerName: test, pluginConfig: ["+args+"]}]"), Registry(), nodes...).burst(60, small))
		}
		stock := len(newStockRig(t, config.MostAllocated, nodes...).burst(60, small))
		assert.LessOrEqual(t, used(fit), stock, "%d nodes", size)
		assert.Greater(t, used(fit+", {name: EvenkeelFastPath, args: {packing: false}}"), used(fit), "%d nodes, with ties at random", size)
	}
}

// docs/differences.md has this loss, and its remedies.
func TestANewNodeGetsMoreOfABurstThanUnderStock(t *testing.T) {
	const nodes, pods = 1000, 40
	objects, tiny := likeNodes(nodes), amounts("10m", "0")
	for i := 1; i < nodes; i++ {
		objects = append(objects, testPod("3").Name(fmt.Sprint("old-", i)).UID(fmt.Sprint("old-", i)).Node(fmt.Sprint("node-", i)).Obj())
	}
	onNewNode := func(fields string) int {
		cfg := load(t, "parallelism: 1\nprofiles: [{schedulerName: test, "+fields+"}]")
		return newRig(t, cfg, Registry(), objects...).burst(pods, tiny)["node-0"]
	}
	stock := newStockRig(t, config.LeastAllocated, objects...).burst(pods, tiny)["node-0"]
	assert.Greater(t, onNewNode(""), stock)
	assert.Equal(t, stock, onNewNode("plugins: {multiPoint: {disabled: [{name: EvenkeelFastPath}]}}"))
	assert.Equal(t, 5, onNewNode("pluginConfig: [{name: PodDensity, args: {maxStarting: 5}}]"))
}
