package audit

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"evenkeel.dev/evenkeel/pkg/wellknown"
)

const web = "deployment/shop/web"

func TestSpreadSkew(t *testing.T) {
	zones := func(build func(*world)) func(*world) {
		return func(w *world) { w.nodes("a b c"); build(w) }
	}
	byZone := spreadBy(zone, soft)
	runScenarios(t, "spread-skew", []scenario{
		{name: "beyond maxSkew", build: zones(func(w *world) { w.deployment("web", "a a a b", byZone) }), found: web,
			says: []string{"is 3, beyond maxSkew 1", `"a" holds 3 pods and "c" holds 0`, "(3/1/0)", "kubectl rollout restart deployment/web -n shop"}},
		{name: "at maxSkew", build: zones(func(w *world) { w.deployment("web", "a a b c", byZone) })},
		{name: "two constraints give one finding", build: zones(func(w *world) { w.deployment("web", "a a", byZone, spreadBy(host, hard)) }),
			found: web, says: []string{zone, host, "/1/matchLabelKeys"}},
		{name: "a tainted domain is none, even under Ignore", build: zones(func(w *world) {
			w.nodes("m", taint(masterTaint))
			w.deployment("web", "a a b b c c", byZone, taintsPolicy(v1.NodeInclusionPolicyIgnore))
		})},
		{name: "terminating and finished pods do not count", build: zones(func(w *world) {
			w.deployment("web", "a b c", byZone)
			w.pods("web", "a a", byZone, revision("web", "v1"), terminating)
			w.pods("web", "b b", byZone, revision("web", "v1"), finished)
		})},
		{name: "a rollout is judged when it ends", skipped: "rollout", build: zones(func(w *world) {
			w.deployment("web", "a", byZone)
			w.pods("web", "a a", byZone, revision("web", "v2"), created(time.Minute))
		})},
		{name: "or when it stalls", found: web, build: zones(func(w *world) {
			w.deployment("web", "a", byZone).Status.Conditions = []appsv1.DeploymentCondition{{Type: appsv1.DeploymentProgressing, Status: v1.ConditionFalse}}
			w.pods("web", "a a", byZone, revision("web", "v2"), created(time.Minute))
		})},
		{name: "a replacement is on its way", skipped: "being scheduled", build: zones(func(w *world) {
			w.deployment("web", "a a b b", byZone)
			w.pods("web", pending, byZone, revision("web", "v1"), created(time.Second), unanswered)
		})},
		{name: "a workload may opt out of its soft maxSkew", build: zones(func(w *world) {
			w.deployment("web", "a a a", byZone, func(p *v1.Pod) { p.Annotations = map[string]string{wellknown.SoftSpreadAnnotation: "Score"} })
		})},
		{name: "a Job's pods end where they will", build: zones(func(w *world) { w.pods("batch", "a a a", byZone, ownedBy(kindJob, "batch")) })},
		{name: "a Deployment is known from its pods alone", found: web, build: zones(func(w *world) { w.pods("web", "a a", byZone, revision("web", "v1")) })},
		{name: "pods without an owner are one workload", build: zones(func(w *world) { w.pods("web", "a a a a b", byZone) }),
			found: "pod/shop/web-1", says: []string{"fixKind: advice", "kubectl get -n shop pod/web-1 pod/web-2"}},
		{name: "pods stripped of their owners go to the Deployment that selects them", found: web, build: zones(func(w *world) {
			w.deployment("web", "", byZone)
			w.pods("web", "a a", byZone)
		})},
		{name: "too few domains", build: zones(func(w *world) { w.deployment("web", "a a b b c c", spreadBy(zone, hard), minDomains(4)) }),
			found: web, says: []string{"fewer than minDomains", `/0/minDomains","value":3`}},
		{name: "the config's default constraints", found: "replicaset/shop/web", build: zones(func(w *world) {
			w.profile = `{schedulerName: evenkeel, pluginConfig: [{name: TaintAwareSpread, args: {defaultingType: List,
  defaultConstraints: [{topologyKey: ` + zone + `, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}]}}]}`
			w.add(&appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}, Spec: appsv1.ReplicaSetSpec{Selector: appSelector("web")}})
			w.pods("web", "a a", ownedBy(kindReplicaSet, "web"))
		})},
		{name: "a bad selector stops no other workload", found: web, skipped: "labelSelector", build: zones(func(w *world) {
			w.deployment("web", "a a", byZone)
			w.deployment("bad", "a", byZone, func(p *v1.Pod) { p.Spec.TopologySpreadConstraints[0].LabelSelector.MatchLabels["app"] = "no spaces" })
		})},
		{name: "a maxSkew that no API server would take", skipped: "maxSkew", build: zones(func(w *world) {
			w.pods("web", "a a", spreadBy("rack", hard), func(p *v1.Pod) { p.Spec.TopologySpreadConstraints[0].MaxSkew = -1 })
		})},
		{name: "a master must not block the rollout", found: web, says: []string{`/0/nodeTaintsPolicy","value":"Honor"`}, build: zones(func(w *world) {
			w.nodes("m", taint(masterTaint))
			w.deployment("web", "a a a a b c", spreadBy(host, hard))
		})},
		{name: "nor the pods that replace a surplus", found: "replicaset/shop/web", says: []string{`"value":"Honor"`, "kubectl delete"}, build: zones(func(w *world) {
			w.nodes("m", taint(masterTaint))
			w.pods("web", "a a a a b c", spreadBy(host, hard), ownedBy(kindReplicaSet, "web"))
		})},
		{name: "volumes hold the replicas where they are", found: "statefulset/shop/db", says: []string{"fixKind: advice", "Do not restart", "its volume is not there"},
			build: zones(func(w *world) {
				w.statefulSet("db", "a b a b", spreadBy(zone, hard), scheduler(v1.DefaultSchedulerName))
			})},
		{name: "also under a soft constraint, where a restart would only be useless", found: "statefulset/shop/db", says: []string{"fixKind: advice"},
			build: zones(func(w *world) { w.statefulSet("db", "a b a b", byZone) })},
		{name: "the empty zone is full", found: web, says: []string{"fixKind: advice", "no emptier domain has room"}, build: zones(func(w *world) {
			w.deployment("web", "a a b b", spreadBy(zone, hard), cpu("1"))
			w.pods("filler", "c", cpu("15"))
		})},
		{name: "it has room for only some of its share", found: web, says: []string{"fixKind: advice", "would fit on no node"}, build: zones(func(w *world) {
			w.deployment("web", "a a a b b b", spreadBy(zone, hard), cpu("1"))
			w.pods("filler", "c", cpu("14"))
		})},
		{name: "caps do not hold the stock scheduler's pods", found: web, says: []string{"fixKind: restart-pods"}, build: func(w *world) {
			w.nodes("a b c", capped(0))
			w.deployment("web", "a a a b", byZone, scheduler(v1.DefaultSchedulerName))
		}},
		{name: "an operator would undo the change", found: web, says: []string{"fixKind: advice", "shop/main manages it"},
			build: zones(func(w *world) { manage(w.deployment("web", "a a a b", byZone), "Shop") })},
		{name: "a restart would replace no pod", found: "statefulset/shop/db", says: []string{"kubectl delete -n shop pod/db-1"}, build: zones(func(w *world) {
			w.statefulSet("db", "", byZone).Spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType
			w.pods("db", "a a", byZone, ownedBy(kindStatefulSet, "db"))
		})},
		{name: "a StatefulSet gives up one pod at a time", found: "statefulset/shop/db", says: []string{"Of the 2 pods to move, this deletes one"}, build: zones(func(w *world) {
			w.statefulSet("db", "", byZone).Spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType
			w.pods("db", "a a a", byZone, ownedBy(kindStatefulSet, "db"))
		})},
		{name: "no pod is deleted against its budget", found: "replicaset/shop/web", says: []string{"fixKind: advice", "allows no eviction"}, build: zones(func(w *world) {
			w.pods("web", "a a a", byZone, ownedBy(kindReplicaSet, "web"))
			w.budget("web", appSelector("web")).Status.DisruptionsAllowed = 0
		})},
		{name: "nor one that a controller only selects", found: "statefulset/shop/db", says: []string{"fixKind: advice", "No controller"}, build: zones(func(w *world) {
			w.statefulSet("db", "", byZone).Spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType
			w.pods("db", "a a", byZone)
		})},
		{name: "the template has outgrown the nodes since", found: "statefulset/shop/db", says: []string{"fixKind: advice"}, build: zones(func(w *world) {
			w.statefulSet("db", "", byZone, cpu("64")).Spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType
			w.pods("db", "a a", byZone, ownedBy(kindStatefulSet, "db"))
		})},
		{name: "or selects none of them", found: web, says: []string{"fixKind: advice"}, build: zones(func(w *world) {
			w.deployment("web", "a a", byZone).Spec.Template.Spec.NodeSelector = map[string]string{"pool": "gone"}
		})},
		{name: "no nodes", skipped: "holds no nodes", build: func(w *world) { w.deployment("web", "a a", byZone) }},
	})
}

