package capacity

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"evenkeel.dev/evenkeel/internal/cli/model"
	st "evenkeel.dev/evenkeel/internal/cli/study/studytest"
)

var (
	threeZones = st.Zones(4, 4, "a", "b", "c")
	twelveCPUs = st.Deployment("web", 12, "1", st.Spread("web", st.Zone, ""))
)

func capacityOf(t *testing.T, flags string, steps ...string) (Report, int) {
	t.Helper()
	return st.Report[Report](t, NewCommand(), append(strings.Fields(flags), st.Files(t, steps...)...)...)
}

func withMemory(manifest, memory string) string {
	return strings.Replace(manifest, "requests: {", "requests: {memory: "+memory+", ", 1)
}

func TestNeeded(t *testing.T) {
	const tolerant = "tolerations: [{key: gpu, operator: Exists}], "
	for name, test := range map[string]struct {
		nodes, apps, flags string
		needed, lowerBound int
		limit              model.Obstacle
		// pools, unplaced and stranded are as the test words them.
		pools, unplaced, stranded string
		status                    int
	}{
		"twelve CPUs take three nodes":   {apps: twelveCPUs, needed: 3, lowerBound: 3, limit: model.CPU, pools: "4 CPU, 16Gi 12 3"},
		"and six to survive a zone":      {apps: twelveCPUs, flags: "--survive=zone", needed: 6, lowerBound: 5, limit: model.CPU},
		"five without their constraint":  {apps: st.Deployment("web", 12, "1", ""), flags: "--survive=zone", needed: 5, lowerBound: 5, limit: model.CPU},
		"and four to survive a node":     {apps: st.Deployment("web", 12, "1", ""), flags: "--survive=node", needed: 4, lowerBound: 4, limit: model.CPU},
		"more than there are":            {apps: st.Deployment("web", 100, "1", ""), needed: 25, lowerBound: 25, limit: model.CPU},
		"memory":                         {apps: withMemory(st.Deployment("web", 8, "100m", ""), "8Gi"), needed: 4, lowerBound: 4, limit: model.Memory},
		"caps":                           {apps: st.Deployment("web", 300, "1m", ""), needed: 3, lowerBound: 3, limit: model.Caps},
		"a hard spread keeps its zones":  {apps: st.Deployment("web", 6, "100m", st.Spread("web", st.Zone, "")), needed: 3, lowerBound: 1, limit: model.Spread},
		"a spread by host needs no more": {apps: st.Deployment("web", 12, "1", st.Spread("web", st.Host, "")), needed: 3, lowerBound: 3, limit: model.CPU},
		"anti-affinity": {
			apps: st.Deployment("web", 5, "100m", st.Affinity("podAntiAffinity", "web", st.Host)), needed: 5, lowerBound: 5, limit: model.Affinity,
		},
		"DaemonSets take room on new nodes too": {
			apps: st.Step(st.Workload("DaemonSet", "agent", "1", "", ""), st.Deployment("web", 60, "1", "")), needed: 20, lowerBound: 20, limit: model.CPU,
		},
		"an autoscaler's minimum counts": {apps: st.Step(st.Deployment("web", 1, "1", ""), st.Autoscaler("web", 20)), needed: 5, lowerBound: 5, limit: model.CPU},
		"an init container counts": {
			apps: st.Deployment("web", 4, "100m", `initContainers: [{name: i, image: i, resources: {requests: {cpu: "4"}}}]`), needed: 4, lowerBound: 4, limit: model.CPU,
		},
		"minDomains keeps its nodes":       {apps: st.Deployment("web", 5, "100m", st.Spread("web", st.Host, "minDomains: 5")), needed: 5, lowerBound: 1, limit: model.Spread},
		"room that no pod fits in is lost": {apps: st.Deployment("web", 4, "3", ""), needed: 4, lowerBound: 3, limit: model.CPU},
		"pods that lack different things share nodes": {
			apps:   st.Step(withMemory(st.Deployment("compute", 12, "900m", ""), "256Mi"), withMemory(st.Deployment("cache", 12, "100m", ""), "3584Mi")),
			needed: 3, lowerBound: 3, limit: model.CPU,
		},
		"a pod stays beside the one that it needs": {
			nodes:  st.Zones(2, 4, "a"),
			apps:   st.Step(st.Deployment("db", 2, "2", ""), st.Deployment("sidecar", 2, "1", st.Affinity("podAffinity", "db", st.Host))),
			needed: 2, lowerBound: 2, limit: model.CPU,
		},
		"each pool holds its own": {
			nodes:  st.Step(st.Pool("plain", 5, 4, "pool: plain", ""), st.Pool("gpu", 3, 8, "pool: gpu", "taints: [{key: gpu, effect: NoSchedule}]")),
			apps:   st.Step(st.Deployment("web", 8, "1", ""), st.Deployment("train", 1, "2", tolerant+"nodeSelector: {pool: gpu}")),
			needed: 3, lowerBound: 2, limit: model.CPU, pools: "gpu 3 1; plain 5 2",
		},
		"a control plane is kept": {
			nodes:  st.Step(st.Pool("master", 3, 4, controlPlaneLabel+`: ""`, "taints: [{key: "+controlPlaneLabel+", effect: NoSchedule}]"), st.Pool("worker", 9, 4, "", "")),
			apps:   st.Deployment("web", 16, "1", ""),
			needed: 7, lowerBound: 7, limit: model.CPU, pools: "4 CPU, 16Gi 9 4; control plane, 4 CPU, 16Gi 3 3",
		},
		"local volumes keep their nodes": {apps: st.Step(st.LocalClass, st.StatefulSet("db", 3, "local", "", "")), needed: 3, lowerBound: 1, limit: model.Volume},
		"a pod that is too large is said": {
			apps: st.Step(twelveCPUs, st.Deployment("huge", 2, "5", "")), needed: 3, lowerBound: 3, limit: model.CPU, unplaced: "huge 2 Insufficient cpu", status: 1,
		},
		"so is one that no pool suits": {
			apps: st.Step(twelveCPUs, st.Deployment("arm", 1, "1", "nodeSelector: {kubernetes.io/arch: arm64}")), needed: 3, lowerBound: 3, limit: model.CPU,
			unplaced: "arm 1 node selector", status: 1,
		},
		"no count saves a workload that is pinned to a zone": {
			apps: st.Deployment("search", 2, "1", "nodeSelector: {"+st.Zone+": a}"), flags: "--survive=zone", needed: 1, lowerBound: 1, limit: model.CPU,
			stranded: "search 2 true", status: 1,
		},
		"a replica that waits for its zone is said, and fails nothing": {
			apps: st.StatefulSet("db", 3, "zonal", "", st.Spread("db", st.Zone, "")), flags: "--survive=zone", needed: 3, lowerBound: 1, limit: model.Volume,
			stranded: "db 1 false",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, status := capacityOf(t, test.flags, cmp.Or(test.nodes, threeZones), test.apps)
			assert.Equal(t, test.needed, r.Needed)
			assert.Equal(t, test.lowerBound, r.LowerBound)
			assert.Equal(t, test.limit, r.LimitedBy)
			assert.Equal(t, test.status, status)
			var pools, stranded []string
			for _, pool := range r.Pools {
				pools = append(pools, fmt.Sprintf("%s %d %d", pool.Name, pool.Nodes, pool.Needed))
			}
			assert.Contains(t, strings.Join(pools, "; "), test.pools)
			for _, s := range r.Stranded {
				stranded = append(stranded, fmt.Sprintf("%s %d %t", s.Name, s.Pods, s.Down))
			}
			assert.Equal(t, test.stranded, strings.Join(stranded, "; "))
			if want := strings.SplitN(test.unplaced, " ", 3); test.unplaced == "" {
				assert.Empty(t, r.Unplaced)
			} else if assert.Len(t, r.Unplaced, 1) {
				assert.Equal(t, want[0], r.Unplaced[0].Name)
				assert.Equal(t, want[1], fmt.Sprint(r.Unplaced[0].Pods))
				assert.Contains(t, r.Unplaced[0].Cause, want[2])
			}
		})
	}
}

