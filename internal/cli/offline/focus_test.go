package offline

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/latest"

	"evenkeel.dev/evenkeel/internal/cli/snapshot"
)

func TestFocusChangesNoVerdictAndNoScore(t *testing.T) {
	const zone, host = "topology.kubernetes.io/zone", "kubernetes.io/hostname"
	const owned = "ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, controller: true}], labels: {app: web}"
	const set = "{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}}}}"
	specs := []string{"", "", "", hardSpread(zone), hardSpread(host), strings.Replace(hardSpread(zone), "DoNotSchedule", "ScheduleAnyway", 1)}
	for _, field := range []string{"podAffinity", "podAntiAffinity"} {
		for _, term := range []string{
			"{topologyKey: " + host + ", labelSelector: {matchLabels: {app: web}}}",
			"{topologyKey: " + zone + ", labelSelector: {matchExpressions: [{key: app, operator: In, values: [db]}]}}",
			"{topologyKey: " + host + ", labelSelector: {matchExpressions: [{key: app, operator: In, values: [web, db]}]}}",
			"{topologyKey: " + host + ", labelSelector: {matchLabels: {app: db}}, namespaceSelector: {}}",
		} {
			specs = append(specs, fmt.Sprintf("affinity: {%s: {requiredDuringSchedulingIgnoredDuringExecution: [%s]}}", field, term),
				fmt.Sprintf("affinity: {%s: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 7, podAffinityTerm: %s}]}}", field, term))
		}
	}
	cfg, err := latest.Default()
	require.NoError(t, err)
	load := func(objects []string) *snapshot.Cluster {
		cluster, err := snapshot.Load([]string{"-"}, strings.NewReader("---\n"+strings.Join(objects, "\n---\n")))
		require.NoError(t, err)
		return cluster
	}
	for seed := range uint64(4) {
		random := rand.New(rand.NewPCG(seed, 0))
		others, pods := []string{set}, []string{}
		for i := range 18 {
			others = append(others, node(fmt.Sprint("n", i), 16, fmt.Sprintf("%s: z%d", zone, i%6), ""))
			pods = append(pods, pod(fmt.Sprint([]string{"web-", "db-", "api-"}[i%3], i), "1", fmt.Sprintf("nodeName: n%d, %s", random.IntN(18), specs[random.IntN(len(specs))])))
		}
		pods[1] = strings.Replace(pods[1], "metadata: {", "metadata: {namespace: other, ", 1)
		for i, spec := range specs {
			pods = append(pods, strings.Replace(pod(fmt.Sprint("web-next-", i), "1", spec), "labels: {app: web}", owned, 1))
		}
		cluster := load(slices.Concat(others, pods))
		whole, err := New(t.Context(), cluster, cfg)
		require.NoError(t, err)
		focused, err := New(t.Context(), load(others), cfg)
		require.NoError(t, err)
		require.NoError(t, focused.Focus(t.Context(), cfg))
		require.NotNil(t, focused.profiles[0].focus)
		for _, pod := range cluster.Pods {
			if pod.Spec.NodeName != "" {
				require.NoError(t, focused.AddPod(pod))
			}
		}
		require.NoError(t, focused.Refresh())
		for _, pod := range cluster.Pods {
			scoresUnder := func(s *Scheduler) map[string]int64 {
				cycle, scores := s.ProfileFor(pod).Begin(t.Context(), pod), map[string]int64{}
				feasible := slices.DeleteFunc(slices.Clone(s.Nodes()), func(node fwk.NodeInfo) bool { return !cycle.Refusal(node).IsSuccess() })
				if len(feasible) == 0 {
					return nil
				}
				all, err := cycle.Scores(feasible)
				require.NoError(t, err)
				for _, score := range all {
					scores[score.Name] = score.TotalScore
				}
				return scores
			}
			if pod.Spec.NodeName == "" {
				require.Equal(t, scoresUnder(whole), scoresUnder(focused), "seed %d, %s", seed, pod.Name)
			}
		}
	}
}
