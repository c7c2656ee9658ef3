package audit

import (
	"testing"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	v1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"evenkeel.dev/evenkeel/internal/placement/harm"
)

const webHPA = "horizontalpodautoscaler/shop/web"

type hpa = autoscalingv2.HorizontalPodAutoscaler

func TestHPAStuck(t *testing.T) {
	at := func(utilization int32, changes ...func(*hpa)) func(*world) {
		return func(w *world) {
			h := w.hpa(utilization)
			for _, change := range changes {
				change(h)
			}
		}
	}
	unable := func(reason string) func(*hpa) { return func(h *hpa) { failing(h, autoscalingv2.AbleToScale, reason) } }
	inactive := func(reason string) func(*hpa) {
		return func(h *hpa) { failing(h, autoscalingv2.ScalingActive, reason); h.Status.CurrentMetrics = nil }
	}
	scaled := func(d time.Duration) func(*hpa) { return func(h *hpa) { h.Status.LastScaleTime = new(ago(d)) } }
	scaleUp := func(rules autoscalingv2.HPAScalingRules) func(*hpa) {
		return func(h *hpa) { h.Spec.Behavior = &autoscalingv2.HorizontalPodAutoscalerBehavior{ScaleUp: &rules} }
	}
	heartbeat := func(d time.Duration) nodeOption {
		return func(n *v1.Node) {
			n.Status.Conditions = []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue, LastHeartbeatTime: ago(d)}}
		}
	}
	tomorrow := now.Add(24 * time.Hour)

	runScenarios(t, "hpa-stuck", []scenario{
		{name: "FailedGetScale while ScalingActive reads True", build: at(96, unable("FailedGetScale")), found: webHPA, says: []string{
			"critical", "cannot read the scale of deployment/web", "FailedGetScale", "ScalingActive still reads True",
			"3 replicas of at most 10", "96% CPU against a target of 80%", "kubectl scale deployment/web -n shop --replicas=4",
		}},
		{name: "also below its target", build: at(40, unable("FailedGetScale")), found: webHPA, says: []string{"warning"}},
		{name: "a target in an API group that is gone", found: webHPA, says: []string{`"value":{"kind":"Deployment","name":"web","apiVersion":"apps/v1"}`},
			build: func(w *world) {
				at(96, unable("FailedGetScale"), func(h *hpa) { h.Spec.ScaleTargetRef.APIVersion = "extensions/v1beta1" })(w)
				w.deployment("web", "a a a")
			}},
		{name: "a custom resource is scaled by its group", found: webHPA, says: []string{"kubectl scale rollout.example.com/web"},
			build: at(96, unable("FailedGetScale"), func(h *hpa) {
				h.Spec.ScaleTargetRef.APIVersion, h.Spec.ScaleTargetRef.Kind = "example.com/v1", "Rollout"
			})},
		{name: "a count that was never read is not scaled down", found: webHPA, says: []string{"unknown number", "--replicas=1 --current-replicas=0"},
			build: at(0, unable("FailedGetScale"), func(h *hpa) { h.Status.CurrentReplicas, h.Status.CurrentMetrics = 0, nil })},
		{name: "nor is one that the pods show to be stale", found: webHPA, says: []string{"--replicas=7"},
			build: func(w *world) {
				at(96, unable("FailedGetScale"))(w)
				w.pods("web", "a a a a a a", revision("web", "v1"))
			}},
		{name: "FailedUpdateScale", build: at(96, unable("FailedUpdateScale")), found: webHPA, says: []string{"cannot write"}},
		{name: "no metrics", build: at(0, inactive("FailedGetResourceMetric")), found: webHPA, says: []string{"has no metrics", "kubectl scale", "v1beta1.metrics.k8s.io"}},
		{name: "scaled to zero on purpose", build: at(0, inactive("ScalingDisabled"))},
		{name: "a controller that hangs", build: at(400), found: webHPA, says: []string{"no scaling in the last 5 minutes", "60m ago", "--replicas=10"}},
		{name: "it has never scaled", build: at(96, func(h *hpa) { h.Status.LastScaleTime = nil }), found: webHPA},
		{name: "it scaled 4 minutes ago", build: at(96, scaled(4*time.Minute))},
		{name: "it scaled 6 minutes ago", build: at(96, scaled(6*time.Minute)), found: webHPA},
		{name: "within the tolerance", build: at(88)},
		{name: "beyond a tolerance of its own", build: at(88, scaleUp(autoscalingv2.HPAScalingRules{Tolerance: new(resource.MustParse("0.05"))})), found: webHPA},
		{name: "at maxReplicas", build: at(96, func(h *hpa) { h.Status.CurrentReplicas = 10 })},
		{name: "scaling up is disabled", build: at(96, scaleUp(autoscalingv2.HPAScalingRules{SelectPolicy: new(autoscalingv2.DisabledPolicySelect)}))},
		{name: "its policy is slower than 5 minutes", build: at(96, scaled(6*time.Minute),
			scaleUp(autoscalingv2.HPAScalingRules{Policies: []autoscalingv2.HPAScalingPolicy{{Type: autoscalingv2.PodsScalingPolicy, Value: 1, PeriodSeconds: 600}}}))},
		{name: "the largest of several metrics wins", found: webHPA, says: []string{"90 queue against a target of 30", "--replicas=9"}, build: at(40, func(h *hpa) {
			queue := autoscalingv2.MetricIdentifier{Name: "queue"}
			h.Spec.Metrics = append(h.Spec.Metrics, autoscalingv2.MetricSpec{Type: autoscalingv2.ExternalMetricSourceType, External: &autoscalingv2.ExternalMetricSource{
				Metric: queue, Target: autoscalingv2.MetricTarget{Type: autoscalingv2.AverageValueMetricType, AverageValue: new(resource.MustParse("30"))},
			}})
			h.Status.CurrentMetrics = append([]autoscalingv2.MetricStatus{{Type: autoscalingv2.ExternalMetricSourceType, External: &autoscalingv2.ExternalMetricStatus{
				Metric: queue, Current: autoscalingv2.MetricValueStatus{AverageValue: new(resource.MustParse("90"))},
			}}}, h.Status.CurrentMetrics...)
		})},
		{name: "it was just scaled by hand", build: func(w *world) { at(96)(w); w.deployment("web", "a a a a", created(time.Minute)) }},
		{name: "and the controller has not noticed since", found: webHPA, says: []string{"If it is short of replicas"}, build: func(w *world) { at(96)(w); w.deployment("web", "a a a a") }},
		{name: "a manifest with no status", skipped: "no value of a metric", build: at(0, func(h *hpa) { h.Status = autoscalingv2.HorizontalPodAutoscalerStatus{} })},
		{name: "no controller has ever seen it", found: webHPA, says: []string{"no status in the 60m"}, build: at(0, func(h *hpa) {
			h.CreationTimestamp, h.Status = ago(time.Hour), autoscalingv2.HorizontalPodAutoscalerStatus{}
		})},
		{name: "the controller manager's lease has run out", found: webHPA, says: []string{"warning", "controller is down", "last renewed 20m ago", "fixKind: advice"},
			build: func(w *world) { at(40)(w); w.lease(controllerLease, 20*time.Minute); w.lease("kube-scheduler", 0) }},
		{name: "it is failing over", build: func(w *world) { at(40)(w); w.lease(controllerLease, 30*time.Second); w.lease("kube-scheduler", 0) }},
		{name: "the lease is left over", build: func(w *world) { at(40)(w); w.lease(controllerLease, 48*time.Hour); w.lease("kube-scheduler", 0) }},
		{name: "it was held when yesterday's snapshot was taken", build: func(w *world) {
			at(40)(w)
			w.lease(controllerLease, time.Second)
			w.lease("kube-scheduler", 0)
			w.options.Now = tomorrow
		}},
		{name: "no autoscalers", skipped: "holds no horizontalpodautoscalers", build: func(w *world) { w.nodes("a") }},

		{name: "yesterday's snapshot is dated by its heartbeats", build: func(w *world) {
			at(96, scaled(time.Minute))(w)
			w.nodes("a", heartbeat(2*time.Minute))
			w.lease(controllerLease, 0)
			w.options.Now = tomorrow
		}},
		{name: "without leases, its controller may have been down", skipped: "holds no leases", build: func(w *world) {
			at(96, scaled(time.Minute))(w)
			w.nodes("a", heartbeat(2*time.Minute))
			w.options.Now = tomorrow
		}},
		{name: "and still shows what was stuck then", found: webHPA, says: []string{"58m ago"}, build: func(w *world) {
			at(96)(w)
			w.nodes("a", heartbeat(2*time.Minute))
			w.options.Now = tomorrow
		}},
		{name: "heartbeats that are far behind the other objects date nothing", found: webHPA, build: func(w *world) {
			at(96, scaled(10*time.Minute))(w)
			w.nodes("a", heartbeat(time.Hour))
		}},
		{name: "the user may date it", build: func(w *world) {
			at(96, scaled(time.Minute))(w)
			w.options.Now, w.options.TakenAt = tomorrow, now
		}},
	})
}

