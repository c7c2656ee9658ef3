package integration

import (
	"fmt"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"

	"evenkeel.dev/evenkeel/internal/controlplane"
	tc "evenkeel.dev/evenkeel/internal/testcluster"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

// pools is a cluster with controllers and a kubelet that several cases share, to save their start-up.
type pools struct {
	*tc.Cluster
	t     *testing.T
	sched *controlplane.Scheduler
	count int
}

func newPools(t *testing.T) *pools {
	c := tc.New(t)
	c.StartControllers()
	c.StartKubelet()
	return &pools{Cluster: c, t: t}
}

// StartEvenkeel replaces the scheduler.
func (ps *pools) StartEvenkeel(config string) {
	ps.stopScheduler()
	ps.sched = ps.Cluster.StartEvenkeel(config)
}

// startStock replaces the scheduler with a kube-scheduler that takes Evenkeel's pods.
func (ps *pools) startStock() {
	ps.stopScheduler()
	ps.sched = ps.StartStock(wellknown.SchedulerName)
}

func (ps *pools) stopScheduler() {
	if ps.sched != nil {
		ps.sched.Stop()
	}
}

// pool is one case's nodes, and an app of the same name that runs only there.
type pool struct {
	*tc.Cluster
	name  string
	sched *controlplane.Scheduler
	nodes map[rune]int
}

func (ps *pools) run(name string, test func(*testing.T, pool)) {
	ps.count++
	ps.t.Run(name, func(t *testing.T) {
		test(t, pool{Cluster: ps.For(t), name: fmt.Sprint("pool", ps.count), sched: ps.sched, nodes: map[rune]int{}})
	})
}

func (p pool) app() string { return tc.App(p.name) }

// node names the i-th node of a zone.
func (p pool) node(zone rune, i int) string { return fmt.Sprintf("%s-%c%d", p.name, zone, i) }

// addNodes adds n nodes to each of the zones, which are single letters.
func (p pool) addNodes(zones string, n int, options ...tc.NodeOption) {
	for _, zone := range zones {
		for range n {
			p.CreateNodes(tc.Node(p.node(zone, p.nodes[zone]), append(options, tc.Zone(string(zone)), tc.NodeLabel("pool", p.name))...))
			p.nodes[zone]++
		}
	}
	p.WaitSchedulerSeesNodes(p.sched)
}

// in puts a pod in the pool and its app.
func (p pool) in(options ...tc.PodOption) []tc.PodOption {
	return slices.Concat([]tc.PodOption{tc.InApp(p.name), tc.NodeSelector("pool", p.name)}, options)
}

// deploy returns once the replicas are ready.
func (p pool) deploy(replicas int32, options ...tc.PodOption) *appsv1.Deployment {
	deployment := p.CreateDeployment(tc.Deployment(p.name, replicas, p.in(options...)...))
	p.WaitReady(p.app(), int(replicas))
	return deployment
}

func (p pool) scale(deployment *appsv1.Deployment, replicas int32) {
	p.Scale(deployment, replicas)
	p.WaitReady(p.app(), int(replicas))
}

func (p pool) byZone() tc.Counts { return p.CountByLabel(p.app(), v1.LabelTopologyZone) }
