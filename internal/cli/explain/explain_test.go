package explain

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"evenkeel.dev/evenkeel/internal/cli/snapshot"
)

type scene struct {
	name, config string
	objects      []string
	verdict      Verdict
	target       string
	// rules are Evenkeel's if unset.
	rules Rules
	// change is the steps of the smallest change, joined by "; ".
	change string
	// says are parts of the text, in order. omits are not in it.
	says, omits []string
}

func play(t *testing.T, scenes []scene) {
	t.Helper()
	for _, s := range scenes {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			cluster := load(t, s.objects...)
			r, err := explainWeb(t, s.config, cluster)
			require.NoError(t, err)
			text := textOf(t, r, false)
			t.Log("\n" + text)
			assert.Equal(t, s.verdict, r.Verdict)
			assert.Equal(t, s.target, r.Target)
			assert.Equal(t, cmp.Or(s.rules, Evenkeel), r.Rules)
			var steps []string
			if len(r.Changes) > 0 {
				for _, step := range r.Changes[0].Steps {
					steps = append(steps, step.Text)
				}
			}
			assert.Equal(t, s.change, strings.Join(steps, "; "))
			for _, part := range s.omits {
				assert.NotContains(t, text, part)
			}
			for _, part := range s.says {
				var found bool
				_, text, found = strings.Cut(text, part)
				require.True(t, found, "%q is missing, or out of order", part)
			}
			assert.Equal(t, load(t, s.objects...), cluster, "the snapshot was changed")
		})
	}
}