func TestSpreadTaintedDomains(t *testing.T) {
	besideMaster := func(nodes string, options ...podOption) func(*world) {
		return func(w *world) {
			w.nodes("a b c")
			w.nodes("m", taint(masterTaint))
			w.deployment("web", nodes, options...)
		}
	}
	honor := taintsPolicy(v1.NodeInclusionPolicyHonor)
	runScenarios(t, "spread-tainted-domains", []scenario{
		{name: "the descheduler evicts", found: web, says: []string{"warning", "is 1 in the 3 domains", "reads 2", "descheduler", `/0/nodeTaintsPolicy","value":"Honor"`},
			build: func(w *world) {
				besideMaster("a a b b c", spreadBy(host, soft))(w)
				w.pods("nightly", "a", finished, func(p *v1.Pod) { p.Spec.Containers[0].Image = "registry.k8s.io/descheduler/descheduler:v0.36.0" })
			}},
		{name: "its CronJob has not run yet", found: web, says: []string{"warning\n"}, build: func(w *world) {
			besideMaster("a a b b c", spreadBy(host, soft))(w)
			cron := &batchv1.CronJob{ObjectMeta: metav1.ObjectMeta{Name: "nightly"}}
			cron.Spec.JobTemplate.Spec.Template.Spec.Containers = []v1.Container{{Name: "descheduler"}}
			w.add(cron)
		}},
		{name: "no descheduler runs", found: web, says: []string{"info\n", "No descheduler was seen"}, build: func(w *world) {
			besideMaster("a a b b c", spreadBy(host, soft))(w)
			w.deployment("off", "", func(p *v1.Pod) { p.Spec.Containers[0].Name = "descheduler" })
		}},
		{name: "a replica could not return to its cordoned zone", found: "statefulset/shop/db", says: []string{"fixKind: advice", "db-4 would fit on no node"},
			build: func(w *world) {
				w.nodes("a b")
				w.nodes("c", taint(v1.TaintNodeUnschedulable))
				w.nodes("m", taint(masterTaint))
				w.statefulSet("db", "a b a b c", spreadBy(zone, soft))
			}},
		{name: "the stock scheduler blocks", build: besideMaster("a b c - -", spreadBy(host, hard)), found: web,
			says: []string{"critical", "blocks its 2 Pending pods"}},
		{name: "an explicit Ignore", build: besideMaster("a b c -", spreadBy(host, hard), taintsPolicy(v1.NodeInclusionPolicyIgnore)), found: web},
		{name: "Honor", build: besideMaster("a a b b c -", spreadBy(host, hard), honor)},
		{name: "too few replicas for the master to matter", build: besideMaster("a b c", spreadBy(host, hard))},
		{name: "a pod that waits for something else", build: besideMaster("a b -", spreadBy(host, hard))},
		{name: "beyond maxSkew anyway", build: besideMaster("a a a b", spreadBy(host, soft))},
		{name: "the master is tolerated", build: besideMaster("a a b b c c m", spreadBy(host, soft), func(p *v1.Pod) {
			p.Spec.Tolerations = []v1.Toleration{{Key: masterTaint, Operator: v1.TolerationOpExists}}
		})},
		{name: "the master shares a zone with workers", build: func(w *world) {
			w.nodes("a b")
			w.nodes("a-master", taint(masterTaint))
			w.deployment("web", "a a b b", spreadBy(zone, hard))
		}},
		{name: "the descheduler does not see a node that is down", build: func(w *world) {
			w.nodes("a b")
			w.nodes("c", unreachable)
			w.deployment("web", "a a b b", spreadBy(zone, soft))
		}},
		{name: "but the stock scheduler does", found: web, says: []string{`/0/minDomains","value":2`}, build: func(w *world) {
			w.nodes("a b")
			w.nodes("c", unreachable)
			w.deployment("web", "a b - -", spreadBy(zone, hard), minDomains(3))
		}},
		{name: "a pod is older than its template's Honor", found: web, says: []string{"rollout restart"}, build: func(w *world) {
			besideMaster("a a b b", spreadBy(host, hard), honor)(w)
			w.pods("web", "c", spreadBy(host, hard), revision("web", "v1"), created(2*time.Hour))
		}},
	})
}

