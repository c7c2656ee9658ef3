package report

import (
	"cmp"
	"maps"
	"slices"

	"evenkeel.dev/evenkeel/internal/cli/output"
)

// picture is the data that the HTML page's script draws. Its rankings and sentences are made here, so that the
// page and the table cannot disagree. It refers to a workload by its index, to stay small.
type picture struct {
	Schedulers []string `json:"schedulers"`
	// Workloads has the most interesting first, since those get the clearest colours.
	Workloads []pictureWorkload `json:"workloads"`
	Steps     []pictureStep     `json:"steps"`
}

type pictureWorkload struct {
	Label       string `json:"label"`
	Kind        string `json:"kind"`
	Placeholder bool   `json:"placeholder,omitempty"`
}

type pictureStep struct {
	Name        string              `json:"name"`
	Differences []pictureDifference `json:"differences"`
	Notes       []string            `json:"notes"`
	// Rows has the most interesting first.
	Rows []pictureRow `json:"rows"`
	// Nodes has a list for each run.
	Nodes [][]pictureNode `json:"nodes"`
}

type pictureDifference struct {
	// Workload is -1 for a difference in nodes.
	Workload int    `json:"workload"`
	Text     string `json:"text"`
}

type pictureRow struct {
	Workload int           `json:"workload"`
	Differs  bool          `json:"differs,omitempty"`
	Cells    []pictureCell `json:"cells"`
}

type pictureCell struct {
	Bound     int      `json:"bound"`
	Pending   int      `json:"pending"`
	Preempted int      `json:"preempted"`
	Lost      int      `json:"lost"`
	Stranded  int      `json:"stranded"`
	Undrained int      `json:"undrained"`
	Reasons   []string `json:"reasons,omitempty"`
	// By holds pairs of a workload and the pods lost to it.
	By    [][2]int      `json:"by,omitempty"`
	Skews []pictureSkew `json:"skews,omitempty"`
}

type pictureSkew struct {
	Topology string `json:"topology"`
	Text     string `json:"text"`
	Exceeded bool   `json:"exceeded,omitempty"`
}

type pictureNode struct {
	Name     string   `json:"name"`
	Zone     string   `json:"zone"`
	Pods     int      `json:"pods"`
	Cap      int      `json:"cap"`
	Cordoned bool     `json:"cordoned,omitempty"`
	Down     bool     `json:"down,omitempty"`
	Taints   []string `json:"taints,omitempty"`
	Starting int      `json:"starting,omitempty"`
	// Held and Victims hold pairs of a workload and its pods that are here, or were preempted here.
	Held    [][2]int `json:"held,omitempty"`
	Victims [][2]int `json:"victims,omitempty"`
}

// painter turns steps into their part of the picture.
type painter struct {
	schedulers []string
	names      labels
	index      map[WorkloadID]int
}

func pictureOf(report Report) picture {
	steps := compare(report)
	p := painter{schedulers: report.schedulers(), names: labelsOf(steps), index: map[WorkloadID]int{}}

	type rank struct {
		interest, pods int
		placeholder    bool
	}
	ranks := map[WorkloadID]rank{}
	for _, s := range steps {
		for _, r := range s.rows {
			for _, w := range r.cells {
				was := ranks[r.id]
				ranks[r.id] = rank{max(was.interest, r.interest()), max(was.pods, w.Bound+w.Pending), was.placeholder || w.Placeholder}
			}
		}
	}
	result := picture{Schedulers: each(p.schedulers, output.Printable), Workloads: []pictureWorkload{}}
	for i, id := range slices.SortedFunc(maps.Keys(p.names), func(a, b WorkloadID) int {
		return cmp.Or(cmp.Compare(ranks[b].interest, ranks[a].interest), cmp.Compare(ranks[b].pods, ranks[a].pods), a.Compare(b))
	}) {
		p.index[id] = i
		result.Workloads = append(result.Workloads, pictureWorkload{output.Printable(p.names[id]), output.Printable(id.Kind), ranks[id].placeholder})
	}
	result.Steps = each(steps, p.step)
	return result
}

func (p painter) step(s comparison) pictureStep {
	rows := slices.SortedFunc(slices.Values(s.rows), func(a, b row) int {
		return cmp.Or(cmp.Compare(b.interest(), a.interest()), cmp.Compare(p.index[a.id], p.index[b.id]))
	})
	return pictureStep{
		Name:  output.Printable(s.name),
		Notes: each(s.notes(p.schedulers, "Note"), output.Printable),
		Differences: each(s.differences, func(d difference) pictureDifference {
			workload, ok := p.index[d.Workload]
			if !ok {
				workload = -1
			}
			return pictureDifference{workload, output.Printable(d.sentence(p.schedulers, p.names))}
		}),
		Rows:  each(rows, func(r row) pictureRow { return pictureRow{p.index[r.id], r.differs, each(r.cells, p.cell)} }),
		Nodes: each(s.runs, p.nodes),
	}
}

func (p painter) cell(w Workload) pictureCell {
	return pictureCell{
		Bound: w.Bound, Pending: w.Pending, Preempted: w.Preempted, Lost: w.Lost, Stranded: w.Stranded, Undrained: w.Undrained,
		Reasons: each(shortReasons(w), output.Printable),
		By:      each(w.PreemptedBy, p.pair),
		Skews: each(w.Spread, func(s Spread) pictureSkew {
			return pictureSkew{output.Printable(topology(s.TopologyKey)), describeSkew(w, s), s.exceeded()}
		}),
	}
}

func (p painter) nodes(step Step) []pictureNode {
	victims := map[string]map[int]int{}
	for _, victim := range step.Victims {
		if victims[victim.Node] == nil {
			victims[victim.Node] = map[int]int{}
		}
		victims[victim.Node][p.index[victim.Workload]]++
	}
	return each(step.Nodes, func(n Node) pictureNode {
		node := pictureNode{
			Name: output.Printable(n.Name), Zone: output.Printable(n.Zone), Pods: n.Pods, Cap: n.Cap, Starting: n.PeakStarting,
			Cordoned: n.Cordoned, Down: n.Down, Taints: each(n.Taints, output.Printable), Held: each(n.Workloads, p.pair),
		}
		slices.SortFunc(node.Held, func(a, b [2]int) int { return cmp.Compare(a[0], b[0]) })
		for _, workload := range slices.Sorted(maps.Keys(victims[n.Name])) {
			node.Victims = append(node.Victims, [2]int{workload, victims[n.Name][workload]})
		}
		return node
	})
}

func (p painter) pair(c PodCount) [2]int { return [2]int{p.index[c.WorkloadID], c.Pods} }