func TestStockHasNoCapAndCountsALostZone(t *testing.T) {
	config := st.Files(t, st.Config("PodDensity", "{maxPods: 2}"))[0]
	r, status := capacityOf(t, "--compare --survive=zone --config="+config, threeZones, twelveCPUs)
	assert.Equal(t, 0, status)
	assert.Equal(t, [2]int{9, 3}, [2]int{r.Needed, r.Spare})
	assert.Equal(t, model.Caps, r.LimitedBy)
	assert.Empty(t, r.Stranded)
	assert.Equal(t, 3, r.Stock.Needed)
	assert.Len(t, r.Stock.Stranded, 1)
}

func TestANodeOverItsCapIsNoAnswer(t *testing.T) {
	var pods []string
	for i := range 4 {
		pods = append(pods, st.Running(fmt.Sprint("web-", i), "apps/v1 ReplicaSet web", "a-0", true))
	}
	r, _ := capacityOf(t, "--config="+st.Files(t, st.Config("PodDensity", "{maxPods: 2}"))[0], threeZones, st.Step(pods...))
	assert.Equal(t, 2, r.Needed)
}

func TestGrow(t *testing.T) {
	r, _ := capacityOf(t, "--grow=deploy/web", threeZones, twelveCPUs)
	assert.Equal(t, 36, r.Grow.More)
	assert.Equal(t, []Obstacle{{"Insufficient cpu", 12}}, r.Grow.Obstacles)

	// The smallest zone holds 4, so the others may have 5 each.
	r, _ = capacityOf(t, "--grow=web", st.Step(st.Zones(4, 4, "a", "b"), st.Zones(1, 4, "c")), twelveCPUs)
	assert.Equal(t, 2, r.Grow.More)

	r, _ = capacityOf(t, "--grow=deployment/idle", threeZones, st.Step(twelveCPUs, st.Deployment("idle", 0, "3", "")))
	assert.Equal(t, 12, r.Grow.More)
}