func TestNodeOverCap(t *testing.T) {
	runScenarios(t, "node-over-cap", []scenario{
		{name: "the lowest priority goes first", found: "node/a",
			says: []string{"holds 4 pods, 1 more than its cap of 3", "label -n shop pod/low-4 evenkeel.dev/over-cap=true", "kubectl drain node/a", "kubectl uncordon node/a"},
			build: func(w *world) {
				w.nodes("a", capped(3))
				w.nodes("b")
				w.deployment("web", "a a a")
				w.deployment("low", "a", withPriority(-1))
			}},
		{name: "no other node has room", found: "node/a", says: []string{"fixKind: advice", "keeps 1 pod too many"}, build: func(w *world) {
			w.nodes("a b", capped(2))
			w.deployment("web", "a a a b b")
		}},
		{name: "two nodes do not count on the same room", found: "node/a node/b", says: []string{"pod/web-1 evenkeel.dev/over-cap=true", "keeps 1 pod too many"}, build: func(w *world) {
			w.nodes("a b c", capped(1))
			w.deployment("web", "a a a b b")
		}},
		{name: "a Job, a spent budget and a volume keep their pods there", found: "node/a", says: []string{"label -n shop pod/web-4 evenkeel.dev/over-cap=true"}, build: func(w *world) {
			w.nodes("a", capped(3))
			w.nodes("b")
			w.pods("report", "a", ownedBy(kindJob, "report"), withPriority(-3))
			w.deployment("ledger", "a", withPriority(-2))
			w.budget("ledger", appSelector("ledger")).Status.DisruptionsAllowed = 0
			w.statefulSet("db", "a", withPriority(-1))
			w.deployment("web", "a")
		}},
		{name: "pods that nothing would replace are not evicted", found: "node/a", says: []string{"label node/a evenkeel.dev/max-pods=2 --overwrite"},
			build: func(w *world) { w.nodes("a", capped(1)); w.pods("web", "a a") }},
		{name: "nor those of an unknown controller, or of a template with a nodeName", found: "node/a", says: []string{"fixKind: raise-cap"}, build: func(w *world) {
			w.nodes("a", capped(1))
			w.nodes("b")
			w.pods("desk", "a", ownedBy("Workspace", "desk"))
			w.deployment("web", "a").Spec.Template.Spec.NodeName = "a"
		}},
		{name: "an evicted pod does not get the toleration of a later revision", found: "node/a", says: []string{"fixKind: advice"}, build: func(w *world) {
			w.nodes("a", capped(1))
			w.nodes("b", taint("team"))
			w.deployment("web", "a a").Spec.Template.Spec.Tolerations = []v1.Toleration{{Key: "team", Operator: v1.TolerationOpExists}}
		}},
		{name: "the config's cap", found: "node/a", says: []string{"PodDensity maxPods"},
			build: func(w *world) { w.densityArgs("{maxPods: 1}"); w.nodes("a"); w.deployment("web", "a a") }},
		{name: "at the cap, beside pods that have ended or are leaving", build: func(w *world) {
			w.nodes("a", capped(2))
			w.deployment("web", "a a")
			w.pods("job", "a", finished)
			w.pods("old", "a", terminating)
		}},
		{name: "a closed node keeps its DaemonSet and static pods", build: func(w *world) {
			w.nodes("a", capped(0))
			w.pods("agent", "a", ownedBy(kindDaemonSet, "agent"))
			w.pods("proxy", "a", ownedBy(kindNode, "a"))
		}},
	})
}

