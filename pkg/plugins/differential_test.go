package plugins

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	schedcache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	sk "evenkeel.dev/evenkeel/internal/placement/skew/skewtest"
	"evenkeel.dev/evenkeel/internal/scheduler/fastpath"
)

var seeds = flag.Int("seeds", 15, "clusters on which the fast path is compared with upstream's")

const podsPerCluster = 150

func TestTheFastPathChoosesAsUpstreamWould(t *testing.T) {
	searches := countSearches(t)
	for seed := range *seeds {
		require.NoError(t, compareOn(t, seed, func(*rig) {}), "seed %d", seed)
	}
	paths := searches()
	t.Log(paths)
	assert.Greater(t, paths["fast"], *seeds*podsPerCluster*2/5)
	for _, reason := range []string{"rare_shape", "no_fit", "InterPodAffinity", "volumes"} {
		assert.Positive(t, paths[reason], reason)
	}
}

// unreported is a cache whose updates of nodes bypass the fast path.
type unreported struct {
	schedcache.Cache
	stock schedcache.Cache
}

func (c unreported) UpdateNode(logger klog.Logger, before, after *v1.Node) {
	c.stock.UpdateNode(logger, before, after)
}

func TestTheComparisonNoticesAMissedChange(t *testing.T) {
	for seed := range 10 {
		if compareOn(t, seed, func(r *rig) { r.Cache = unreported{r.Cache, r.stockCache} }) != nil {
			return
		}
	}
	t.Fatal("the fast path chose right with stale tables")
}

// compareOn returns the first disagreement on one cluster. It has two profiles with the fast path. Each has a twin
// without, which scores all nodes and whose search is upstream's own.
func compareOn(t *testing.T, seed int, sabotage func(*rig)) (disagreement error) {
	// The scheduler listens for a signal, and the runtime's goroutine for that must not start in a bubble.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt)
	signal.Stop(signals)

	synctest.Test(t, func(t *testing.T) {
		c := &churn{Dice: sk.NewDice(seed)}
		var profiles []string
		for _, name := range []string{"a", "b"} {
			pluginConfig, points, disabled := c.newProfile()
			const format = "{schedulerName: %s, percentageOfNodesToScore: %d, pluginConfig: [%s], plugins: {%s multiPoint: {disabled: [%s]}}}"
			profiles = append(profiles,
				fmt.Sprintf(format, name, sk.Pick(c.Dice, 0, 100), pluginConfig, points, strings.Join(disabled, ", ")),
				fmt.Sprintf(format, name+"-twin", 100, pluginConfig, points, strings.Join(append(disabled, "{name: "+fastpath.Name+"}"), ", ")))
		}
		var objects []runtime.Object
		// Some clusters grow and shrink across the end of a Set's word.
		for i := range []int{6, 20, 64, 128, 40}[seed%5] {
			c.nodes = append(c.nodes, c.newNode(fmt.Sprint("node-", i)))
			objects = append(objects, c.nodes[i])
		}
		c.rig = newRig(t, load(t, "profiles: ["+strings.Join(profiles, ", ")+"]"), Registry(), objects...)
		defer time.Sleep(time.Minute) // A bubble's goroutines have to end, and some only look once a second.
		defer c.stop()
		synctest.Wait()
		sabotage(c.rig)
		for range 6 {
			c.templates = append(c.templates, c.newTemplate())
		}
		for i := 0; i < podsPerCluster && disagreement == nil; i++ {
			for range sk.Pick(c.Dice, 0, 0, 1, 1, 4) {
				c.change()
			}
			disagreement = c.schedule()
		}
	})
	return disagreement
}

// scoreSpy keeps the scores that upstream's search gets.
type scoreSpy struct {
	framework.Framework
	scores []fwk.NodePluginScores
}

func (s *scoreSpy) RunScorePlugins(ctx context.Context, state fwk.CycleState, pod *v1.Pod, nodes []fwk.NodeInfo) ([]fwk.NodePluginScores, *fwk.Status) {
	scores, status := s.Framework.RunScorePlugins(ctx, state, pod, nodes)
	s.scores = slices.Clone(scores)
	return scores, status
}

// schedule puts a new pod to a profile and to its twin, and then binds it or fails to.
func (c *churn) schedule() error {
	pod := c.newPod()
	pod.Spec.SchedulerName = sk.Pick(c.Dice, "a", "a", "b")
	state, got, failure := c.search(pod)
	twin := &scoreSpy{Framework: c.Profiles[pod.Spec.SchedulerName+"-twin"]}
	want, wantFailure := c.stockSearch(c.ctx, twin, framework.NewCycleState(), queued(pod))
	if failure != nil || wantFailure != nil {
		return compareFailures(pod, failure, wantFailure)
	}

	// Upstream's search scores a sample in a profile that has the default percentage.
	if got.EvaluatedNodes == len(c.nodes) && (got.FeasibleNodes != 100 || want.FeasibleNodes <= 100) {
		// The volume filters run on the winner alone, so the candidates include nodes that they would refuse.
		hasClaim := len(pod.Spec.Volumes) > 0 && pod.Spec.Volumes[0].PersistentVolumeClaim != nil
		if got.FeasibleNodes < want.FeasibleNodes || got.FeasibleNodes > want.FeasibleNodes && !hasClaim {
			return fmt.Errorf("%s has %d candidates, and upstream finds %d", pod.Name, got.FeasibleNodes, want.FeasibleNodes)
		}
		scoresOf := func(name string) fwk.NodePluginScores {
			if i := slices.IndexFunc(twin.scores, func(s fwk.NodePluginScores) bool { return s.Name == name }); i >= 0 {
				return twin.scores[i]
			}
			return fwk.NodePluginScores{Name: name, TotalScore: -1}
		}
		chosen, best := scoresOf(got.SuggestedHost), scoresOf(want.SuggestedHost)
		if chosen.Name != best.Name && (chosen.TotalScore < 0 || chosen.TotalScore != best.TotalScore) {
			return fmt.Errorf("%s goes to %+v, and upstream prefers %+v", pod.Name, chosen, best)
		}
	}

	// Ties are broken at random, and a seed has to give the same cluster each time.
	node := want.SuggestedHost
	if len(twin.scores) > 0 {
		node = slices.MaxFunc(twin.scores, func(a, b fwk.NodePluginScores) int {
			return cmp.Or(cmp.Compare(a.TotalScore, b.TotalScore), cmp.Compare(a.Name, b.Name))
		}).Name
	}
	switch assumed := c.assume(state, pod, node); c.IntN(10) {
	case 0:
		require.NoError(c.t, c.Cache.ForgetPod(logr.Discard(), assumed))
	case 1:
		c.assumed = append(c.assumed, assumed)
	default:
		c.add(assumed)
	}
	return nil
}

func compareFailures(pod *v1.Pod, got, want error) error {
	a, gotNoFit := errors.AsType[*framework.FitError](got)
	b, wantNoFit := errors.AsType[*framework.FitError](want)
	if !gotNoFit || !wantNoFit || a.Error() != b.Error() || !a.Diagnosis.UnschedulablePlugins.Equal(b.Diagnosis.UnschedulablePlugins) {
		return fmt.Errorf("%s fails with %q, and upstream's search with %q", pod.Name, fmt.Sprint(got), fmt.Sprint(want))
	}
	return nil
}
