package skew

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	schedcache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/feature"
	schedmetrics "k8s.io/kubernetes/pkg/scheduler/metrics"
	"k8s.io/utils/ptr"

	"evenkeel.dev/evenkeel/internal/placement/nodeset"
	sk "evenkeel.dev/evenkeel/internal/placement/skew/skewtest"
)

// cluster is the scheduler's own cache and snapshot.
type cluster struct {
	t        *testing.T
	logger   klog.Logger
	cache    schedcache.Cache
	snapshot *schedcache.Snapshot
}

func newCluster(t *testing.T) *cluster {
	schedmetrics.Register()
	return &cluster{t: t, logger: logr.Discard(), cache: schedcache.New(t.Context(), nil, false, false), snapshot: schedcache.NewEmptySnapshot()}
}

func (c *cluster) addNodes(nodes ...*v1.Node) {
	for _, node := range nodes {
		c.cache.AddNode(c.logger, node)
	}
}

func (c *cluster) bind(pod *v1.Pod, node string) *v1.Pod {
	pod.Spec.NodeName = node
	require.NoError(c.t, c.cache.AddPod(c.logger, pod))
	return pod
}

func (c *cluster) nodes() []fwk.NodeInfo {
	require.NoError(c.t, c.cache.UpdateSnapshot(c.logger, c.snapshot))
	nodes, err := c.snapshot.List()
	require.NoError(c.t, err)
	return nodes
}

var resolver = Resolver{Features: feature.NewSchedulerFeaturesFromGates(utilfeature.DefaultFeatureGate)}

// churn applies random changes to the scheduler's cache.
type churn struct {
	*cluster
	sk.Dice
	nodesByName    map[string]*v1.Node
	bound, assumed []*v1.Pod
	list           nodeset.List
	generations    map[string]int64
}

// listOf brings the List up to date with a snapshot's nodes.
func (c *churn) listOf(nodes []fwk.NodeInfo) *nodeset.List {
	before := c.generations
	c.generations = map[string]int64{}
	for _, info := range nodes {
		name := info.Node().Name
		if c.generations[name] = info.GetGeneration(); before[name] != info.GetGeneration() {
			c.list.Put(info)
		}
		delete(before, name)
	}
	for _, name := range slices.Sorted(maps.Keys(before)) {
		c.list.Remove(name)
	}
	return &c.list
}

func (c *churn) take(pods *[]*v1.Pod) *v1.Pod {
	i := c.IntN(len(*pods))
	pod := (*pods)[i]
	*pods = slices.Delete(*pods, i, i+1)
	return pod
}

func (c *churn) step() {
	name := fmt.Sprint("n", c.IntN(8))
	if c.OneIn(8) {
		c.changeNode(name)
		return
	}
	switch op := c.IntN(8); {
	case op < 3:
		// The node may be missing, as when pod events overtake node events.
		pod := c.Pod()
		pod.Spec.NodeName = name
		if pod.Labels != nil && c.OneIn(2) {
			sk.OfRevision(sk.Pick(c.Dice, "old", "new"), pod).Spec.TopologySpreadConstraints = []v1.TopologySpreadConstraint{sk.Over(sk.ZoneKey, 1, sk.Soft)}
		}
		if op == 0 {
			require.NoError(c.t, c.cache.AssumePod(c.logger, pod))
			c.assumed = append(c.assumed, pod)
		} else {
			c.bound = append(c.bound, c.bind(pod, name))
		}
	case op == 3 && len(c.assumed) > 0:
		if pod := c.take(&c.assumed); c.OneIn(2) {
			require.NoError(c.t, c.cache.ForgetPod(c.logger, pod))
		} else {
			c.bound = append(c.bound, c.bind(pod.DeepCopy(), pod.Spec.NodeName))
		}
	case op > 5 && len(c.bound) > 0:
		require.NoError(c.t, c.cache.RemovePod(c.logger, c.take(&c.bound)))
	case len(c.bound) > 0:
		old := c.take(&c.bound)
		pod := old.DeepCopy()
		sk.Pick(c.Dice,
			func() { pod.Labels = c.Labels() },
			func() { pod.DeletionTimestamp = ptr.To(metav1.Now()) },
			func() { pod.OwnerReferences = nil },
			func() { pod.Annotations = map[string]string{"changed": "yes"} },
		)()
		require.NoError(c.t, c.cache.UpdatePod(c.logger, old, pod))
		c.bound = append(c.bound, pod)
	}
}