func TestNodeMaxPods(t *testing.T) {
	m7a := label(v1.LabelInstanceTypeStable, "m7a.4xlarge")
	runScenarios(t, "node-max-pods", []scenario{
		{name: "by instance type", build: func(w *world) { w.nodes("a b c d", m7a, advertises("234")) }, found: "instancetype/m7a.4xlarge",
			says: []string{"234 pods on 16 CPUs, where the cap is 110", "on 4 nodes: a, b, c and 1 more", "kind: KubeletConfiguration\nmaxPods: 110"}},
		{name: "by pool before that, and alone with neither", found: "node/d nodepool/x nodepool/y", build: func(w *world) {
			w.nodes("a b", m7a, advertises("234"), label("eks.amazonaws.com/nodegroup", "x"))
			w.nodes("c", m7a, advertises("234"), label("eks.amazonaws.com/nodegroup", "y"))
			w.nodes("d", advertises("234"))
		}},
		{name: "Karpenter's setting", found: "nodepool/spot", says: []string{`kubectl patch ec2nodeclass/default --type=merge -p '{"spec":{"kubelet":{"maxPods":110}}}'`},
			build: func(w *world) {
				w.nodes("a", advertises("234"), label(karpenterPoolLabel, "spot"), label(ec2NodeClassLabel, "default"))
			}},
		{name: "one node's label does not cut down its pool", found: "nodepool/spot", says: []string{`"maxPods":110`}, build: func(w *world) {
			w.nodes("a", advertises("234"), label(karpenterPoolLabel, "spot"))
			w.nodes("b", advertises("234"), label(karpenterPoolLabel, "spot"), capped(7))
		}},
		{name: "it is that node's own setting", found: "nodepool/spot", says: []string{"of node b alone", "\nmaxPods: 7"}, build: func(w *world) {
			w.nodes("a", label(karpenterPoolLabel, "spot"))
			w.nodes("b", label(karpenterPoolLabel, "spot"), capped(7))
		}},
		{name: "the setting would raise a small node's limit", found: "nodepool/spot", says: []string{"such as b", "only 17 pods"}, build: func(w *world) {
			w.nodes("a", advertises("234"), label(karpenterPoolLabel, "spot"))
			w.nodes("b", advertises("17"), label(karpenterPoolLabel, "spot"))
		}},
		{name: "no more than the cap", build: func(w *world) { w.nodes("a"); w.nodes("b", advertises("17")) }},
		{name: "the config raises the cap", build: func(w *world) { w.densityArgs("{maxPods: 234}"); w.nodes("a", advertises("234")) }},
		{name: "the config has no caps", skipped: "disables PodDensity", build: func(w *world) {
			w.profile = "{schedulerName: evenkeel, plugins: {multiPoint: {disabled: [{name: PodDensity}]}}}"
			w.nodes("a", advertises("234"))
		}},
		{name: "closed and virtual nodes", build: func(w *world) {
			w.nodes("a", capped(0))
			w.nodes("v", advertises("5000"), label("type", "virtual-kubelet"))
		}},
		{name: "no status", skipped: "no allocatable", build: func(w *world) { w.nodes("a", func(n *v1.Node) { n.Status = v1.NodeStatus{} }) }},
	})
}