func TestHPAHeadroom(t *testing.T) {
	// Each node holds 5 replicas.
	cluster := func(nodes string, options ...podOption) func(*world) {
		return func(w *world) {
			w.nodes(nodes)
			w.deployment("web", "a a a", append(options, cpu("3"))...)
			w.hpa(50)
		}
	}
	// The placeholder was bound an hour ago.
	tolerating := func(seconds string) func(*world) {
		return func(w *world) {
			cluster("a b")(w)
			w.pods("spare", "b", cpu("15"), placeholder, func(p *v1.Pod) { p.Spec.PriorityClassName = "spare" })
			w.add(&schedulingv1.PriorityClass{Value: -10, ObjectMeta: metav1.ObjectMeta{Name: "spare", Annotations: map[string]string{
				harm.MinimumPreemptableAnnotation: "1000", harm.TolerationSecondsAnnotation: seconds,
			}}})
		}
	}
	managed := func(kind string) func(*world) {
		return func(w *world) { w.nodes("a"); w.deployment("web", "a a a", cpu("3")); manage(w.hpa(50), kind) }
	}
	runScenarios(t, "hpa-headroom", []scenario{
		{name: "too little CPU", build: cluster("a"), found: webHPA,
			says: []string{"Only 5 of the 10", "3 on nodes", "room for 2 more", "Insufficient cpu", "15 CPU in all", `/spec/maxReplicas","value":5`}},
		{name: "just enough", build: cluster("a b")},
		{name: "a cap", found: webHPA, says: []string{"Only 9 of", "pod cap of 4"}, build: func(w *world) { cluster("a")(w); w.nodes("b", capped(4)) }},
		{name: "a hard spread", found: webHPA, says: []string{"Only 8 of"}, build: func(w *world) {
			cluster("a a2 b", spreadBy(zone, hard))(w)
			w.nodes("c", capped(2))
		}},
		{name: "placeholders hold the room", build: func(w *world) { cluster("a b")(w); w.pods("spare", "b", cpu("15"), placeholder) }},
		{name: "and are counted when that is not enough", found: webHPA, says: []string{"Only 5 of", "2 of them once placeholders make way"},
			build: func(w *world) { cluster("a")(w); w.pods("spare", "a", cpu("6"), placeholder) }},
		{name: "a placeholder that tolerates preemption holds no room", build: tolerating("-1"), found: webHPA, says: []string{"Only 5 of"}},
		{name: "once its time is up, it does", build: tolerating("600")},
		{name: "its time is that of the snapshot", build: tolerating("7200"), found: webHPA},
		{name: "KEDA's autoscaler is changed in its ScaledObject", found: webHPA, says: []string{"kubectl patch scaledobject.keda.sh/main", `/spec/maxReplicaCount","value":5`},
			build: managed("ScaledObject")},
		{name: "another operator's is left alone", found: webHPA, says: []string{"fixKind: advice", "shop/main"}, build: managed("Shop")},
		{name: "a StatefulSet would give up a replica that runs", found: webHPA, says: []string{"Only 2 of", "fixKind: advice"}, build: func(w *world) {
			w.nodes("a")
			w.statefulSet("web", "a - a", cpu("7"))
			w.hpa(50).Spec.ScaleTargetRef.Kind = kindStatefulSet
		}},
		{name: "real work of lower priority is not room", found: webHPA, build: func(w *world) { cluster("a b")(w); w.pods("report", "b", cpu("15"), withPriority(-5)) }},
		{name: "Pending replicas hold nothing", found: webHPA, says: []string{"Only 5 of"}, build: func(w *world) {
			cluster("a")(w)
			w.pods("web", "- - - - - - -", cpu("3"), revision("web", "v1"))
		}},
		{name: "a target without pods is judged by its template", found: webHPA, says: []string{"Only 5 of"}, skipped: "holds no pods", build: func(w *world) {
			w.nodes("a")
			w.deployment("web", "", cpu("3")).Spec.Replicas = new(int32(3))
			w.hpa(50)
		}},
		{name: "a target at zero", build: func(w *world) {
			w.nodes("a")
			w.pods("other", "a")
			w.deployment("web", "", cpu("3"))
			w.hpa(50)
		}},
		{name: "a claim that is not in the snapshot", build: cluster("a b", claim), skipped: "persistentvolumeclaims"},
		{name: "a node with no status", skipped: "room on node b", build: func(w *world) {
			cluster("a")(w)
			w.nodes("b", func(n *v1.Node) { n.Status = v1.NodeStatus{} })
		}},
		{name: "one that is not ready has no room", found: webHPA, build: func(w *world) {
			cluster("a")(w)
			w.nodes("b", taint(v1.TaintNodeNotReady), func(n *v1.Node) { n.Status = v1.NodeStatus{} })
		}},
		{name: "each pod gets a machine of its own", skipped: "virtual node a", build: func(w *world) {
			cluster("")(w)
			w.nodes("a", label("eks.amazonaws.com/compute-type", "fargate"))
		}},
		{name: "a bad constraint is no lack of room", skipped: "labelSelector",
			build: cluster("a b", spreadBy(zone, hard), func(p *v1.Pod) { p.Spec.TopologySpreadConstraints[0].LabelSelector.MatchLabels["app"] = "no spaces" })},
		{name: "a target that is not", skipped: "deployment/web", build: func(w *world) { w.nodes("a"); w.pods("other", "a"); w.hpa(50) }},
	})
}
