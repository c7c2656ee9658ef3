package twins

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
)

func TestTradesAreNarrow(t *testing.T) {
	hard, soft := Constraint{Key: v1.LabelTopologyZone, MaxSkew: 1, Hard: true}, Constraint{Key: v1.LabelTopologyZone, MaxSkew: 1}
	honoring := hard
	honoring.Taints = "Honor"
	drain := []Event{{Kind: Drain, Nodes: []string{"a0"}}}
	for name, test := range map[string]struct {
		spread       Constraint
		volume       Volume
		milliCPU     int
		otherNode    Node
		events       []Event
		stockPending int
		harm         Harm
		want         string
	}{
		"a drain under a hard constraint": {spread: hard, events: drain, harm: Skew, want: "a domain in an outage is not waited for"},
		"not with an explicit policy":     {spread: honoring, events: drain, harm: Skew},
		"not for volumes that end skewed": {spread: hard, volume: Zonal, events: drain, harm: Skew},
		"not for a life that never ends":  {spread: hard, events: drain, harm: NotQuiet},
		"a pod that stock keeps from its volume": {
			spread: hard, volume: Zonal, stockPending: 1, harm: Skew, want: "a pod returns to its volume",
		},
		"a control plane alone in its zone": {
			spread: hard, otherNode: Node{Zone: "b", ControlPlane: true}, harm: NodesUsed, want: "a tainted domain is left out",
		},
		"not one among workers":        {spread: hard, otherNode: Node{Zone: "a", ControlPlane: true}, harm: NodesUsed},
		"a soft constraint takes room": {spread: soft, otherNode: Node{Zone: "b"}, harm: NodesUsed, want: "a soft maxSkew is kept"},
		"not in a single domain":       {spread: soft, otherNode: Node{Zone: "a"}, harm: NodesUsed},
		"large pods on unequal nodes": {
			spread: hard, milliCPU: 2000, otherNode: Node{CPUs: 8}, harm: Evictions, want: "the node further from its cap is preferred",
		},
		"not small pods":                       {spread: hard, milliCPU: 100, otherNode: Node{CPUs: 8}, harm: Evictions},
		"a soft constraint never excuses skew": {spread: soft, otherNode: Node{Zone: "b"}, harm: Skew},
	} {
		t.Run(name, func(t *testing.T) {
			r := Result{
				Life: Life{
					Nodes:     []Node{{Name: "a0", Zone: "a"}, test.otherNode},
					Workloads: []Workload{{Spread: []Constraint{test.spread}, Volume: test.volume, MilliCPU: test.milliCPU}},
					Events:    test.events,
				},
				Stock: Runs{Scores: []Score{{PendingNormal: test.stockPending}}}, Evenkeel: Runs{Scores: []Score{{}}},
			}
			found := ""
			for _, applying := range tradesFor(r, test.harm) {
				found += applying.name
			}
			assert.Equal(t, test.want, found)
		})
	}
}

func TestTheHoldExcusesOnlyPodsThatItStandsAgainst(t *testing.T) {
	second := Node{Name: "a1", Zone: "a"}
	for name, test := range map[string]struct {
		change func(l *Life, db, web *Workload)
		harm   Harm
		want   bool
	}{
		"a zone of one node":       {func(*Life, *Workload, *Workload) {}, PendingNormal, true},
		"not for another harm":     {func(*Life, *Workload, *Workload) {}, Evictions, false},
		"not a zone of two":        {func(l *Life, _, _ *Workload) { l.Nodes = append(l.Nodes, second) }, PendingNormal, false},
		"unless volumes are local": {func(l *Life, db, _ *Workload) { l.Nodes, db.Volume = append(l.Nodes, second), Local }, PendingNormal, true},
		"or one node is retired": {func(l *Life, _, _ *Workload) {
			l.Nodes, l.Events = append(l.Nodes, second), append(l.Events, Event{Kind: Retire, Nodes: []string{second.Name}})
		}, PendingNormal, true},
		"not without a volume":      {func(_ *Life, db, _ *Workload) { db.Volume = "" }, PendingNormal, false},
		"not without a restart":     {func(l *Life, _, _ *Workload) { l.Events = nil }, PendingNormal, false},
		"not for a small replica":   {func(_ *Life, db, _ *Workload) { db.MilliCPU = 100 }, PendingNormal, false},
		"not for a higher priority": {func(_ *Life, _, web *Workload) { web.Priority = High }, PendingHigh, false},
		"not for the set itself":    {func(_ *Life, db, _ *Workload) { db.Priority = High }, PendingHigh, false},
	} {
		t.Run(name, func(t *testing.T) {
			life := Life{
				Nodes:     []Node{{Name: "a0", Zone: "a"}},
				Workloads: []Workload{{Name: "db", Volume: Zonal, MilliCPU: 2000}, {Name: "web"}},
				Events:    []Event{{Kind: Drain, Nodes: []string{"a0"}}},
			}
			test.change(&life, &life.Workloads[0], &life.Workloads[1])
			once := Runs{Scores: []Score{{}}}
			assert.Equal(t, test.want, len(tradesFor(Result{Life: life, Stock: once, Evenkeel: once}, test.harm)) == 1)
		})
	}
}

func TestAScaleDownExcusesOnlyOverloadByItsOwnPods(t *testing.T) {
	applies := func(scaled string, harm Harm) bool {
		life := Life{
			Nodes: []Node{{Name: "a0"}},
			Workloads: []Workload{
				{Name: "busy", Kind: Deployment, UsedMilliCPU: 3000, Spread: []Constraint{{Key: v1.LabelHostname, MaxSkew: 1, Hard: true}}},
				{Name: "idle", Kind: Deployment},
			},
			Events: []Event{{Kind: Scale, Workload: scaled}},
		}
		runs := Runs{Scores: []Score{{}}}
		return slices.ContainsFunc(tradesFor(Result{Life: life, Stock: runs, Evenkeel: runs}, harm), func(t trade) bool {
			return t.name == "a scale-down takes other pods"
		})
	}
	assert.True(t, applies("busy", Overloaded))
	assert.False(t, applies("idle", Overloaded))
	assert.False(t, applies("busy", Skew))
}
