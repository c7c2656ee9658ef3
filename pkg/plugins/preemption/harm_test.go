package preemption

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"k8s.io/utils/ptr"
	gangs "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"evenkeel.dev/evenkeel/internal/placement/harm"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

func TestParseArgs(t *testing.T) {
	parse := func(text string) (Args, field.ErrorList) {
		return ParseArgs(&runtime.Unknown{Raw: []byte(text)}, field.NewPath("args"))
	}
	args, errs := ParseArgs(nil, nil)
	require.Empty(t, errs)
	assert.Equal(t, Args{BudgetOverridePriority: 2_000_000_000, DisplacePlaceholders: true}, args)

	args, errs = parse("{budgetOverridePriority: 0, displacePlaceholders: false}")
	require.Empty(t, errs)
	assert.Equal(t, Args{}, args)

	_, errs = parse("{budgetOverridePriority: 3000000000, displacePlaceholders: maybe, minCandidateNodesAbsolute: 5}")
	require.Len(t, errs, 3)
	for i, name := range []string{"budgetOverridePriority", "displacePlaceholders", "minCandidateNodesAbsolute"} {
		assert.Equal(t, "args."+name, errs[i].Field)
	}
}

func TestIsPlaceholder(t *testing.T) {
	image := func(name string) podOption { return func(pod *v1.Pod) { pod.Spec.Containers[0].Image = name } }
	sidecar := func(pod *v1.Pod) { pod.Spec.Containers = append(pod.Spec.Containers, v1.Container{Image: "app"}) }
	initializer := func(pod *v1.Pod) { pod.Spec.InitContainers = []v1.Container{{Image: "app"}} }
	for name, tc := range map[string]struct {
		options []podOption
		want    bool
	}{
		"pause":                      {[]podOption{image("pause")}, true},
		"pause from a mirror":        {[]podOption{image("mirror.example:5000/k8s/pause:3.10")}, true},
		"pause by digest":            {[]podOption{image("mirror.example/pause:3.10@sha256:abc")}, true},
		"labelled":                   {[]podOption{label(wellknown.PlaceholderLabel, "true")}, true},
		"an image with a like name":  {[]podOption{image("shop/pause-billing:1")}, false},
		"an image in a folder pause": {[]podOption{image("pause/app")}, false},
		"pause with a sidecar":       {[]podOption{image("pause"), sidecar}, false},
		"pause after real work":      {[]podOption{image("pause"), initializer}, false},
		"pause at priority 0":        {[]podOption{image("pause"), withPriority(0)}, false},
		"labelled at priority 0":     {[]podOption{label(wellknown.PlaceholderLabel, "true"), withPriority(0)}, false},
		"only a negative priority":   {nil, false},
	} {
		assert.Equal(t, tc.want, harm.IsPlaceholder(running("pod", 1, append([]podOption{withPriority(-1)}, tc.options...)...)), name)
	}
}

