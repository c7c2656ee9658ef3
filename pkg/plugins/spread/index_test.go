package spread

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/utils/ptr"
)

// churn applies random changes to the scheduler's cache.
type churn struct {
	*world
	dice
	nodesByName    map[string]*v1.Node
	bound, assumed []*v1.Pod
}

func (c *churn) take(pods *[]*v1.Pod) *v1.Pod {
	i := c.IntN(len(*pods))
	pod := (*pods)[i]
	*pods = slices.Delete(*pods, i, i+1)
	return pod
}

func (c *churn) step() {
	name := fmt.Sprint("n", c.IntN(8))
	if c.oneIn(8) {
		c.changeNode(name)
		return
	}
	switch op := c.IntN(8); {
	case op < 3:
		// The node may be missing, as when pod events overtake node events.
		pod := c.pod(c.world)
		pod.Spec.NodeName = name
		if pod.Labels != nil && c.oneIn(2) {
			ofRevision(pick(c.dice, "old", "new"), pod).Spec.TopologySpreadConstraints = constraints{over(zoneKey, 1, soft)}
		}
		if op == 0 {
			must(c.world, c.cache.AssumePod(c.logger, pod))
			c.assumed = append(c.assumed, pod)
		} else {
			c.bound = append(c.bound, c.bind(pod, name))
		}
	case op == 3 && len(c.assumed) > 0:
		if pod := c.take(&c.assumed); c.oneIn(2) {
			must(c.world, c.cache.ForgetPod(c.logger, pod))
		} else {
			c.bound = append(c.bound, c.bind(pod.DeepCopy(), pod.Spec.NodeName))
		}
	case op > 5 && len(c.bound) > 0:
		must(c.world, c.cache.RemovePod(c.logger, c.take(&c.bound)))
	case len(c.bound) > 0:
		old := c.take(&c.bound)
		pod := old.DeepCopy()
		pick(c.dice,
			func() { pod.Labels = c.labels() },
			func() { pod.DeletionTimestamp = ptr.To(metav1.Now()) },
			func() { pod.OwnerReferences = nil },
			func() { pod.Annotations = map[string]string{"changed": "yes"} },
		)()
		must(c.world, c.cache.UpdatePod(c.logger, old, pod))
		c.bound = append(c.bound, pod)
	}
}

func (c *churn) changeNode(name string) {
	old, exists := c.nodesByName[name]
	if !exists {
		c.nodesByName[name] = c.node(name)
		c.addNodes(c.nodesByName[name])
		return
	}
	if c.oneIn(4) {
		must(c.world, c.cache.RemoveNode(c.logger, old))
		delete(c.nodesByName, name)
		return
	}
	changed, other := old.DeepCopy(), c.node(name)
	pick(c.dice,
		func() { changed.Spec.Taints = other.Spec.Taints },
		func() { changed.Spec.Unschedulable = !old.Spec.Unschedulable },
		func() { changed.Labels = other.Labels },
		func() { changed.Status.Phase = v1.NodeRunning },
	)()
	c.cache.UpdateNode(c.logger, old, changed)
	c.nodesByName[name] = changed
}

// recount is the slow and obvious count of the pods that match, by usable domain.
func recount(nodes []fwk.NodeInfo, rule domainRule, matches func(*v1.Pod) bool) map[string]int32 {
	counts := map[string]int32{}
	for _, info := range nodes {
		if domain, ok := info.Node().Labels[rule.key]; ok && rule.standing(info.Node()) == usable {
			counts[domain] = 0
		}
	}
	for _, info := range nodes {
		domain, labelled := info.Node().Labels[rule.key]
		if _, counted := counts[domain]; !labelled || !counted || rule.standing(info.Node()) == excluded {
			continue
		}
		for _, pod := range info.GetPods() {
			if matches(pod.GetPod()) {
				counts[domain]++
			}
		}
	}
	return counts
}

