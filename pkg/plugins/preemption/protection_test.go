package preemption

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/testutil"
	"k8s.io/utils/ptr"

	"evenkeel.dev/evenkeel/internal/placement/harm"
)

// increase returns a function that says how much a counter has grown since this call.
func increase(t *testing.T, counter metrics.CounterMetric) func() int {
	read := func() int {
		value, err := testutil.GetCounterMetricValue(counter)
		require.NoError(t, err)
		return int(value)
	}
	before := read()
	return func() int { return read() - before }
}

func TestWhatABudgetGuards(t *testing.T) {
	type pdb = policyv1.PodDisruptionBudget
	always := func(b *pdb) { b.Spec.UnhealthyPodEvictionPolicy = ptr.To(policyv1.AlwaysAllow) }
	everything := func(b *pdb) { b.Spec.Selector = &metav1.LabelSelector{} }
	for name, tc := range map[string]struct {
		healthy, desired int32
		change           func(*pdb)
		victim           podOption
		guarded          bool
	}{
		"a ready pod":                   {healthy: 1, desired: 1, guarded: true},
		"not while it allows one":       {healthy: 2, desired: 1},
		"an unlabelled pod, under {}":   {change: everything, victim: func(p *v1.Pod) { p.Labels = nil }, guarded: true},
		"nothing, without a selector":   {change: func(b *pdb) { b.Spec.Selector = nil }},
		"nothing in another namespace":  {change: func(b *pdb) { everything(b); b.Namespace = "other" }},
		"not another app":               {victim: app("other")},
		"not a placeholder":             {victim: placeholder},
		"not a pod yet to start":        {healthy: 0, desired: 1, victim: unstarted},
		"an unready pod of a sick app":  {healthy: 0, desired: 1, victim: unready, guarded: true},
		"not one of a healthy app":      {healthy: 1, desired: 1, victim: unready},
		"not one under AlwaysAllow":     {healthy: 0, desired: 1, victim: unready, change: always},
		"a ready pod under AlwaysAllow": {healthy: 1, desired: 1, change: always, guarded: true},
		"all, until a new spec is seen": {healthy: 2, desired: 1, change: func(b *pdb) { b.Generation++ }, guarded: true},
		"not a pod that it has paid for": {healthy: 1, desired: 1, change: func(b *pdb) {
			b.Status.DisruptedPods = map[string]metav1.Time{"victim": {Time: epoch}}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			w, victim, budget := newWorld(t, setup{}), running("victim", 1, app("web")), newBudget("web", tc.healthy, tc.desired)
			if tc.victim != nil {
				tc.victim(victim)
			}
			if tc.change != nil {
				tc.change(budget)
			}
			w.addNode("node", 1, victim)
			w.setBudget(budget)
			if d := w.decide(pending("preemptor", 1)); tc.guarded {
				assert.Empty(t, d.Node)
				assert.Equal(t, []string{"default/web"}, d.Budgets)
			} else {
				assert.Len(t, d.Victims, 1)
			}
		})
	}
}

func TestEveryBudgetOfAPodHolds(t *testing.T) {
	w := newWorld(t, setup{})
	w.addNode("node", 2, several("web", 2, 1, app("web"))...)
	w.setBudget(newBudget("web", 2, 0))
	assert.Len(t, w.decide(pending("two", 2)).Victims, 2)

	second := newBudget("second", 2, 1)
	second.Spec.Selector = selectApp("web")
	w.setBudget(second)
	assert.Len(t, w.decide(pending("one", 1)).Victims, 1)
	assert.Equal(t, []string{"default/second"}, w.decide(pending("two", 2)).Budgets)

	second.Spec.Selector, second.Generation = selectApp("other"), 2
	w.setBudget(second)
	assert.Len(t, w.decide(pending("two", 2)).Victims, 2)
}

func TestBreakingABudgetIsALastResort(t *testing.T) {
	w := newWorld(t, setup{args: "{budgetOverridePriority: 1000}"})
	w.addNode("a", 1, running("guarded", 1, app("web")))
	w.addNode("b", 1, running("high", 1, withPriority(900)))
	w.setBudget(newBudget("web", 1, 1))
	assert.Equal(t, []string{"high"}, w.preempt(pending("first", 1)).evicted)
	assert.Empty(t, w.preempt(pending("below", 1, withPriority(999))).evicted)
	assert.Equal(t, []string{"guarded"}, w.preempt(pending("second", 1)).evicted)
	assert.Contains(t, w.recorded(), "breaks PodDisruptionBudget default/web")
}

