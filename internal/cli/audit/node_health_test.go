package audit

import (
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"
)

func init() { utilruntime.Must(metricsv1beta1.AddToScheme(scheme.Scheme)) }

func (w *world) nodeUses(name, cpu string) {
	w.add(&metricsv1beta1.NodeMetrics{ObjectMeta: metav1.ObjectMeta{Name: name}, Usage: resources(cpu, "1Gi")})
}

func (w *world) podUses(name, cpu string) {
	container := newPod("any", nil).Spec.Containers[0].Name
	w.add(&metricsv1beta1.PodMetrics{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name},
		Containers: []metricsv1beta1.ContainerMetrics{{Name: container, Usage: resources(cpu, "1Mi")}},
	})
}

// renewed adds the nodes a, b and so on, each with a Lease of that age, and an old pod.
func (w *world) renewed(ages ...time.Duration) {
	w.pods("old", "a")
	for i, age := range ages {
		name := string(rune('a' + i))
		w.nodes(name)
		w.add(&coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Namespace: v1.NamespaceNodeLease, Name: name},
			Spec:       coordinationv1.LeaseSpec{LeaseDurationSeconds: new(int32(40)), RenewTime: new(metav1.NewMicroTime(now.Add(-age)))},
		})
	}
}

func boundAgo(d time.Duration, phase v1.PodPhase, reason string) podOption {
	return func(p *v1.Pod) {
		p.Status.Conditions[0].LastTransitionTime, p.Status.Phase, p.Status.Reason = ago(d), phase, reason
	}
}

func TestNodeFailing(t *testing.T) {
	rejected := boundAgo(5*time.Minute, v1.PodFailed, "UnexpectedAdmissionError")
	noSandbox := func(p *v1.Pod) {
		boundAgo(5*time.Minute, v1.PodPending, "")(p)
		p.Status.Conditions = append(p.Status.Conditions, v1.PodCondition{Type: v1.PodReadyToStartContainers, Status: v1.ConditionFalse})
	}
	runScenarios(t, "node-failing", []scenario{
		{name: "a silent node", build: func(w *world) { w.renewed(0, 0, 40*time.Second) }, found: "node/c", says: []string{"silent", "for 40s", "kubectl cordon node/c"}},
		{name: "a fast clock blames no other node", build: func(w *world) { w.renewed(0, 0, -time.Hour) }},
		{name: "a node that is marked down is no news", build: func(w *world) { w.renewed(0, 0, time.Hour); w.nodes("c", unreachable) }},
		{name: "three rejections", build: func(w *world) { w.renewed(0, 0); w.pods("web", "a a a b b", rejected) },
			found: "node/a", says: []string{"rejected 3 pods in a row", "UnexpectedAdmissionError"}},
		{name: "a pod has started since", build: func(w *world) {
			w.renewed(0, 0)
			w.pods("web", "a a a", rejected)
			w.pods("web", "a", boundAgo(time.Minute, v1.PodRunning, ""))
		}},
		{name: "no sandboxes", found: "node/a", says: []string{"pods of 2 workloads have had no sandbox"}, build: func(w *world) {
			w.renewed(0, 0)
			w.pods("web", "a", noSandbox)
			w.pods("api", "a", noSandbox)
			w.pods("db", "b", boundAgo(time.Minute, v1.PodRunning, ""))
		}},
		{name: "without leases", build: func(w *world) { w.nodes("a"); w.pods("web", "a") }, skipped: "no leases"},
	})
}

func TestNodeOverloaded(t *testing.T) {
	busy := func(request string) func(*world) {
		return func(w *world) {
			w.nodes("a", func(n *v1.Node) {
				n.Status.Capacity, n.Status.Allocatable = resources("16", "64Gi"), resources("16", "60Gi")
			})
			w.pods("web", "a", cpu(request))
			w.nodeUses("a", "15")
			w.podUses("web-1", "14")
		}
	}
	runScenarios(t, "node-overloaded", []scenario{
		{name: "beyond its requests", build: busy("1"), found: "node/a", says: []string{"cpu usage is 15, 93% of allocatable, where 1 is requested", "shop/web-1 (by 13)"}},
		{name: "within its requests", build: busy("15")},
		{name: "without metrics", build: func(w *world) { w.nodes("a"); w.pods("web", "a") }, skipped: "no nodemetrics"},
	})
}

func TestWorkloadOveruse(t *testing.T) {
	using := func(request, first, second string) func(*world) {
		return func(w *world) {
			w.nodes("a")
			w.deployment("web", "a a", cpu(request))
			w.podUses("web-1", first)
			w.podUses("web-2", second)
		}
	}
	runScenarios(t, "workload-overuse", []scenario{
		{name: "fifty times", build: using("10m", "400m", "600m"), found: "deployment/shop/web",
			says: []string{"info", "uses 500m of cpu and requests 10m, as the mean of 2 pods", "kubectl set resources deployment/web -n shop", "cpu=500m"}},
		{name: "no node would hold the new requests", build: using("10m", "8", "8"), found: "deployment/shop/web", says: []string{"fixKind: advice", "would fit on no node"}},
		{name: "a request stays within the limit", found: "deployment/shop/web", says: []string{"--requests cpu=500m"}, build: func(w *world) {
			w.nodes("a")
			w.deployment("web", "a", cpu("10m"), func(p *v1.Pod) {
				p.Spec.Containers[0].Resources.Limits = v1.ResourceList{v1.ResourceCPU: resource.MustParse("500m")}
			})
			w.podUses("web-1", "510m")
		}},
		{name: "many times a trifle", build: using("10m", "100m", "100m")},
		{name: "a little over a large request", build: using("2", "3", "3")},
	})
}