// byName reads a tally's usable domains.
func byName(ix *index, key string, l *layout, count func(domainID) int32) map[string]int32 {
	counts := map[string]int32{}
	for _, node := range ix.nodes {
		if domain, ok := l.countedIn(node); ok {
			counts[node.node.Labels[key]] = count(domain)
		}
	}
	return counts
}

func TestIndexEqualsARecount(t *testing.T) {
	counted := int32(0)
	for seed := range 40 {
		c := &churn{world: newWorld(t, ""), dice: newDice(seed), nodesByName: map[string]*v1.Node{}}
		ix := c.plugin.index
		// The same questions come again and again, so most answers are from tallies kept up to date.
		askers := make([]*v1.Pod, 6)
		for i := range askers {
			askers[i] = c.pod(c.world)
			askers[i].Spec.TopologySpreadConstraints = c.constraints(hard, nil, honorPolicy, ignorePolicy)
		}
		for step := range 200 {
			for range 1 + c.IntN(3) {
				c.step()
			}
			nodes := c.nodes()
			ix.sync(nodes)
			at := fmt.Sprintf("seed %d, step %d", seed, step)
			require.Len(t, ix.byAddress, len(nodes), at)

			for i, pod := range askers {
				resolved, err := c.plugin.resolver.constraints(pod)
				require.NoError(t, err)
				reach, err := newPodReach(c.logger, pod, false)
				require.NoError(t, err)
				first := resolved[0]
				rule := domainRule{key: first.key, honorAffinity: first.honorAffinity, taints: first.taints, reach: reach}
				g := group{namespace: pod.Namespace, selector: first.selector}
				if i%2 == 0 {
					g.rollout = rollout{deployment: "web", current: "new"}
				}
				tally := ix.tally(g, ix.layout(rule))

				want := recount(nodes, rule, g.counts)
				require.Equal(t, want, byName(ix, rule.key, tally.layout, func(d domainID) int32 { return tally.pods[d] }), at)
				counts := append(slices.Collect(maps.Values(want)), math.MaxInt32)
				require.Equal(t, slices.Min(counts), tally.least(nil), at)
				counted += int32(len(tally.pods))
			}

		}
	}
	assert.Greater(t, counted, int32(10_000), "the selectors must match pods")
}

func TestIndexStaysBoundedAsSelectorsComeAndGo(t *testing.T) {
	w := newWorld(t, "")
	w.addNodes(node("a", "A"), node("b", "B"))
	ix := w.plugin.index
	peak := 0
	for i := range 10_000 {
		app := fmt.Sprint("app-", i)
		pod := w.web(over(zoneKey, 1, hard, func(c *v1.TopologySpreadConstraint) { c.LabelSelector.MatchLabels["app"] = app }))
		pod.Labels["app"] = app
		if i > 5000 {
			pod.Spec.Tolerations = []v1.Toleration{{Key: app, Operator: v1.TolerationOpExists}}
		}
		w.bind(pod, "a")
		w.begin(pod)
		must(w, w.cache.RemovePod(w.logger, pod))

		peak = max(peak, ix.tallies.Len())
		require.Len(t, ix.watchers, ix.tallies.Len())
		require.LessOrEqual(t, len(ix.layouts), maxLayouts)
	}
	assert.Equal(t, maxTallies, peak)

	ix.sync(w.nodes())
	assert.Empty(t, ix.cohorts.byID)
	assert.Empty(t, ix.cohorts.byTrait)
}

func TestANewSelectorLooksOnlyAtItsOwnPods(t *testing.T) {
	w := newWorld(t, "")
	w.addNodes(node("a", "A"))
	for i := range 50 {
		pod := w.web()
		pod.Labels = map[string]string{"all": "same", "name": fmt.Sprint(i)}
		w.bind(pod, "a")
	}
	ix := w.plugin.index
	ix.sync(w.nodes())
	selector, err := metav1.LabelSelectorAsSelector(&metav1.LabelSelector{MatchLabels: map[string]string{"all": "same", "name": "7"}})
	require.NoError(t, err)
	assert.Equal(t, []trait{{namespace: "default", key: "name", value: "7"}}, ix.cohorts.anchors(group{namespace: "default", selector: selector}))
}