func TestABudgetIsSpentOnce(t *testing.T) {
	// Five replicas, of which three must stay, and two have been evicted.
	spent := func(t *testing.T) *world {
		w := newWorld(t, setup{})
		for i, pod := range several("web", 5, 1, replicaOf("web")) {
			w.addNode(fmt.Sprintf("node-%d", i), 1, pod)
		}
		w.addNode("small", 0)
		w.setBudget(newBudget("web", 5, 3))
		require.Equal(t, []string{"web-0"}, w.preempt(pending("first", 1)).evicted)
		require.Equal(t, []string{"web-1"}, w.preempt(pending("second", 1)).evicted)
		return w
	}
	allows := func(w *world) bool { return len(w.decide(pending("third", 1)).Victims) > 0 }
	gone := func(w *world) { w.remove("web-0"); w.remove("web-1") }

	t.Run("before the snapshot shows it", func(t *testing.T) { assert.False(t, allows(spent(t))) })
	t.Run("by any profile", func(t *testing.T) {
		w := spent(t)
		w.startProfile()
		assert.False(t, allows(w))
	})
	t.Run("however long the status is stale", func(t *testing.T) {
		w := spent(t)
		gone(w)
		for range 3 {
			assert.False(t, allows(w))
			w.clock.Step(time.Hour)
		}
	})
	t.Run("while the status shows only a part", func(t *testing.T) {
		w := spent(t)
		gone(w)
		w.setBudget(newBudget("web", 5, 3))
		assert.False(t, allows(w))
		w.setBudget(newBudget("web", 4, 3))
		assert.False(t, allows(w))
	})
	t.Run("and not debited once the status shows it", func(t *testing.T) {
		w := spent(t)
		gone(w)
		w.bind("small", running("web-new", 0, replicaOf("web")))
		w.setBudget(newBudget("web", 4, 3))
		assert.True(t, allows(w))
		assert.Empty(t, w.plugin.cluster.ledger.charges)
	})
	t.Run("or once replacements have made it true again", func(t *testing.T) {
		w := spent(t)
		gone(w)
		w.bind("small", several("new", 2, 0, replicaOf("web"))...)
		w.clock.Step(unwrittenFor)
		assert.True(t, allows(w))
	})
}

func TestAPodThatWaitsOnABudget(t *testing.T) {
	w, pod := newWorld(t, setup{}), pending("preemptor", 2)
	w.addNode("a", 2, running("web", 2, app("web")))
	w.addNode("b", 2, running("db", 1, app("db")), running("high", 1, withPriority(2000)))
	w.setBudget(newBudget("web", 1, 1))
	w.setBudget(newBudget("db", 1, 1))
	waits := increase(t, budgetWaitsTotal)

	for range 2 {
		o := w.preempt(pod)
		assert.Empty(t, o.node)
		assert.Contains(t, o.message, "on 1 node, PodDisruptionBudget default/web allows too few evictions")
	}
	assert.Equal(t, 1, waits())
	assert.Regexp(t, `^Warning PreemptionBlocked .*default/web.*\n$`, w.recorded())

	w.setBudget(newBudget("db", 2, 1))
	assert.False(t, w.woken(pod), "that budget is not in its way")
	w.setBudget(newBudget("web", 2, 1))
	assert.True(t, w.woken(pod))
	assert.False(t, w.woken(pod), "once is enough")
	assert.Equal(t, []string{"web"}, w.preempt(pod).evicted)
}

func TestPreemptionToleration(t *testing.T) {
	const minimum, seconds = harm.MinimumPreemptableAnnotation, harm.TolerationSecondsAnnotation
	for name, tc := range map[string]struct {
		annotations map[string]string
		exempt      bool
	}{
		"for ever":                     {map[string]string{minimum: "1001", seconds: "-1"}, true},
		"for longer than time can say": {map[string]string{minimum: "1001", seconds: "9223372036854775807"}, true},
		"within its time":              {map[string]string{minimum: "1001", seconds: "3601"}, true},
		"not after it":                 {map[string]string{minimum: "1001", seconds: "3600"}, false},
		"not at the minimum":           {map[string]string{minimum: "1000", seconds: "-1"}, false},
		"by default for no time":       {map[string]string{minimum: "1001"}, false},
		"by default from nobody":       {map[string]string{seconds: "-1"}, false},
		"not if it cannot be read":     {map[string]string{minimum: "1001", seconds: "soon"}, false},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, setup{classes: []runtime.Object{tolerantClass("batch", tc.annotations)}})
			w.addNode("node", 1, running("victim", 1, inClass("batch")))
			if d := w.decide(pending("preemptor", 1)); tc.exempt {
				assert.Equal(t, []string{"batch"}, d.PriorityClasses)
				assert.Contains(t, d.Message, "PriorityClass batch tolerates")
			} else {
				assert.Len(t, d.Victims, 1)
			}
		})
	}

	t.Run("a pod is retried when it ends", func(t *testing.T) {
		class := tolerantClass("batch", map[string]string{minimum: "5000", seconds: "3660"})
		w, pod := newWorld(t, setup{args: "{budgetOverridePriority: 0}", classes: []runtime.Object{class}}), pending("preemptor", 1)
		w.addNode("node", 1, running("victim", 1, inClass("batch")))
		assert.Empty(t, w.preempt(pod).evicted)
		w.clock.Step(59 * time.Second)
		assert.False(t, w.woken(pod))
		w.clock.Step(time.Second)
		assert.True(t, w.woken(pod))
		assert.Len(t, w.preempt(pod).evicted, 1)
	})

	t.Run("preemption goes on if classes may not be read", func(t *testing.T) {
		w := newWorld(t, setup{client: func(client *fake.Clientset) {
			client.PrependReactor("list", "priorityclasses", func(clienttesting.Action) (bool, runtime.Object, error) {
				return true, nil, apierrors.NewForbidden(schedulingv1.Resource("priorityclasses"), "", errors.New("no role"))
			})
		}})
		w.addNode("node", 1, running("victim", 1, inClass("batch")))
		assert.Len(t, w.preempt(pending("preemptor", 1)).evicted, 1)
	})

	t.Run("but waits while they have not been", func(t *testing.T) {
		w, pod := newWorld(t, setup{}), pending("preemptor", 1)
		w.addNode("node", 1, running("victim", 1))
		w.plugin.cluster.classes.synced = func() bool { return false }
		assert.Empty(t, w.preempt(pod).evicted)
		w.clock.Step(sweepEvery)
		assert.True(t, w.woken(pod))
	})
}