func TestNumbersAndSmallestChanges(t *testing.T) {
	const host, hard = v1.LabelHostname, "DoNotSchedule"
	const agent = `{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent, creationTimestamp: "2999-01-01T00:00:00Z"},
  spec: {template: {spec: {containers: [{name: c, resources: {requests: {cpu: "1"}}}]}}}}`
	const port = "image: app, ports: [{containerPort: 80, hostPort: 80}]"
	justBound := fmt.Sprintf(`conditions: [{type: PodScheduled, status: "True", lastTransitionTime: %q}]`, time.Now().Add(time.Hour).Format(time.RFC3339))
	play(t, []scene{
		{name: "every filter on every node, nearest miss first", verdict: Unschedulable, change: "lower the pod's cpu request from 2 to 1500m",
			objects: []string{
				node("awful", 1, `evenkeel.dev/max-pods: "0"`, "unschedulable: true, "+taint("gpu")), node("far", 4, "disk: ssd", ""), node("near", 4, "disk: ssd", ""),
				node("tainted", 4, "disk: ssd", "taints: [{key: team, value: ml, effect: NoExecute}]"),
				running("db-0", "3500m", "far", ""), running("db-1", "2500m", "near", ""), web("2", "nodeSelector: {disk: ssd}"),
			},
			says: []string{
				"2 nodes: Insufficient cpu", "near", "cpu is 500m short: the pod asks for 2, and 1500m of 4 is free", "far", "cpu is 1500m short",
				"tainted", "does not tolerate the taint team=ml:NoExecute",
				"awful", "cordoned", "taint gpu:NoSchedule", "wants disk=ssd, and the node has no such label", "cpu is 1 short", "its cap is 0, set by the node label",
				"every filter then passes on near", `{"key":"team","operator":"Equal","value":"ml","effect":"NoExecute"}`, "add a node like near",
				"no pod in its way has a lower priority: its own is 0", "with a priority above 0, it would evict default/db-",
			}},
		{name: "several steps where one is not enough", verdict: Unschedulable,
			change:  `uncordon node n1; give the pod the toleration {"key":"gpu","operator":"Exists","effect":"NoSchedule"}`,
			objects: []string{node("n1", 4, "", "unschedulable: true, "+taint("gpu")), web("1", "")}, says: []string{"kubectl uncordon n1"}},
		{name: "an outage is repaired and not tolerated", verdict: Unschedulable, change: "repair node n1, so that it loses the taint node.kubernetes.io/not-ready",
			objects: []string{node("n1", 4, "", taint(v1.TaintNodeNotReady)), web("1", "")}, omits: []string{"toleration"}},
		{name: "the autoscaler signal is no taint, but its cap is", verdict: Unschedulable, change: "raise the cap of node n1 from 1 to 2",
			config: densityArgs("{rules: [{nodeSelector: {matchLabels: {family: m7a}}, maxPods: 1}]}"),
			objects: []string{
				node("n1", 4, "family: m7a", taint("status-taint.cluster-autoscaler.kubernetes.io/evenkeel-full")), running("db", "1", "n1", ""), web("1", ""),
			},
			says:  []string{"holds 1 pod, and its cap is 1, set by PodDensity rules[0].maxPods", "kubectl label node n1 evenkeel.dev/max-pods=2 --overwrite"},
			omits: []string{"evenkeel-full"}},
		{name: "the kubelet's limit takes one step", verdict: Unschedulable, change: "move 1 pod off node n1, such as default/db",
			objects: []string{edited(node("n1", 4, "", ""), `"110"`, `"1"`), running("db", "1", "n1", ""), web("1", "")},
			says:    []string{"the node holds 1 pod, and its kubelet allows 1", "raise the kubelet's maxPods on node n1 from 1 to 2"}},
		{name: "also where the cap is the same", verdict: Unschedulable, change: "move 1 pod off node n1, such as default/db", config: densityArgs("{maxPods: 1}"),
			objects: []string{edited(node("n1", 4, "", ""), `"110"`, `"1"`), running("db", "1", "n1", ""), web("1", "")}, omits: []string{"raise"}},
		{name: "reserved CPU", verdict: Unschedulable, change: "lower the pod's cpu request from 2 to 1", config: densityArgs(`{reserved: {cpu: "2"}}`),
			objects: []string{node("n1", 4, "", ""), running("db", "1", "n1", ""), web("2", "")},
			says:    []string{"cpu is 1 short: the pod asks for 2, and 1 of 4 is free beside the 2 that PodDensity reserves"}},
		{name: "a slot and CPU held for a DaemonSet", verdict: Unschedulable,
			change:  "raise the cap of node n1 from 1 to 2; lower the pod's cpu request from 4 to 3",
			objects: []string{node("n1", 4, `evenkeel.dev/max-pods: "1"`, ""), agent, web("4", "")},
			says:    []string{"1 slot held for DaemonSet default/agent until 2999-01-01T00:05:00Z", "cpu is 1 short"}},
		{name: "maxStarting is a matter of time", verdict: Unschedulable, change: "wait for the pods on node n1 to get ready", config: densityArgs("{maxStarting: 1}"),
			objects: []string{node("n1", 4, "", ""), podWith("db", "1", "nodeName: n1", justBound), web("1", "")},
			says:    []string{"maxStarting is 1, and the node has 1 pod not yet Ready"}},
		{name: "memory in whole mebibytes, and an init container's request", verdict: Unschedulable, change: "lower the pod's memory request from 2Gi to 976Mi",
			objects: []string{edited(node("n1", 4, "", ""), "64Gi", "1000000Ki"), web("1", "initContainers: [{name: i, resources: {requests: {memory: 2Gi}}}]")},
			says:    []string{"memory is 1072Mi short"}},
		{name: "a resource that no node has", verdict: Unschedulable, change: "add 1 of example.com/gpu to node n1, which is too small even when empty",
			objects: []string{node("n1", 4, "", ""), edited(web("1", ""), "requests: {", `requests: {example.com/gpu: "1", `)},
			says:    []string{"asks for 1 of example.com/gpu, and the node has none"}},
		{name: "which domain holds how many", verdict: Unschedulable, change: "raise maxSkew over zone from 1 to 2",
			objects: []string{
				node("a1", 4, "zone: a", ""), node("b1", 0, "zone: b", ""), node("nowhere", 4, "", ""), running("web-0", "1", "a1", ""), web("1", spreadBy("zone", hard, "")),
			},
			says: []string{"zone=a holds 1 matching pod, against 0 in b: the skew would be 2, and maxSkew is 1", "lacks the label zone", "0 in b", "1 in a"}},
		{name: "Ignore counts a master", verdict: Unschedulable,
			change:  "set nodeTaintsPolicy: Honor on the spread over kubernetes.io/hostname, so that nodes the pod cannot use do not count",
			objects: []string{node("master", 4, "", taint("master")), node("n1", 4, "", ""), running("web-0", "1", "n1", ""), web("1", spreadBy(host, hard, "nodeTaintsPolicy: Ignore"))},
			says:    []string{"the node holds 1 matching pod, against 0 in master"}},
		{name: "too few domains", verdict: Unschedulable, change: "lower minDomains over zone from 3 to 1",
			objects: []string{node("a1", 4, "zone: a", ""), running("web-0", "1", "a1", ""), web("1", spreadBy("zone", hard, "minDomains: 3"))},
			says:    []string{"measured from 0 since minDomains is 3 and there is 1 domain"}},
		{name: "node affinity", verdict: Unschedulable, change: "drop zone In [b, c] from the pod's required node affinity",
			objects: []string{node("a1", 4, "zone: a", ""), web("1", nodeAffinity("matchExpressions: [{key: zone, operator: In, values: [b, c]}]"))},
			says:    []string{"wants zone In [b, c], and the node has zone=a"}},
		{name: "a pod that is tied to a node is about that node", verdict: Unschedulable,
			change: `give the pod the toleration {"key":"gpu","operator":"Exists","effect":"NoSchedule"}; lower the pod's cpu request from 2 to 1`,
			objects: []string{
				node("a-free", 4, "", ""), node("mine", 1, "", taint("gpu")), web("2", nodeAffinity("matchFields: [{key: metadata.name, operator: In, values: [mine]}]")),
			},
			says: []string{"nearest miss first", "    mine\n", "    a-free\n"}, omits: []string{"add a node"}},
		{name: "a host port", verdict: Unschedulable, change: "move pod default/db elsewhere",
			objects: []string{node("n1", 4, "", ""), edited(running("db", "1", "n1", ""), "image: app", port), edited(web("1", ""), "image: app", port)},
			says:    []string{"host port 80/TCP is taken by pod default/db", "do without host port 80/TCP"}},
		{name: "pod affinity", verdict: Unschedulable, change: "make the pod's affinity to {app=db} by zone preferred",
			objects: []string{node("a1", 4, "zone: a", ""), web("1", podAffinity("podAffinity", "db"))}, says: []string{"there is none anywhere"}},
		{name: "pod anti-affinity", verdict: Unschedulable, change: "move pod default/db elsewhere",
			objects: []string{node("a1", 4, "zone: a", ""), running("db", "1", "a1", ""), web("1", podAffinity("podAntiAffinity", "db"))},
			says:    []string{"must not share its zone with a pod {app=db}, and would with default/db", "anti-affinity to {app=db} by zone preferred"}},
		{name: "another pod's anti-affinity", verdict: Unschedulable, change: "move pod default/db elsewhere",
			objects: []string{node("a1", 4, "zone: a", ""), running("db", "1", "a1", podAffinity("podAntiAffinity", "web")), web("1", "")},
			says:    []string{"the anti-affinity of default/db keeps the pod out of zone=a"}},
		{name: "a nominated pod takes room", verdict: Unschedulable, change: "lower the pod's cpu request from 2 to 1",
			objects: []string{node("n1", 4, "", ""), podWith("db", "3", "", "nominatedNodeName: n1"), web("2", "")},
			says:    []string{"1 of 4 is free, counting the nominated pod default/db"}},
	})
}