func TestNodeNoReservation(t *testing.T) {
	none := func(n *v1.Node) { n.Status.Allocatable = n.Status.Capacity }
	runScenarios(t, "node-no-reservation", []scenario{
		{name: "allocatable equals capacity", build: func(w *world) { w.nodes("a", none); w.nodes("b") }, found: "node/a",
			says: []string{"16 CPU and 64Gi", `kubeReserved: {"cpu": "140m", "memory": "1465Mi"}`}},
		{name: "only memory is kept", build: func(w *world) {
			w.nodes("a", func(n *v1.Node) { n.Status.Allocatable = resources("16", "63Gi") })
		}},
		{name: "PodDensity keeps some", build: func(w *world) { w.densityArgs("{reserved: {cpu: 1}}"); w.nodes("a", none) }},
		{name: "but not in mode Warn", found: "node/a", build: func(w *world) { w.densityArgs("{mode: Warn, reserved: {cpu: 1}}"); w.nodes("a", none) }},
		{name: "no status", skipped: "no capacity", build: func(w *world) { w.nodes("a", func(n *v1.Node) { n.Status = v1.NodeStatus{} }) }},
	})
}

func TestAutoscalerBlind(t *testing.T) {
	full := func(node nodeOption, options ...podOption) func(*world) {
		return func(w *world) { w.nodes("a", capped(2), node); w.deployment("web", "a a - -", options...) }
	}
	plain, signalled := func(*v1.Node) {}, taint(wellknown.FullTaint)
	refusal := func(message string) podOption {
		return func(p *v1.Pod) { p.Spec.SchedulerName = "other"; setMessage(p, message) }
	}
	runScenarios(t, "autoscaler-blind", []scenario{
		{name: "pods wait on the cap", build: full(plain), found: web,
			says: []string{"2 Pending pods", "cap of 2", "advertises 110", "maxPods: 2", "signalAutoscaler: true"}},
		{name: "of pods without an owner, one that waits is named", found: "pod/shop/web-3",
			build: func(w *world) { w.nodes("a", capped(2)); w.pods("web", "a a - -") }},
		{name: "the kubelet has the cap", build: full(advertises("2"))},
		{name: "the node is signalled", build: full(signalled)},
		{name: "the pods tolerate the signal", found: web, says: []string{"cannot help"},
			build: full(signalled, func(p *v1.Pod) { p.Spec.Tolerations = []v1.Toleration{{Operator: v1.TolerationOpExists}} })},
		{name: "the signal is on its way", skipped: "not signalled", build: func(w *world) { full(plain)(w); w.densityArgs("{signalAutoscaler: true}") }},
		{name: "they lack CPU too", build: full(plain, cpu("7"))},
		{name: "another node has room", build: func(w *world) { full(plain)(w); w.nodes("b") }},
		{name: "they are gated", build: full(plain, gated)},
		{name: "mode Warn refuses nothing", build: func(w *world) { full(plain)(w); w.densityArgs("{mode: Warn}") }},
		{name: "another scheduler has its own reason", build: full(plain, refusal("0/1 nodes are available: 1 gang is incomplete."))},
		{name: "Evenkeel runs under another name", found: web, build: full(plain, refusal("0/1 nodes are available: 1 node(s) reached the pod cap of 2"))},
		{name: "Evenkeel runs with a config that was not given", skipped: "--config", build: func(w *world) {
			w.nodes("a")
			w.deployment("web", "a -", refusal("0/1 nodes are available: 1 node(s) reached the pod cap of 1"))
		}},
		{name: "pods wait on reserved", found: web, says: []string{"keep 2000m CPU", "systemReserved"}, build: func(w *world) {
			w.densityArgs("{reserved: {cpu: 2}}")
			w.nodes("a")
			w.deployment("web", "a -", cpu("7"))
		}},
	})
}

