package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"

	"evenkeel.dev/evenkeel/internal/controlplane"
	"evenkeel.dev/evenkeel/internal/controlplane/kubelet"
	tc "evenkeel.dev/evenkeel/internal/testcluster"
	"evenkeel.dev/evenkeel/pkg/plugins/spread"
)

// A difference stages a row of docs/differences.md. hurt is true under Evenkeel's defaults, and false under stock and
// under the setting that restores it. After restartScheduler, it has seen all that exists.
type difference struct {
	name, restore string
	stage         func(t *testing.T, p pool, hurt bool, restartScheduler func())
}

func TestWorkloadDifferences(t *testing.T) {
	c := tc.New(t)
	// The cases make a StatefulSet's pods themselves.
	c.StartControllers(controlplane.Deployments, controlplane.ReplicaSets)
	c.StartHeldKubelet(kubelet.Hold{Starting: func(pod *v1.Pod) bool { return pod.Labels["slow"] != "" }})
	shared := &pools{Cluster: c, t: t}

	const unaware = "{workloadAware: false}"
	for _, d := range []difference{
		{"a replica takes a larger pod's gap", "{replicaSpread: Score}", replicaTakesAGap},
		{"a rollout waits for old pods", unaware, rolloutWaits},
		{"a growing set waits for absent replicas", unaware, growingSetWaits},
		{"absent replicas leave the running ones uneven", unaware, absentReplicasCount},
		{"a group leaves a zone that would have grown", unaware, groupLeavesAZoneThatGrows},
		{"a group leaves a zone where it could preempt", unaware, groupLeavesAZoneWithAVictim},
	} {
		run := func(scheduler string, hurt bool, start func()) {
			start()
			shared.run(d.name+"/"+scheduler, func(t *testing.T, p pool) { d.stage(t, p, hurt, start) })
		}
		run("stock", false, shared.startStock)
		run("Evenkeel", true, func() { shared.StartEvenkeel("") })
		run("restored", false, func() { shared.StartEvenkeel(tc.PluginConfig(spread.Name, d.restore)) })
	}
}

func replicaTakesAGap(_ *testing.T, p pool, hurt bool, _ func()) {
	p.addNodes("a", 2)
	busy := p.node('a', 1)
	p.fill(busy, "15", tc.Request(v1.ResourceMemory, "60Gi"))
	p.deploy(2, tc.Request(v1.ResourceCPU, "100m"))
	large := p.CreatePods(tc.Pod(p.name+"-large", tc.Request(v1.ResourceCPU, "1"), tc.NodeSelector(v1.LabelHostname, busy)))[0]
	if hurt {
		p.WaitUnschedulable(large, "Insufficient cpu")
	} else {
		p.WaitPodBound(large)
	}
}

// The new pods never get ready, so none of the six old ones leaves.
func rolloutWaits(t *testing.T, p pool, hurt bool, _ func()) {
	p.rollOutIntoNewZone("100%", "0", func(d *appsv1.Deployment) { d.Spec.Template.Labels["slow"] = "true" })
	if hurt {
		p.WaitSettled(p.app(), 8, 4)
		p.waitForMessage(4, "waiting for old pods of its rollout to leave")
	} else {
		requireWaitCalledOff(t, p)
	}
}

func growingSetWaits(t *testing.T, p pool, hurt bool, restartScheduler func()) {
	p.growWithoutZoneA(t, tc.HardSpread(v1.LabelTopologyZone, 1), restartScheduler)
	if hurt {
		p.WaitSettled(p.app(), 5, 1)
		p.waitForMessage(1, "waiting for absent replicas to return")
	} else {
		p.WaitSettled(p.app(), 6, 0)
	}
}

func absentReplicasCount(t *testing.T, p pool, hurt bool, restartScheduler func()) {
	p.growWithoutZoneA(t, tc.SoftSpread(v1.LabelTopologyZone, 1), restartScheduler)
	p.WaitBound(p.app(), 6)
	if hurt {
		assert.Greater(t, p.byZone().Skew(3), 1, p.byZone())
	} else {
		assert.Equal(t, tc.Counts{"a": 2, "b": 2, "c": 2}, p.byZone())
	}
}

// deployGroup deploys four one-CPU pods that require each other's zone and prefer zone a, beside an empty zone b.
func (p pool) deployGroup(options ...tc.PodOption) {
	p.addNodes("b", 1)
	p.CreateDeployment(tc.Deployment(p.name, 4, p.in(append(options, tc.Request(v1.ResourceCPU, "1"), preferZoneA, requireOwn(v1.LabelTopologyZone))...)...))
}

func (p pool) assertGroupLeftZoneA(t *testing.T, left bool) {
	p.WaitBound(p.app(), 4)
	want := tc.Counts{"a": 4}
	if left {
		want = tc.Counts{"b": 4}
	}
	assert.Equal(t, want, p.byZone())
}

func groupLeavesAZoneThatGrows(t *testing.T, p pool, hurt bool, _ func()) {
	p.addNodes("a", 1, cpus("2"))
	p.deployGroup()
	if !hurt {
		// An autoscaler would add this node for the Pending pods.
		p.WaitSettled(p.app(), 2, 2)
		p.addNodes("a", 1, cpus("2"))
	}
	p.assertGroupLeftZoneA(t, hurt)
}

func groupLeavesAZoneWithAVictim(t *testing.T, p pool, hurt bool, _ func()) {
	p.addNodes("a", 1, cpus("4"))
	victim := p.fill(p.node('a', 0), "2")
	p.deployGroup(p.Priority(1000))
	p.assertGroupLeftZoneA(t, hurt)
	assert.Equal(t, hurt, len(p.BoundPods(tc.App(victim.Name))) == 1, "the victim stays")
}