func TestChangesAreLeastAndCanBeMade(t *testing.T) {
	const port = "image: app, ports: [{containerPort: 80, hostPort: 80}]"
	const relax = "make the pod's anti-affinity to {app=web} by %s preferred, and replace its workload's other pods, which have the same rule"
	apart := podAffinity("podAntiAffinity", "web")
	twiceApart := edited(apart, "[{", "[{topologyKey: rack, labelSelector: {matchLabels: {app: web}}}, {")
	n1 := node("n1", 4, "zone: a, rack: r", "")
	play(t, []scene{
		{name: "one pod that leaves frees a slot and CPU", verdict: Unschedulable, change: "move 1 pod off node n1, such as default/db",
			objects: []string{node("n1", 4, `evenkeel.dev/max-pods: "1"`, ""), running("db", "3", "n1", ""), web("2", "")}},
		{name: "a cap below the kubelet's limit, with both reached", verdict: Unschedulable, change: "move 2 pods off node n1, such as default/db-0, default/db-1",
			objects: []string{
				edited(node("n1", 4, `evenkeel.dev/max-pods: "1"`, ""), `"110"`, `"2"`), running("db-0", "1", "n1", ""), running("db-1", "1", "n1", ""), web("1", ""),
			}},
		{name: "a DaemonSet's host port is taken on a new node too", verdict: Unschedulable, change: "have the pod do without host port 80/TCP",
			objects: []string{n1, ownedBy("DaemonSet", edited(running("proxy", "1", "n1", ""), "image: app", port)), edited(web("1", ""), "image: app", port)},
			omits:   []string{"move pod", "add a node"}},
		{name: "and so is its CPU", verdict: Unschedulable, change: "lower the pod's cpu request from 4 to 3",
			objects: []string{n1, ownedBy("DaemonSet", running("agent", "1", "n1", "")), web("4", "")}, omits: []string{"add a node"}},
		{name: "a new node does where the pod fits beside it", verdict: Unschedulable, change: "lower the pod's cpu request from 3 to 2",
			objects: []string{n1, ownedBy("DaemonSet", running("agent", "1", "n1", "")), running("db", "1", "n1", ""), web("3", "")}, says: []string{"add a node like n1"}},
		{name: "a sibling has nowhere else to go", verdict: Unschedulable, change: fmt.Sprintf(relax, "zone"), omits: []string{"move pod"},
			objects: []string{n1, ownedBy("ReplicaSet", running("web-0", "1", "n1", apart)), ownedBy("ReplicaSet", web("1", apart))}},
		{name: "two steps change the same sibling", verdict: Unschedulable, change: fmt.Sprintf(relax, "rack") + "; " + fmt.Sprintf(relax, "zone"),
			objects: []string{n1, ownedBy("ReplicaSet", running("web-0", "1", "n1", twiceApart)), ownedBy("ReplicaSet", web("1", twiceApart))}},
	})
}

