//go:build browser

package browser

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"evenkeel.dev/evenkeel/internal/cli/simulate/report"
)

const zoneKey = "topology.kubernetes.io/zone"

func id(name string) report.WorkloadID {
	return report.WorkloadID{Namespace: "default", Name: name, Kind: "Deployment"}
}

func pods(name string, n int) report.PodCount { return report.PodCount{WorkloadID: id(name), Pods: n} }

func node(name, zone string, podCap int, held ...report.PodCount) report.Node {
	n := report.Node{Name: name, Zone: zone, Cap: podCap, Workloads: held}
	for _, count := range held {
		n.Pods += count.Pods
	}
	return n
}

// step builds a report.Step whose workloads agree with its nodes.
type step struct{ report.Step }

func newStep(name string, nodes ...report.Node) *step {
	s := &step{report.Step{Name: name, Nodes: nodes}}
	for _, n := range nodes {
		for _, count := range n.Workloads {
			s.workload(count.Name).Bound += count.Pods
		}
	}
	return s
}

func (s *step) workload(name string) *report.Workload {
	i := slices.IndexFunc(s.Workloads, func(w report.Workload) bool { return w.Name == name })
	if i < 0 {
		i, s.Workloads = len(s.Workloads), append(s.Workloads, report.Workload{WorkloadID: id(name), Placeholder: name == "spare"})
	}
	return &s.Workloads[i]
}

func (s *step) pending(name string, n int, reason string) *step {
	w := s.workload(name)
	w.Pending, w.Reason, w.Reasons = n, reason, []report.Reason{{Message: reason, Pods: n}}
	return s
}

func (s *step) preempted(name, by string, nodes ...string) *step {
	w := s.workload(name)
	w.Preempted, w.PreemptedBy = len(nodes), []report.PodCount{pods(by, len(nodes))}
	for _, node := range nodes {
		s.Victims = append(s.Victims, report.Victim{Pod: report.Pod{Workload: id(name)}, Node: node, By: &report.Pod{Workload: id(by)}})
	}
	return s
}

func (s *step) skew(name, key string, skew int) *step {
	s.workload(name).Spread = []report.Spread{{TopologyKey: key, MaxSkew: 1, Skew: skew, Domains: 2}}
	return s
}

func run(scheduler string, steps ...*step) report.Run {
	r := report.Run{Scheduler: scheduler}
	for _, s := range steps {
		r.Steps = append(r.Steps, s.Step)
	}
	return r
}

// smallReport has three steps, of which the runs differ in the second.
func smallReport() report.Report {
	master := node("master", "", 110)
	master.Taints = []string{"node-role.kubernetes.io/control-plane:NoSchedule"}
	cordoned := node("worker-10", "a", 110)
	cordoned.Cordoned = true
	cluster := func(name string, a, b report.Node) *step { return newStep(name, master, cordoned, a, b) }

	start := cluster("start.yaml", node("worker-2", "a", 4, pods("web", 2), pods("spare", 2)), node("worker-3", "b", 6, pods("web", 2)))
	start.Notes = []string{"skipped 1 Ingress"}
	end := newStep("end.yaml", node("worker-2", "a", 4, pods("web", 1)))
	const full = "0/4 nodes are available: 2 Insufficient cpu. preemption: not helpful."
	return report.Report{Runs: []report.Run{
		run("evenkeel", start,
			cluster("burst.yaml", node("worker-2", "a", 4, pods("web", 4)), node("worker-3", "b", 6, pods("web", 5))).
				skew("web", zoneKey, 1).preempted("spare", "web", "worker-2", "worker-2").pending("spare", 2, full),
			end),
		run("stock", start,
			cluster("burst.yaml", node("worker-2", "a", 4, pods("web", 2), pods("spare", 2)), node("worker-3", "b", 6, pods("web", 7))).
				skew("web", zoneKey, 5),
			end),
	}}
}

// largeReport has 1,000 nodes in 3 zones, with 20,000 pods of 400 workloads in its first step.
func largeReport() report.Report {
	cluster := func(name string, seed uint64, outage bool) *step {
		random := rand.New(rand.NewPCG(seed, 0))
		var nodes []report.Node
		for i := range 1000 {
			// Each pair of nodes has 40 pods.
			uneven := (i / 2 * 7 % 11) * (i%2*2 - 1)
			held := []report.PodCount{pods("agent", 1)}
			for _, app := range random.Perm(398)[:14+uneven] {
				held = append(held, pods(fmt.Sprint("app-", app), 1))
			}
			n := node(fmt.Sprint("node-", i), string(rune('a'+i%3)), 110, append(held, pods("web", 5))...)
			switch {
			case outage && n.Zone == "c" && i < 300:
				n = node(n.Name, n.Zone, n.Cap, pods("agent", 1))
				n.Taints = []string{"node.kubernetes.io/unreachable:NoExecute"}
			case i%97 == 0:
				n.Cap = n.Pods - i%2*3
			}
			nodes = append(nodes, n)
		}
		return newStep(name, nodes...)
	}
	stock := cluster("outage.yaml", 2, true).skew("web", zoneKey, 9).
		pending("web", 500, "0/1000 nodes are available: 900 node(s) didn't match pod topology spread constraints.")
	evenkeel := cluster("outage.yaml", 2, true).skew("web", zoneKey, 1).preempted("app-7", "web", "node-3", "node-40", "node-700")
	for i := range 30 {
		stock.pending(fmt.Sprint("app-", i), 30-i, "0/1000 nodes are available: 900 Insufficient cpu.")
	}
	start := cluster("snapshot.yaml", 1, false)
	return report.Report{Runs: []report.Run{run("evenkeel", start, evenkeel), run("stock", start, stock)}}
}