func (c *churn) changeNode(name string) {
	old, exists := c.nodesByName[name]
	if !exists {
		c.nodesByName[name] = c.Node(name)
		c.addNodes(c.nodesByName[name])
		return
	}
	if c.OneIn(4) {
		require.NoError(c.t, c.cache.RemoveNode(c.logger, old))
		delete(c.nodesByName, name)
		return
	}
	changed, other := old.DeepCopy(), c.Node(name)
	sk.Pick(c.Dice,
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
		if domain, ok := info.Node().Labels[rule.key]; ok && rule.eligibility(info.Node()) == usable {
			counts[domain] = 0
		}
	}
	for _, info := range nodes {
		domain, labelled := info.Node().Labels[rule.key]
		if _, counted := counts[domain]; !labelled || !counted || rule.eligibility(info.Node()) == excluded {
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

// byName reads the counts of the usable domains.
func byName(ix *index, key string, m *domainMap, count func(domainID) int32) map[string]int32 {
	counts := map[string]int32{}
	for _, node := range ix.nodes {
		if domain, ok := m.countedIn(node); ok {
			counts[node.node.Labels[key]] = count(domain)
		}
	}
	return counts
}

func TestIndexEqualsARecount(t *testing.T) {
	counted := int32(0)
	for seed := range 40 {
		c := &churn{cluster: newCluster(t), Dice: sk.NewDice(seed), nodesByName: map[string]*v1.Node{}}
		ix := newIndex()
		// The same questions come again and again, so most answers are from counts kept up to date.
		askers := make([]*v1.Pod, 6)
		for i := range askers {
			askers[i] = c.Pod()
			askers[i].Spec.TopologySpreadConstraints = c.Constraints(sk.Hard, nil, sk.Honor, sk.Ignore)
		}
		for step := range 200 {
			for range 1 + c.IntN(3) {
				c.step()
			}
			nodes := c.nodes()
			if seed%2 == 0 {
				ix.sync(nodes)
			} else {
				ix.follow(c.listOf(nodes))
			}
			at := fmt.Sprintf("seed %d, step %d", seed, step)
			require.Len(t, ix.byAddress, len(nodes), at)
			require.Len(t, ix.byName, len(nodes), at)

			for i, pod := range askers {
				resolved, err := resolver.Constraints(pod)
				require.NoError(t, err)
				requirements := newNodeRequirements(c.logger, pod, resolver.Features, time.Now())
				first := resolved[0]
				rule := domainRule{key: first.key, honorAffinity: first.honorAffinity, taints: first.taints, requirements: requirements}
				g := group{namespace: pod.Namespace, selector: first.selector}
				if i%2 == 0 {
					g.rollout = rollout{deployment: "web", current: "new"}
				}
				got := ix.countsOf(g, ix.domainMap(rule))

				want := recount(nodes, rule, g.matches)
				require.Equal(t, want, byName(ix, rule.key, got.domainMap, func(d domainID) int32 { return got.pods[d] }), at)
				counts := append(slices.Collect(maps.Values(want)), math.MaxInt32)
				require.Equal(t, slices.Min(counts), got.least(nil), at)
				counted += int32(len(got.pods))
			}

		}
	}
	assert.Greater(t, counted, int32(10_000), "the selectors must match pods")
}

func TestANodeThatIsMadeAgainUnderItsNameIsNew(t *testing.T) {
	w, ix, now := newCluster(t), newIndex(), time.Now()
	rule := domainRule{key: sk.ZoneKey, taints: taintsUnset, requirements: newNodeRequirements(w.logger, sk.Web(), resolver.Features, now)}
	for _, tc := range []struct {
		age  time.Duration
		want eligibility
	}{{time.Hour, down}, {0, justJoined}} {
		node := sk.Node("a", "A", sk.Tainted(v1.TaintNodeNotReady))
		node.CreationTimestamp = metav1.NewTime(now.Add(-tc.age))
		w.addNodes(node)
		ix.sync(w.nodes())
		assert.Equal(t, []eligibility{tc.want}, ix.domainMap(rule).nodeEligibility)
		require.NoError(t, w.cache.RemoveNode(w.logger, node))
	}
}

func TestIndexStaysBoundedAsSelectorsComeAndGo(t *testing.T) {
	w := newCluster(t)
	w.addNodes(sk.Node("a", "A"), sk.Node("b", "B"))
	ix := newIndex()
	planner, peak := Planner{Resolver: resolver, index: ix}, 0
	for i := range 10_000 {
		app := fmt.Sprint("app-", i)
		pod := sk.Web(sk.Over(sk.ZoneKey, 1, sk.Hard, func(c *v1.TopologySpreadConstraint) { c.LabelSelector.MatchLabels["app"] = app }))
		pod.Labels["app"] = app
		if i > 5000 {
			pod.Spec.Tolerations = []v1.Toleration{{Key: app, Operator: v1.TolerationOpExists}}
		}
		w.bind(pod, "a")
		constraints, err := resolver.Constraints(pod)
		require.NoError(t, err)
		planner.Plan(w.logger, Request{Pod: pod, Constraints: constraints, Nodes: w.nodes()})
		require.NoError(t, w.cache.RemovePod(w.logger, pod))

		peak = max(peak, ix.counts.Len())
		require.Len(t, ix.watchers, ix.counts.Len())
		require.LessOrEqual(t, len(ix.domainMaps), maxDomainMaps)
	}
	assert.Equal(t, maxCounts, peak)

	ix.sync(w.nodes())
	assert.Empty(t, ix.podClasses.byID)
	assert.Empty(t, ix.podClasses.byKey)
}

func TestANewSelectorLooksOnlyAtItsOwnPods(t *testing.T) {
	w := newCluster(t)
	w.addNodes(sk.Node("a", "A"))
	for i := range 50 {
		pod := sk.Web()
		pod.Labels = map[string]string{"all": "same", "name": fmt.Sprint(i)}
		w.bind(pod, "a")
	}
	ix := newIndex()
	ix.sync(w.nodes())
	selector, err := metav1.LabelSelectorAsSelector(&metav1.LabelSelector{MatchLabels: map[string]string{"all": "same", "name": "7"}})
	require.NoError(t, err)
	assert.Equal(t, []indexKey{{namespace: "default", key: "name", value: "7"}}, ix.podClasses.lookupKeys(group{namespace: "default", selector: selector}))
}