func TestWhatHoldsOnEveryNode(t *testing.T) {
	const boundClaim = `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, annotations: {pv.kubernetes.io/bind-completed: "yes"}}, spec: {volumeName: pv1}}`
	const volume = `{apiVersion: v1, kind: PersistentVolume, metadata: {name: pv1},
  spec: {nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [b]}]}]}}}}`
	const ungate = "remove the scheduling gate quota, or have the controller that set it do so"
	// The API server accepts this.
	const unscorable = "affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {matchExpressions: [{key: cores, operator: Gt, values: [many]}]}}]}}"
	n1 := node("n1", 4, "zone: a", "")
	play(t, []scene{
		{name: "a gate", verdict: Gated, target: "n1", change: ungate, objects: []string{n1, web("1", "schedulingGates: [{name: quota}]")},
			says: []string{"does not try it yet (scheduling gate quota); after that, it fits on 1 of 1 node", "kubectl patch pod web -n default"}},
		{name: "a gate and more", verdict: Gated, change: ungate + "; lower the pod's cpu request from 5 to 4",
			objects: []string{n1, web("5", "schedulingGates: [{name: quota}]")}},
		{name: "an unbound claim does not hide the other filters", verdict: Unschedulable, change: "get PersistentVolumeClaim default/data bound to a volume",
			objects: []string{n1, node("n2", 4, "", taint("gpu")), diskType, newClaim, web("1", usesData)},
			says:    []string{"default/data is unbound: its StorageClass disk binds immediately", "nothing else is in the way", "taint gpu", "Not checked with the volume"}},
		{name: "a claim that waits for its pod", verdict: Fits, target: "n1",
			objects: []string{n1, edited(diskType, "provisioner", "volumeBindingMode: WaitForFirstConsumer, provisioner"), newClaim, web("1", usesData)}},
		{name: "a missing claim", verdict: Unschedulable, change: "create PersistentVolumeClaim default/data", objects: []string{n1, web("1", usesData)},
			says: []string{"default/data does not exist", "the snapshot holds none"}, omits: []string{"not found"}},
		{name: "claims that were left out of the snapshot", verdict: Unschedulable, change: "lower the pod's cpu request from 5 to 4",
			objects: []string{n1, podWith("web", "5", usesData, refused("0/1 nodes are available: 1 Insufficient cpu."))},
			says:    []string{"Its scheduler last said: 0/1 nodes", "The claim data was not judged"}, omits: []string{"does not exist"}},
		{name: "a volume in another zone", verdict: Unschedulable, objects: []string{n1, boundClaim, volume, web("1", usesData)},
			says: []string{"volume pv1 of claim data needs zone In [b]", "No change to the pod or to one node was found"}},
		{name: "a missing resource claim", verdict: Gated, objects: []string{n1, web("1", "resourceClaims: [{name: gpu, resourceClaimName: card}]")},
			says: []string{"DynamicResources:", "card"}},
		{name: "a device that one node has", verdict: Fits, target: "n2", says: []string{"n1", "DynamicResources: cannot allocate all claims"},
			objects: []string{
				n1, node("n2", 1, "", ""), web("1", "resourceClaims: [{name: gpu, resourceClaimName: card}]"),
				`{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: gpu}}`,
				`{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: card}, spec: {devices: {requests: [{name: r, exactly: {deviceClassName: gpu}}]}}}`,
				`{apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: s},
  spec: {driver: example.com, nodeName: n2, pool: {name: p, resourceSliceCount: 1}, devices: [{name: d}]}}`,
			}},
		{name: "another refusal by a PreFilter", verdict: Unschedulable, says: []string{"no node can take it: pod affinity terms conflict"},
			objects: []string{n1, web("1", nodeAffinity("matchFields: [{key: metadata.name, operator: In, values: [a]}, {key: metadata.name, operator: In, values: [b]}]"))}},
		{name: "a preference that cannot be scored", verdict: Unschedulable, objects: []string{n1, node("n2", 4, "", ""), web("1", unscorable)},
			says: []string{"2 nodes pass every filter, but scoring them fails", "NodeAffinity", `"many"`}},
		{name: "which does no harm without a choice", verdict: Fits, target: "n1", objects: []string{n1, web("1", unscorable)}},
		{name: "no nodes", verdict: Unschedulable, change: "add a node", objects: []string{web("1", spreadBy("zone", "DoNotSchedule", ""))},
			says: []string{"there are no nodes", "The snapshot holds no nodes"}},
	})
}