func TestTable(t *testing.T) {
	text, status, _ := st.Run(t, NewCommand(), append([]string{"--survive=zone", "--grow=deploy/web"}, st.Files(t, threeZones, twelveCPUs)...)...)
	assert.Equal(t, 0, status)
	assert.Equal(t, `6 nodes needed for 12 pods, 3 of them to survive the loss of a zone. The cluster
  has 12. Lower bound: 5.

POOL         NOW  NEEDED       LIMITED BY  CPU  MEMORY  CAPS  BY ZONE
4 CPU, 16Gi  12   6 (3 spare)  cpu         50%  0%      2%    a: 2, b: 2, c: 2

deploy/web has 12 replicas, and room for 36 more today. Then: Insufficient cpu
  on 12 nodes.

Config: Evenkeel's defaults.
`, text)
}

func TestTheTableEscapesWhatATerminalWouldActOn(t *testing.T) {
	const hostile = "\x1b[2J\u202e"
	s := []Shortfall{{ID: model.ID{Name: hostile}, Lost: hostile, Cause: hostile}}
	var text strings.Builder
	require.NoError(t, WriteTable(&text, Report{Run: Run{
		Pools: []Pool{{Name: hostile, Needed: 1, Zones: map[string]int{hostile: 1}}}, Unplaced: s, Stranded: s, Notes: []string{hostile},
		Grow: &Growth{ID: s[0].ID, Obstacles: []Obstacle{{hostile, 1}}},
	}}))
	assert.False(t, strings.ContainsAny(text.String(), "\x1b\u202e"))
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	text := st.Step(threeZones, twelveCPUs)
	want, _ := capacityOf(t, "--survive=zone", text)
	for name, saved := range st.AsSaved(text) {
		got, _ := capacityOf(t, "--survive=zone", saved)
		assert.Equal(t, want, got, name)
	}
}

func TestErrors(t *testing.T) {
	all := st.Step(threeZones, twelveCPUs)
	for _, test := range []struct{ flags, step, want string }{
		{"", twelveCPUs, "no nodes"},
		{"", threeZones, "no workload"},
		{"--survive=rack", all, `--survive is "rack"`},
		{"--survive=zone", st.Step(st.Pool("worker", 2, 4, "", ""), st.Deployment("web", 1, "1", "")), "no node has the label"},
		{"--grow=sts/web", all, "no such workload as StatefulSet web"},
		{"--grow=ds/agent", st.Step(all, st.Workload("DaemonSet", "agent", "1", "", "")), "no replicas"},
		{"--pool-label=team", all, `no node has the label "team"`},
		{"-o=html", all, `--output is "html"`},
	} {
		stdout, status, err := st.Run(t, NewCommand(), append(strings.Fields(test.flags), st.Files(t, test.step)...)...)
		require.ErrorContains(t, err, test.want)
		assert.Equal(t, 2, status, test.want)
		assert.Empty(t, stdout)
	}
}