// Each row has the better victims on the last node, and older than the others, so that neither age
// nor name can be why they are chosen.
func TestOrderOfHarm(t *testing.T) {
	type pods = []*v1.Pod
	young := age(time.Minute)
	revision := func(hash string) podOption {
		return func(pod *v1.Pod) {
			ownedBy("ReplicaSet", "web-"+hash)(pod)
			label(appsv1.DefaultDeploymentUniqueLabelKey, hash)(pod)
		}
	}
	costly := func(mark podOption) pods { return pods{running("marked", 4, young, mark)} }
	plain := func() pods { return pods{running("plain", 4)} }
	for name, tc := range map[string]struct{ worse, better, elsewhere pods }{
		"a placeholder before real work of the same priority": {
			worse: pods{running("work", 4, young, withPriority(-1))}, better: several("spare", 4, 1, placeholder),
		},
		"many of low priority before one of higher": {
			worse: pods{running("high", 4, young, withPriority(10))}, better: several("low", 4, 1),
		},
		"two replicas of many before a last one": {
			worse: pods{running("only", 4, young, replicaOf("only"))}, better: several("web", 2, 2, replicaOf("web")),
			elsewhere: pods{running("web", 0, replicaOf("web"))},
		},
		"an unready sibling does not keep a workload up": {
			worse: pods{running("db", 4, young, replicaOf("db"))}, better: pods{running("web", 4, replicaOf("web"))},
			elsewhere: pods{running("db-2", 0, replicaOf("db"), unready), running("web-2", 0, replicaOf("web"))},
		},
		"nor does a terminating one": {
			worse: pods{running("db", 4, young, replicaOf("db"))}, better: pods{running("web", 4, replicaOf("web"))},
			elsewhere: pods{running("db-2", 0, replicaOf("db"), dueIn(time.Hour)), running("web-2", 0, replicaOf("web"))},
		},
		"another revision of a Deployment does": {
			worse: pods{running("only", 4, young)}, better: pods{running("old", 4, revision("abc"))},
			elsewhere: pods{running("new", 0, revision("def"))},
		},
		"a broken pod before a working one": {
			worse: pods{running("working", 4, young)}, better: pods{running("broken", 4, unready)},
		},
		"a replica of many before the only one, which is starting": {
			worse: pods{running("only", 4, unstarted, replicaOf("only"))}, better: pods{running("web", 4, replicaOf("web"))},
			elsewhere: pods{running("web-2", 0, replicaOf("web"))},
		},
		"fewer real victims, however many placeholders": {
			worse: several("work", 2, 2, young, unready), better: append(several("spare", 3, 1, placeholder), running("one", 1, unready)),
		},
		"the lesser sum of priorities": {
			worse: several("high", 2, 2, young, withPriority(10)), better: pods{running("high", 2, withPriority(10)), running("low", 2)},
		},
		"not a DaemonSet pod":         {worse: costly(ownedBy("DaemonSet", "agent")), better: plain()},
		"not a gang member":           {worse: costly(label(gangs.PodGroupLabel, "train")), better: plain()},
		"not one Karpenter keeps":     {worse: costly(annotation("karpenter.sh/do-not-disrupt", "true")), better: plain()},
		"not one it keeps for a time": {worse: costly(annotation("karpenter.sh/do-not-disrupt", "30m")), better: plain()},
		"not one unsafe to evict":     {worse: costly(annotation("cluster-autoscaler.kubernetes.io/safe-to-evict", "false")), better: plain()},
		"not one the descheduler spares": {
			worse: costly(annotation("descheduler.alpha.kubernetes.io/prefer-no-eviction", "")), better: plain(),
		},
		"one whose time is over": {
			worse: costly(annotation("karpenter.sh/do-not-disrupt", "30m")), better: pods{running("over", 4, annotation("karpenter.sh/do-not-disrupt", "30m"))},
		},
		"a marked pod before one of higher priority": {
			worse: pods{running("high", 4, young, withPriority(1))}, better: pods{running("marked", 4, annotation("karpenter.sh/do-not-disrupt", "true"))},
		},
		"fewer placeholders": {worse: several("small", 2, 2, young, placeholder), better: pods{running("big", 4, placeholder)}},
		"never the mirror of a static pod": {
			worse: pods{running("static", 4, young, annotation(v1.MirrorPodAnnotationKey, "x"))}, better: pods{running("high", 4, withPriority(999))},
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, setup{})
			w.addNode("a", 4, tc.worse...)
			w.addNode("elsewhere", 0, tc.elsewhere...)
			w.addNode("z", 4, tc.better...)
			assert.Equal(t, namesOf(tc.better), namesOf(w.decide(pending("preemptor", 4)).Victims))
		})
	}
}

func TestTiesGoBySkewThenAgeThenName(t *testing.T) {
	w := newWorld(t, setup{})
	zoned := func(name, zone string) *v1.Node { return labelled(newNode(name, 2), v1.LabelTopologyZone, zone) }
	w.add(zoned("a", "east"), running("youngest", 2, age(time.Second)), running("web", 0, app("web"), withPriority(1000)))
	w.add(zoned("b", "west"), running("oldest", 2, age(5*time.Hour)))
	w.add(zoned("d", "west"), running("d", 2))
	w.add(zoned("c", "west"), running("c-2", 1), running("c-1", 1))

	assert.Equal(t, []string{"youngest"}, namesOf(w.decide(pending("plain", 1)).Victims))
	assert.Equal(t, []string{"c-1"}, namesOf(w.decide(pending("spread", 1, spreadByZone(v1.ScheduleAnyway))).Victims))
}