func TestPreemption(t *testing.T) {
	const urgent, free = "priority: 1000", "free 1 of cpu on node n1"
	n1, db := node("n1", 1, "", ""), running("db", "1", "n1", "")
	leaving := edited(db, "labels:", fmt.Sprintf("deletionTimestamp: %q, labels:", time.Now().Add(110*time.Second).Format(time.RFC3339)))
	const tolerant = `{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, value: 0, metadata: {name: tolerant, annotations:
  {preemption-toleration.scheduling.x-k8s.io/minimum-preemptable-priority: "5000", preemption-toleration.scheduling.x-k8s.io/toleration-seconds: "-1"}}}`
	const debited = "PodDisruptionBudget default/guard allows too few evictions (the status of default/guard allows 1, but does not reflect 1 eviction yet)"
	play(t, []scene{
		{name: "the victims", verdict: Preempts, target: "n1", change: free, objects: []string{n1, db, web("1", urgent)},
			says: []string{"it would evict 1 pod to go to node n1", "without evictions", "victim default/db (priority 0)", "none protected the victims"}},
		{name: "a budget", verdict: Unschedulable, change: free, objects: []string{n1, db, dbBudget(1, 0), web("1", urgent)},
			says: []string{"default/guard allows 0 disruptions: it counts 1 healthy pod, and needs 1", "if PodDisruptionBudget default/guard allowed 1 more disruption, it would evict default/db"}},
		{name: "a budget that the scheduler has spent", verdict: Unschedulable, change: free, says: []string{"does not reflect 1 eviction yet"},
			objects: []string{n1, db, dbBudget(2, 1), podWith("web", "1", urgent, refused("on 1 node, PodDisruptionBudget default/guard allows too few evictions"))}},
		{name: "also if a replacement is ready already", verdict: Unschedulable, change: free,
			objects: []string{n1, db, dbBudget(1, 1), podWith("web", "1", urgent, refused(debited))},
			says:    []string{"default/guard allows 0 disruptions: its status says 1, and does not reflect 1 eviction yet", "allowed 1 more disruption, it would evict default/db"}},
		{name: "also if it has said so to another pod", verdict: Unschedulable, change: free,
			objects: []string{n1, db, dbBudget(1, 1), web("1", urgent), podWith("other", "1", urgent, refused(debited))}},
		{name: "but not once the status has moved on", verdict: Preempts, target: "n1", change: free,
			objects: []string{n1, db, dbBudget(1, 1), podWith("web", "1", urgent, refused(edited(debited, "allows 1", "allows 2")))}},
		{name: "a budget that counts a pod that has gone", verdict: Unschedulable, change: free, says: []string{"default/guard allows 0 disruptions"},
			objects: []string{n1, db, edited(dbBudget(2, 1), "status: {", `status: {conditions: [{type: DisruptionAllowed, status: "True"}], `), web("1", urgent)}},
		{name: "a budget is otherwise taken at its word", verdict: Preempts, target: "n1", change: free, objects: []string{n1, db, dbBudget(2, 1), web("1", urgent)}},
		{name: "preemptionPolicy", verdict: Unschedulable, change: free, objects: []string{n1, db, web("1", urgent+", preemptionPolicy: Never")},
			says: []string{"preemptionPolicy=Never", "with preemptionPolicy PreemptLowerPriority, it would evict default/db"}},
		{name: "a tolerant class", verdict: Unschedulable, change: free, says: []string{"PriorityClass tolerant tolerates preemption"},
			objects: []string{n1, tolerant, running("db", "1", "n1", "priorityClassName: tolerant"), web("1", urgent)}},
		{name: "a profile without preemption", verdict: Unschedulable, change: free, objects: []string{n1, db, web("1", urgent)},
			config: `profiles: [{schedulerName: evenkeel, plugins: {postFilter: {disabled: [{name: "*"}]}}}]`, says: []string{"the profile has no preemption plugin"}},
		{name: "a nominated pod waits", verdict: Waits, target: "n1", objects: []string{n1, leaving, podWith("web", "1", urgent, "nominatedNodeName: n1")},
			says: []string{"nominated to node n1", "the room of the terminating pod default/db"}},
		{name: "and goes there once it can, whatever the scores", verdict: Fits, target: "n1",
			objects: []string{n1, node("roomy", 64, "", ""), podWith("web", "1", urgent, "nominatedNodeName: n1")}},
		{name: "a placeholder yields to soft spread", verdict: Preempts, target: "a1",
			objects: []string{
				node("a1", 1, "zone: a", ""), node("b1", 4, "zone: b", ""), running("web-0", "1", "b1", ""), web("1", spreadBy("zone", "ScheduleAnyway", "")),
				edited(running("spare", "1", "a1", "priority: -1"), "image: app", "image: pause"),
			},
			says: []string{"another node keeps the soft maxSkew 1 by zone better", "default/spare (priority -1, a placeholder)"}},
	})
}

