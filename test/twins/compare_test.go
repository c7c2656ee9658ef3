package twins

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// The runners here stand in for a cluster, so that the judging is tested on known outcomes.
// test/integration runs it on a real one.

func TestCompare(t *testing.T) {
	web := Workload{Name: "web", Kind: Deployment, Spread: []Constraint{{Key: v1.LabelTopologyZone, MaxSkew: 1}}}
	life := Life{Nodes: []Node{{Name: "a0", Zone: "a"}, {Name: "b1", Zone: "b"}}, Workloads: []Workload{web}, Events: []Event{{Kind: Deploy, Workload: "web"}}}
	for name, test := range map[string]struct {
		// These are the evictions in each run, and must all be used. restored is with the soft constraint as a score.
		stock, evenkeel, restored []int
		want                      Verdict
	}{
		"equal runs are not repeated":     {stock: []int{1}, evenkeel: []int{1}, want: Tie},
		"a win has to repeat":             {stock: []int{1, 1}, evenkeel: []int{0, 0}, want: Win},
		"a win by chance is a tie":        {stock: []int{1, 0}, evenkeel: []int{0, 0}, want: Tie},
		"a loss within stock's range too": {stock: []int{0, 0, 2}, evenkeel: []int{2, 3, 3}, want: Tie},
		"a loss that the setting cures":   {stock: []int{0, 1, 0}, evenkeel: []int{2, 2, 2}, restored: []int{1, 2, 0}, want: ListedLoss},
		"a loss that it cures just once":  {stock: []int{0, 1, 0}, evenkeel: []int{2, 2, 2}, restored: []int{1, 2, 2}, want: UnlistedLoss},
	} {
		t.Run(name, func(t *testing.T) {
			judge := Judge{LossRounds: 3, WinRounds: 2}
			judge.Run = func(_ context.Context, scheduler Scheduler, _ []byte, steps []Step) (End, error) {
				runs, end := &test.evenkeel, End{}
				if scheduler == Stock {
					runs = &test.stock
				} else if strings.Contains(steps[1].Manifests, softSpreadAnnotation) {
					runs = &test.restored
				}
				require.NotEmpty(t, *runs, "one run too many")
				end.Preempted, *runs = (*runs)[0], (*runs)[1:]
				return end, nil
			}
			result, err := judge.Compare(t.Context(), life)
			require.NoError(t, err)
			assert.Equal(t, test.want, result.Verdict())
			assert.Empty(t, slices.Concat(test.stock, test.evenkeel, test.restored), "runs left")
		})
	}
}

// Seed 51 has soft constraints, and loses only for the room that is held for a StatefulSet's replicas.
func TestALossIsCreditedToItsCause(t *testing.T) {
	for name, test := range map[string]struct {
		curedBy []string
		want    string
	}{
		"the hold": {
			curedBy: []string{"workloadAware: false\n    name: PodDensity", "softSpread: Score"}, want: "room is held for a restarting replica",
		},
		"a rule that softSpread would turn off too": {curedBy: []string{"softSpread: Score"}},
	} {
		t.Run(name, func(t *testing.T) {
			judge := Judge{LossRounds: 1, Run: func(_ context.Context, scheduler Scheduler, configFile []byte, _ []Step) (End, error) {
				if scheduler == Stock || slices.ContainsFunc(test.curedBy, func(arg string) bool { return strings.Contains(string(configFile), arg) }) {
					return End{}, nil
				}
				pending := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{workloadLabel: "deployment-3"}}}
				return End{Pods: slices.Repeat([]*v1.Pod{pending}, 13)}, nil
			}}
			result, err := judge.Compare(t.Context(), Generate(51))
			require.NoError(t, err)
			assert.Equal(t, []Loss{{Harm: PendingNormal, Trade: test.want}}, result.Losses)
		})
	}
}

func TestShrinkKeepsOnlyTheCause(t *testing.T) {
	judge := Judge{LossRounds: 2, WinRounds: 2}
	judge.Run = func(_ context.Context, scheduler Scheduler, _ []byte, steps []Step) (End, error) {
		if scheduler == Evenkeel && slices.ContainsFunc(steps, func(s Step) bool { return strings.HasPrefix(s.Title, "roll out") }) {
			return End{Preempted: 1}, nil
		}
		return End{}, nil
	}
	shrunk := 0
	for seed := range uint64(10) {
		result, err := judge.Compare(t.Context(), Generate(seed))
		require.NoError(t, err)
		if result.Verdict() != UnlistedLoss {
			continue
		}
		small, err := judge.Shrink(t.Context(), result)
		require.NoError(t, err)
		require.Len(t, small.Life.Workloads, 1, small)
		w := small.Life.Workloads[0]
		assert.Equal(t, []Event{{Kind: Deploy, Workload: w.Name}, {Kind: Rollout, Workload: w.Name}}, small.Life.Events)
		assert.Len(t, small.Life.Nodes, 1)
		assert.Empty(t, w.Spread)
		assert.Equal(t, Generate(seed), result.Life, "the original is unchanged")
		shrunk++
	}
	assert.Positive(t, shrunk)
}

func TestSeedsCoverEveryKind(t *testing.T) {
	seen := sets.New[string]()
	for seed := range uint64(200) {
		life := Generate(seed + 1)
		var features phrases
		features.addIf(len(life.Config.Defaults) > 0, "listed defaults")
		features.addIf(life.constrains(func(_ Workload, c Constraint) bool { return c.Hard }), "hard")
		features.addIf(life.constrains(func(_ Workload, c Constraint) bool { return !c.Hard }), "soft")
		for _, w := range life.Workloads {
			seen.Insert(string(w.Kind), string(w.Priority), string(w.Affinity), string(w.Volume), fmt.Sprint(len(w.Spread), " constraints"))
			features.addIf(w.App != "", "shared selector")
			features.addIf(w.Budget, "budget")
		}
		seen.Insert(string(life.Config.Packing)).Insert(features...)
		anyEvent(life.Events, func(e Event) bool {
			seen.Insert(string(e.Kind))
			return false
		})
	}
	for _, kind := range eventKinds {
		assert.Contains(t, seen, string(kind.name))
	}
	assert.Subset(t, sets.List(seen), []string{
		"MostAllocated", "RequestedToCapacityRatio", string(Deployment), string(StatefulSet), string(Job), string(DaemonSet),
		string(Placeholder), string(High), string(Zonal), string(Local), string(RequireOwnHost), string(PreferOwnHost),
		string(PreferOwnZone), string(PreferSameZone), string(RequirePool), string(PreferPool),
		"listed defaults", "hard", "soft", "0 constraints", "1 constraints", "2 constraints", "shared selector", "budget",
	})
}

func TestSavedLifeLoads(t *testing.T) {
	dir, life := t.TempDir(), Generate(1)
	require.NoError(t, life.Save(dir))
	loaded, err := Load(filepath.Join(dir, "life.yaml"))
	require.NoError(t, err)
	assert.Equal(t, life, loaded)

	_, err = Load(filepath.Join(dir, "config.yaml"))
	assert.ErrorContains(t, err, "config.yaml")
}