func setMessage(p *v1.Pod, message string) {
	for i := range p.Status.Conditions {
		p.Status.Conditions[i].Message = message
	}
}

func TestPodUntolerated(t *testing.T) {
	tainted := func(options ...podOption) func(*world) {
		return func(w *world) {
			w.nodes("m", taint(masterTaint))
			w.nodes("n", taint("gpu=true"), taint("team=ml"))
			w.pods("tool", pending, options...)
		}
	}
	const tool = "pod/shop/tool-1"
	runScenarios(t, "pod-untolerated", []scenario{
		{name: "the smallest set", build: tainted(), found: tool, says: []string{
			"off 2 of 2 nodes", "opens 1 node: m",
			`kubectl patch pod/tool-1 -n shop --type=json -p '[{"op":"add","path":"/spec/tolerations","value":[{"key":"` + masterTaint + `","operator":"Exists","effect":"NoSchedule"}]}]'`,
		}},
		{name: "of a node that has room", found: tool, says: []string{"gpu=true:NoSchedule and team=ml:NoSchedule"},
			build: func(w *world) { tainted(cpu("2"))(w); w.pods("etcd", "m", cpu("14")) }},
		{name: "a Deployment's template gets them", found: tool, says: []string{"kubectl patch deployment/tool"}, build: tainted(revision("tool", "v1"))},
		{name: "but not if that would replace a pod for good", found: "pod/shop/tool-3", says: []string{"fixKind: tolerate-pod", "tool-2 would fit on no node"}, build: func(w *world) {
			w.nodes("m", taint(masterTaint))
			w.nodes("a", taint(v1.TaintNodeUnschedulable))
			w.pods("etcd", "m", cpu("14"))
			w.deployment("tool", "a", cpu("2"))
			w.pods("tool", pending, cpu("1"), revision("tool", "v1"))
		}},
		{name: "an untainted node could never take it", found: tool, build: func(w *world) {
			tainted(cpu("2"))(w)
			w.nodes("a", func(n *v1.Node) { n.Status.Allocatable = resources("1", "1Gi") })
		}},
		{name: "its own nodes are only full", build: func(w *world) { tainted(cpu("2"))(w); w.nodes("a"); w.pods("web", "a", cpu("14")) }},
		{name: "it is too large anyway", build: tainted(cpu("64"))},
		{name: "it fits", build: func(w *world) { tainted()(w); w.nodes("a") }},
		{name: "it is gated", build: tainted(gated)},
		{name: "it is being deleted", build: tainted(terminating)},
		{name: "nodes that are down or joining are not to be tolerated", build: func(w *world) {
			w.nodes("a", unreachable)
			w.nodes("b", taint("karpenter.sh/unregistered"))
			w.pods("tool", pending)
		}},
		{name: "its own nodes may only be down", found: tool, says: []string{"1 node with a passing taint: a", "# First bring back"},
			build: func(w *world) { tainted()(w); w.nodes("a", unreachable) }},
		{name: "the nodes have no status", skipped: "room on node m", build: func(w *world) {
			w.nodes("m", taint(masterTaint), func(n *v1.Node) { n.Status = v1.NodeStatus{} })
			w.pods("tool", pending)
		}},
		{name: "its claim is not in the snapshot", build: tainted(claim), skipped: "persistentvolumeclaims"},
	})
}

