package offline

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"evenkeel.dev/evenkeel/internal/scheduler/preference"
	"evenkeel.dev/evenkeel/internal/scheduler/refusal"
	"evenkeel.dev/evenkeel/pkg/plugins/density"
)

const (
	// fullSample is how many feasible nodes Choose scores. It is the least that the scheduler does.
	fullSample = 100
	// quickSample takes its place in a quick choice.
	quickSample = 16
)

// Refused is a node and its first refusal.
type Refused struct {
	Node   *v1.Node
	Status *fwk.Status
}

// Choose returns the node that the scheduler would bind the pod to, with ties broken by name. If there is none, it
// returns the refusals. maxStarting, which only delays a pod, refuses no node.
//
// In a cluster too large for the scheduler to score every node, a quick choice goes by the score of NodeResourcesFit
// alone, on fewer nodes. That is the score that decides which room is left for the next pod.
func (c *Cycle) Choose(quick bool) (node string, refused []Refused, err error) {
	s := c.profile.scheduler
	nodes, sample := s.Nodes(), fullSample
	if quick = quick && len(nodes) > fullSample; quick {
		sample = quickSample
	}
	if len(c.narrowed) > 0 {
		nodes = nil
		for _, name := range sets.List(c.narrowed[0].nodes) {
			if named := s.Node(name); named != nil {
				nodes = append(nodes, named)
			}
		}
	}
	var feasible []fwk.NodeInfo
	screen, seen := preference.Screen(c.State), 0
	for ; seen < len(nodes) && len(feasible) < sample; seen++ {
		info := nodes[(s.nextNode+seen)%len(nodes)]
		if screen != nil && screen(info) != nil {
			continue
		}
		if status := c.Verdict(info); Admits(status) {
			feasible = append(feasible, info)
		} else if len(feasible) == 0 {
			refused = append(refused, Refused{info.Node(), status})
		}
	}
	s.nextNode += seen
	switch {
	case len(feasible) == 0:
		return "", refused, nil
	case len(feasible) == 1:
		return feasible[0].Node().Name, nil, nil
	case quick:
		node, err = c.bestByResources(feasible)
		return node, nil, err
	}
	scores, err := c.Scores(feasible)
	if err != nil {
		return "", nil, err
	}
	return scores[0].Name, nil, nil
}

// Admits reports whether a node with that status takes the pod, now or once other pods have started there.
func Admits(status *fwk.Status) bool {
	return status.IsSuccess() || status.Plugin() == density.Name && refusal.Of(status).Kind == refusal.Starting
}

func (c *Cycle) bestByResources(nodes []fwk.NodeInfo) (string, error) {
	best, bestScore := nodes[0], int64(-1)
	scorer, ok := c.profile.plugins[names.NodeResourcesFit].(interface {
		fwk.PreScorePlugin
		fwk.ScorePlugin
	})
	if !ok || !scorer.PreScore(c.ctx, c.State, c.Pod, nodes).IsSuccess() {
		return best.Node().Name, nil
	}
	for _, node := range nodes {
		score, status := scorer.Score(c.ctx, c.State, c.Pod, node)
		if !status.IsSuccess() {
			return "", status.AsError()
		}
		if score > bestScore {
			best, bestScore = node, score
		}
	}
	return best.Node().Name, nil
}

// Runs reports whether the profile filters with the named plugin.
func (p *Profile) Runs(plugin string) bool {
	return slices.ContainsFunc(p.enabled.Filter.Enabled, func(enabled config.Plugin) bool { return enabled.Name == plugin })
}