func TestPodsThatHaveANode(t *testing.T) {
	nodes := []string{node("big", 16, "", ""), node("small", 1, "", ""), node("tainted", 4, "", taint("gpu"))}
	const today = "This is today's state with the pod taken off its node"
	with := func(objects ...string) []string { return slices.Concat(nodes, objects) }
	play(t, []scene{
		{name: "on the best node", verdict: Fits, target: "big", objects: with(running("web", "1", "big", "")),
			says: []string{"is on node big. Taken off it today, it fits on 2 of 3 nodes, and big scores highest", "NodeResourcesFit", "big (its node)", "taint gpu", today}},
		{name: "it does not count against itself", verdict: Fits, target: "big", objects: with(running("web", "1", "small", "")), says: []string{"small is in place 2"}},
		{name: "on a node that would refuse it now", verdict: Fits, target: "big", objects: with(running("web", "1", "tainted", "")),
			says: []string{"Its own node, tainted, would not get it today", "taint gpu"}},
		{name: "on a node that is gone", verdict: Fits, target: "big", objects: with(running("web", "1", "gone", "")), says: []string{"gone is not among the nodes that were read"}},
		{name: "waiting for its image", verdict: Fits, target: "big", says: []string{"scheduling is over: it waits for the kubelet (container c: ImagePullBackOff)"},
			objects: with(podWith("web", "1", "nodeName: big", "phase: Pending, containerStatuses: [{name: c, state: {waiting: {reason: ImagePullBackOff}}}]"))},
		{name: "finished", verdict: Fits, target: "big", objects: with(podWith("web", "1", "nodeName: small", "phase: Succeeded")),
			says: []string{"has finished on node small", "holds no room"}},
		{name: "failed without a node", verdict: Unschedulable, objects: with(podWith("web", "99", "", "phase: Failed")),
			says: []string{"has finished without a node"}, omits: []string{"change"}},
	})
}