func TestIndexedPodsShareAShape(t *testing.T) {
	shape := func(index string, options ...podOption) string {
		pod := newPod("job", options)
		pod.Name, pod.Spec.Hostname, pod.Labels[batchv1.JobCompletionIndexAnnotation] = "job-"+index, "job-"+index, index
		pod.Annotations = map[string]string{batchv1.JobCompletionIndexAnnotation: index}
		return equivalenceKey(pod)
	}
	byIndex := func(p *v1.Pod) {
		spreadBy(host, hard)(p)
		p.Spec.TopologySpreadConstraints[0].MatchLabelKeys = []string{batchv1.JobCompletionIndexAnnotation}
	}
	assert.Equal(t, shape("0"), shape("1"))
	assert.NotEqual(t, shape("0"), shape("1", cpu("1")))
	assert.NotEqual(t, shape("0", byIndex), shape("1", byIndex))
}

func TestPodNoScheduler(t *testing.T) {
	const job = "pod/shop/job-1"
	waits := func(name string, options ...podOption) func(*world) {
		return func(w *world) {
			w.pods("job", pending, append([]podOption{scheduler(name), unanswered, created(10 * time.Minute)}, options...)...)
			w.lease("kube-controller-manager", 0)
			w.lease("apiserver", time.Second)
		}
	}
	runScenarios(t, "pod-no-scheduler", []scenario{
		{name: "a name that nobody has used", build: waits("evenkel"), found: job,
			says: []string{"waited 10m", `"evenkel"`, `/spec/schedulerName","value":"default-scheduler"`}},
		{name: "a finalizer would keep the copy from being made", found: job, says: []string{"fixKind: advice", "finalizer"},
			build: waits("evenkel", func(p *v1.Pod) { p.Finalizers = []string{"example.com/hold"} })},
		{name: "the stock scheduler is down too", found: job, says: []string{"fixKind: advice", "has run out too"}, build: func(w *world) {
			waits("evenkel", revision("job", "v1"))(w)
			w.lease("kube-scheduler", 20*time.Minute)
		}},
		{name: "a Deployment's template is patched", build: waits("evenkel", revision("job", "v1")), found: job, says: []string{"kubectl patch deployment/job"}},
		{name: "in a routed namespace it opts out", found: job, says: []string{`/spec/template/metadata/labels/evenkeel.dev~1schedule","value":"false"`}, build: func(w *world) {
			waits("retired", revision("job", "v1"))(w)
			w.add(&v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop", Labels: map[string]string{routeLabel: "true"}}})
		}},
		{name: "and where that is not known of Evenkeel's pod", build: waits("evenkeel", revision("job", "v1")), found: job, says: []string{"evenkeel.dev~1schedule"}},
		{name: "without leases too", found: job, build: func(w *world) { w.pods("job", pending, scheduler("evenkel"), unanswered) }},
		{name: "its lease is held", build: func(w *world) { waits("evenkeel")(w); w.lease("evenkeel", 2*time.Second) }},
		{name: "a second install's lease has run out", found: job, says: []string{"kube-system/second was last renewed 20m ago"}, build: func(w *world) {
			waits("batch")(w)
			w.profile, w.options.OtherLeases = "{schedulerName: evenkeel}, {schedulerName: batch}", map[string]string{"batch": "second"}
			w.lease("evenkeel", 0)
			w.lease("second", 20*time.Minute)
		}},
		{name: "its lease has run out", found: job, says: []string{"kube-system/evenkeel was last renewed 20m ago"},
			build: func(w *world) { waits("evenkeel")(w); w.lease("evenkeel", 20*time.Minute) }},
		{name: "it refused the pod and then died", found: job, build: func(w *world) {
			w.pods("job", pending)
			w.lease("evenkeel", 20*time.Minute)
			w.lease("kube-controller-manager", 0)
		}},
		{name: "it has moved to another lease", build: func(w *world) {
			w.pods("job", pending)
			w.lease("evenkeel", 48*time.Hour)
			w.lease("kube-scheduler", 0)
		}},
		{name: "it has bound others since, under a lease of another name", build: func(w *world) {
			waits("batch", created(2*time.Hour))(w)
			w.pods("other", "a", scheduler("batch"))
		}},
		{name: "it has done nothing since", found: job, build: func(w *world) { waits("batch")(w); w.pods("other", "a", scheduler("batch")) }},
		{name: "or not for long enough to tell", skipped: "cannot tell", build: func(w *world) {
			waits("batch", created(90*time.Second))(w)
			w.pods("other", "a", scheduler("batch"))
		}},
		{name: "one old lease in a snapshot of unknown age", skipped: "--taken-at", build: func(w *world) {
			w.pods("job", pending)
			w.lease("evenkeel", 20*time.Minute)
		}},
		{name: "the pod is seconds old", build: waits("batch", created(2*time.Second)), skipped: "too new"},
		{name: "it is old enough for an answer", build: waits("batch", created(20*time.Second)), found: job},
		{name: "the pod is gated", build: waits("batch", gated)},
		{name: "the stock scheduler's lease has its own name", build: func(w *world) { waits(v1.DefaultSchedulerName)(w); w.lease("kube-scheduler", 0) }},
		{name: "the stock scheduler is down", found: job, says: []string{"component=kube-scheduler"},
			build: func(w *world) { waits(v1.DefaultSchedulerName)(w); w.lease("kube-scheduler", time.Hour) }},
		{name: "without leases the stock scheduler cannot be judged", skipped: "holds no leases",
			build: func(w *world) { w.pods("job", pending, scheduler(v1.DefaultSchedulerName), unanswered) }},
		{name: "a lease was held when yesterday's snapshot was taken", build: func(w *world) {
			waits("evenkeel")(w)
			w.lease("evenkeel", 2*time.Second)
			w.options.Now = now.Add(24 * time.Hour)
		}},
	})
}

func TestCriticalNoBudget(t *testing.T) {
	high := withPriority(100_000)
	withBudget := func(selector *metav1.LabelSelector, build func(*world)) func(*world) {
		return func(w *world) { w.budget("web", selector); build(w) }
	}
	critical, other := func(w *world) { w.deployment("web", "a b c", high) }, appSelector("other")
	runScenarios(t, "critical-no-budget", []scenario{
		{name: "the budget of its name selects others", build: withBudget(other, critical), found: web,
			says: []string{"priority 100000 and 3 replicas", "kubectl create poddisruptionbudget web-2 -n shop --selector=app=web --max-unavailable=1"}},
		{name: "a budget selects it", build: withBudget(appSelector("web"), critical)},
		{name: "an empty selector selects all", build: withBudget(&metav1.LabelSelector{}, critical)},
		{name: "no selector selects none", build: withBudget(nil, critical), found: web},
		{name: "a budget in another namespace does not count", found: "deployment/bank/web",
			build: withBudget(appSelector("web"), func(w *world) { w.deployment("web", "a b", high, inNamespace("bank")) })},
		{name: "an ordinary priority", build: withBudget(other, func(w *world) { w.deployment("web", "a b", withPriority(999)) })},
		{name: "the cluster's default priority", build: withBudget(other, func(w *world) {
			critical(w)
			w.add(&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "usual"}, Value: 100_000, GlobalDefault: true})
		})},
		{name: "add-ons, DaemonSets, Jobs, static pods and what is scaled to zero", build: withBudget(other, func(w *world) {
			system := withPriority(2_000_000_000)
			w.deployment("coredns", "a b", system, inNamespace("kube-system"))
			w.deployment("typha", "a b", system, inNamespace("calico-system"))
			w.pods("agent", "a b", high, ownedBy(kindDaemonSet, "agent"))
			w.pods("backup", "a", high, ownedBy(kindJob, "backup"))
			w.pods("proxy", "a", high, ownedBy(kindNode, "a"))
			w.deployment("off", "", high)
		})},
		{name: "pods without an owner", found: "pod/shop/db-1", says: []string{"--selector=app=db --min-available=2"},
			build: withBudget(other, func(w *world) { w.pods("db", "a b c", high) })},
		{name: "a template's class is looked up", found: web, skipped: "holds no pods", build: withBudget(other, func(w *world) {
			w.deployment("web", "", func(p *v1.Pod) { p.Spec.PriorityClassName = "critical" }).Spec.Replicas = new(int32(2))
			w.add(&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "critical"}, Value: 100_000})
		})},
		{name: "an unknown class", skipped: `"gold" was not read`,
			build: withBudget(other, func(w *world) { w.deployment("web", "a", func(p *v1.Pod) { p.Spec.PriorityClassName = "gold" }) })},
		{name: "a snapshot of workloads with no budget at all", build: critical, found: web, says: []string{"if they were left out"}},
		{name: "a snapshot of only pods", skipped: "holds no poddisruptionbudgets", build: func(w *world) { w.pods("web", "a b", high, revision("web", "v1")) }},
	})
}