func TestWhatMustMakeWay(t *testing.T) {
	bystanders := func() []*v1.Pod { return several("bystander", 100, 0, age(time.Minute)) }
	for name, tc := range map[string]struct {
		density   string
		pods      []*v1.Pod
		preemptor []podOption
		want      []string
	}{
		"an extended resource": {
			pods:      []*v1.Pod{running("two", 0, request(gpu, "2")), running("one-a", 0, request(gpu, "1")), running("one-b", 0, request(gpu, "1"))},
			preemptor: []podOption{request(gpu, "2")}, want: []string{"two"},
		},
		"a host port": {pods: []*v1.Pod{running("port", 0, hostPort)}, preemptor: []podOption{hostPort}, want: []string{"port"}},
		"its anti-affinity": {
			pods: several("db", 2, 0, app("db")), preemptor: []podOption{avoids("db", v1.LabelHostname)}, want: []string{"db-0", "db-1"},
		},
		"theirs": {pods: []*v1.Pod{running("shy", 0, avoids("web", v1.LabelHostname))}, preemptor: []podOption{app("web")}, want: []string{"shy"}},
		"not the pod that it needs": {
			pods:      []*v1.Pod{running("cache", 4, app("cache"), age(time.Second)), running("other", 4, withPriority(5))},
			preemptor: []podOption{needs("cache")}, want: []string{"other"},
		},
		"a cap that the node is over": {density: "{maxPods: 98}", want: []string{"bystander-0", "bystander-1", "bystander-10"}},
		"reserved CPU": {
			density: "{reserved: {cpu: 3}}", pods: []*v1.Pod{running("three", 3), running("two-a", 2, age(time.Second)), running("two-b", 2)},
			want: []string{"three"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, setup{densityArgs: tc.density})
			node := newNode("node", 8)
			node.Status.Allocatable[gpu] = resource.MustParse("4")
			w.add(node, append(bystanders(), tc.pods...)...)
			d := w.decide(pending("preemptor", 1, tc.preemptor...))
			assert.Equal(t, tc.want, namesOf(d.Victims))
			assert.False(t, d.limited)
		})
	}
}

func TestNobodyIsEvictedForARuleThatIsOff(t *testing.T) {
	for name, change := range map[string]func(*config.KubeSchedulerProfile){
		"the filter is disabled": func(p *config.KubeSchedulerProfile) {
			p.Plugins.Filter.Disabled = []config.Plugin{{Name: names.NodeResourcesFit}}
		},
		"the resource is ignored": func(p *config.KubeSchedulerProfile) {
			for _, c := range p.PluginConfig {
				if args, ok := c.Args.(*config.NodeResourcesFitArgs); ok {
					args.IgnoredResources = []string{string(gpu)}
				}
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, setup{profile: change})
			node := newNode("node", 8)
			node.Status.Allocatable[gpu] = resource.MustParse("1")
			w.add(node, running("gpu", 1, request(gpu, "1")), running("port", 1, hostPort))
			assert.Equal(t, []string{"port"}, namesOf(w.decide(pending("preemptor", 1, request(gpu, "1"), hostPort)).Victims))
		})
	}
}

func TestFewNodesNeedADryRun(t *testing.T) {
	for _, l := range layouts {
		t.Run(l.name, func(t *testing.T) {
			w, pod := l.build(t, 1000)
			state, statuses, _ := w.filter(pod)
			s, err := w.plugin.newAttempt(w.ctx, state, pod).newSearch(statuses)
			require.NoError(t, err)
			best, err := s.best()
			require.NoError(t, err)
			require.NotNil(t, best)
			assert.Less(t, s.dryRuns, 50)
		})
	}
}

func TestWhoMayPreempt(t *testing.T) {
	w := newWorld(t, setup{})
	w.addNode("node", 1, running("victim", 1, withPriority(10)))
	never := func(pod *v1.Pod) { pod.Spec.PreemptionPolicy = ptr.To(v1.PreemptNever) }

	o := w.preempt(pending("polite", 1, never))
	assert.Empty(t, o.evicted)
	assert.Contains(t, o.message, "preemptionPolicy=Never")
	o = w.preempt(pending("equal", 1, withPriority(10)))
	assert.Empty(t, o.evicted)
	assert.Contains(t, o.message, "on 1 node, evicting pods of lower priority would not make room")
	assert.Contains(t, w.preempt(pending("huge", 2)).message, "on 1 node, no eviction can help")
	assert.Empty(t, w.plugin.waiting.records, "pods that wait for nothing of ours are not remembered")

	for range 2 {
		assert.Equal(t, []string{"victim"}, namesOf(w.decide(pending("higher", 1, withPriority(11))).Victims), "deciding changes nothing")
	}
	assert.Empty(t, w.recorded())
	assert.Equal(t, []string{"victim"}, w.preempt(pending("higher", 1, withPriority(11))).evicted)
}