func TestPodsOfOtherSchedulers(t *testing.T) {
	const stock = v1.DefaultSchedulerName
	masters := []string{node("master", 4, "", taint("master")), node("n1", 4, "", ""), running("web-0", "1", "n1", "")}
	spreading := scheduledBy(stock, web("1", spreadBy(v1.LabelHostname, "DoNotSchedule", "")))
	full := []string{node("n1", 1, "", ""), running("db", "1", "n1", "")}
	play(t, []scene{
		{name: "Pending only under the stock rules", verdict: Unschedulable, rules: Stock, objects: slices.Concat(masters, []string{spreading}),
			change: "set nodeTaintsPolicy: Honor on the spread over kubernetes.io/hostname, so that nodes the pod cannot use do not count",
			says: []string{
				"Judged by the stock scheduler's rules", "PodTopologySpread: the node holds 1 matching pod, against 0 in master: the skew would be 2",
				"By Evenkeel's rules (profile evenkeel) instead, it fits on 1 of 2 nodes",
			}},
		{name: "a config that serves default-scheduler settles it", verdict: Fits, target: "n1", objects: slices.Concat(masters, []string{spreading}),
			config: "profiles: [{schedulerName: default-scheduler}]", says: []string{"(profile default-scheduler)"}, omits: []string{"stock"}},
		{name: "Pending only under Evenkeel's", verdict: Unschedulable, change: "raise the cap of node n1 from 0 to 1",
			objects: []string{node("n1", 4, `evenkeel.dev/max-pods: "0"`, ""), scheduledBy(stock, web("1", ""))},
			says:    []string{"its cap is 0", "By the stock scheduler's rules instead, it fits"}},
		{name: "Pending under both", verdict: Unschedulable, change: "free 1 of cpu on node n1",
			objects: slices.Concat(full, []string{scheduledBy(stock, web("1", ""))}), says: []string{"By the stock scheduler's rules the answer is the same"}},
		{name: "for different reasons", verdict: Unschedulable, change: "raise the cap of node n1 from 1 to 2",
			objects: []string{masters[0], node("n1", 4, `evenkeel.dev/max-pods: "1"`, ""), masters[2], spreading},
			says:    []string{"its cap is 1", "By the stock scheduler's rules the outcome is the same", "against 0 in master"}},
		{name: "of which the one that its scheduler gave comes first", verdict: Unschedulable, rules: Stock,
			change: "set nodeTaintsPolicy: Honor on the spread over kubernetes.io/hostname, so that nodes the pod cannot use do not count",
			objects: []string{
				masters[0], node("n1", 4, `evenkeel.dev/max-pods: "1"`, ""), masters[2],
				edited(spreading, "status: {", "status: {"+refused("0/2 nodes are available. preemption: 0/2 nodes are available.")),
			},
			says: []string{"against 0 in master", "its cap is 1"}},
		{name: "the stock scheduler breaks a budget", verdict: Unschedulable, change: "free 1 of cpu on node n1",
			objects: slices.Concat(full, []string{dbBudget(1, 0), scheduledBy(stock, web("1", "priority: 9"))}),
			says:    []string{"instead, it would evict 1 pod", "1 of them beyond a disruption budget"}},
		{name: "a scheduler that nobody may be running", verdict: Fits, target: "n1", objects: []string{node("n1", 4, "", ""), scheduledBy("volcano", web("1", ""))},
			says: []string{"asks for the scheduler volcano", "judged by the profile evenkeel", "check that one named volcano is running"}},
	})
}

