package audit

import (
	"context"

	"evenkeel.dev/evenkeel/internal/cli/snapshot"
)

type check struct {
	id string
	// summary is the check's line in --help.
	summary string
	// needs are the kinds that the check reads and cannot run without. If one is missing, it is skipped.
	needs kindList
	run   func(*auditor, context.Context, *recorder)
}

type kindList []snapshot.Kind

// checks run, and are reported, in this order. A general check comes after those that name a cause, and leaves
// out what they have reported.
//
// To add a check, write its method in a file of its own, and add a line here. The method reads the
// cluster from the auditor, and calls the recorder's find and skipObject; nodeOverCap is an example.
// Users look checks up in the table in docs/audit.md.
var checks = []check{
	{"spread-skew", "a workload is beyond its maxSkew", kindList{snapshot.Nodes, snapshot.Pods}, (*auditor).spreadSkew},
	{"spread-tainted-domains", "tainted nodes get an even workload evicted or blocked", kindList{snapshot.Nodes, snapshot.Pods}, (*auditor).spreadTaintedDomains},
	{"replicas-together", "all replicas are in one zone or on one node", kindList{snapshot.Nodes, snapshot.Pods}, (*auditor).replicasTogether},
	{"node-over-cap", "a node holds more pods than its cap", kindList{snapshot.Nodes, snapshot.Pods}, (*auditor).nodeOverCap},
	{"node-max-pods", "kubelets advertise more pods than the cap", kindList{snapshot.Nodes}, (*auditor).nodeMaxPods},
	{"node-no-reservation", "a node keeps nothing for the system", kindList{snapshot.Nodes}, (*auditor).nodeNoReservation},
	{"node-failing", "a node is silent or rejects pods, and is not marked down", kindList{snapshot.Nodes, snapshot.Pods}, (*auditor).nodeFailing},
	{"node-overloaded", "a node is nearly used up, beyond what its pods request", kindList{snapshot.Nodes, snapshot.Pods, snapshot.NodeMetrics}, (*auditor).nodeOverloaded},
	{"workload-overuse", "a workload uses far more than it requests", kindList{snapshot.Pods, snapshot.PodMetrics}, (*auditor).workloadOveruse},
	{"autoscaler-blind", "pods wait on a cap that an autoscaler cannot see", kindList{snapshot.Nodes, snapshot.Pods}, (*auditor).autoscalerBlind},
	{"autoscaler-disagrees", "pods wait on a spread that an autoscaler counts otherwise", kindList{snapshot.Nodes, snapshot.Pods}, (*auditor).autoscalerDisagrees},
	{"pod-untolerated", "a pod is Pending only for taints", kindList{snapshot.Nodes, snapshot.Pods}, (*auditor).podUntolerated},
	{"pod-no-scheduler", "a pod waits for a scheduler that nobody runs", kindList{snapshot.Pods}, (*auditor).podNoScheduler},
	{"workload-pending", "pods stay Pending for another reason", kindList{snapshot.Pods}, (*auditor).workloadPending},
	{"budget-blocks-drain", "a disruption budget allows no eviction", kindList{snapshot.Budgets, snapshot.Pods}, (*auditor).budgetBlocksDrain},
	{"critical-no-budget", "a high-priority workload has no disruption budget", nil, (*auditor).criticalNoBudget},
	{"hpa-stuck", "an autoscaler is not scaling when it should", kindList{snapshot.Autoscalers}, (*auditor).hpaStuck},
	{"hpa-headroom", "the cluster cannot hold a workload at maxReplicas", kindList{snapshot.Autoscalers, snapshot.Nodes}, (*auditor).hpaHeadroom},
}