func TestForbiddenKinds(t *testing.T) {
	forbidden := apierrors.NewForbidden(v1.Resource("some"), "", errors.New("no role"))
	cluster := load(t, node("n1", 4, "", ""), web("1", usesData))
	cluster.Missing = map[snapshot.Kind]error{snapshot.PersistentVolumeClaims: forbidden, snapshot.Budgets: forbidden}
	r, err := explainWeb(t, "", cluster)
	require.NoError(t, err)
	assert.Equal(t, Fits, r.Verdict)
	assert.Contains(t, textOf(t, r, false), "The claim data was not judged")
	assert.Contains(t, textOf(t, r, false), "forbidden for persistentvolumeclaims, poddisruptionbudgets")

	cluster.Missing[snapshot.Nodes] = forbidden
	_, err = explainWeb(t, "", cluster)
	assert.ErrorContains(t, err, "without the list of all nodes")
}

func TestAPodInAnotherNamespaceIsPointedOut(t *testing.T) {
	_, err := explainWeb(t, "", load(t, edited(web("1", ""), "labels:", "namespace: shop, labels:")))
	assert.EqualError(t, err, "pod default/web not found; there is shop/web")
}

func TestNamesStayText(t *testing.T) {
	r, err := explainWeb(t, "", load(t, node("n1; \x1b[2J'", 4, "", "unschedulable: true"), web("1", "")))
	require.NoError(t, err)
	assert.NotContains(t, textOf(t, r, true), "\x1b")
	assert.Equal(t, "kubectl uncordon 'n1; \x1b[2J'\\'''", r.Changes[0].Steps[0].Command)
}

func TestTextStaysShortAt5000Nodes(t *testing.T) {
	objects := []string{web("8", "")}
	for i := range 5000 {
		name := fmt.Sprint("node-", i)
		if i%2 == 0 {
			objects = append(objects, node(name, 8, "", taint(fmt.Sprint("team-", i))))
		} else {
			objects = append(objects, node(name, 8, "", ""), running(fmt.Sprint("db-", i), fmt.Sprint(5000-i, "m"), name, ""))
		}
	}
	r, err := explainWeb(t, "", load(t, objects...))
	require.NoError(t, err)
	require.Len(t, r.Groups, 2501)
	assert.Equal(t, "node-4999", r.Groups[0].Nodes[0].Node)
	assert.Equal(t, "lower the pod's cpu request from 8 to 7999m", r.Changes[0].Steps[0].Text)

	text := textOf(t, r, false)
	t.Log("\n" + text)
	assert.Less(t, strings.Count(text, "\n"), 80)
	assert.Contains(t, text, "2500 nodes: Insufficient cpu")
	assert.Contains(t, text, "2493 nodes further off")
	assert.Contains(t, textOf(t, r, true), "team-4998")
}
