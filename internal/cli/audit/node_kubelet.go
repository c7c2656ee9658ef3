package audit

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"

	"evenkeel.dev/evenkeel/internal/cli/output"
	"evenkeel.dev/evenkeel/internal/phrase"
	"evenkeel.dev/evenkeel/pkg/plugins/density"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

const (
	karpenterPoolLabel = "karpenter.sh/nodepool"
	ec2NodeClassLabel  = "karpenter.k8s.aws/ec2nodeclass"
)

// poolLabels name the group of nodes that share a kubelet configuration. The first that a node has is used.
var poolLabels = []string{
	karpenterPoolLabel,
	"eks.amazonaws.com/nodegroup",
	"alpha.eksctl.io/nodegroup-name",
	"cloud.google.com/gke-nodepool",
	"kubernetes.azure.com/agentpool",
	"agentpool",
	"kops.k8s.io/instancegroup",
	"doks.digitalocean.com/node-pool",
}

func instanceTypeOf(node *v1.Node) string {
	return cmp.Or(node.Labels[v1.LabelInstanceTypeStable], node.Labels[v1.LabelInstanceType])
}

// groupOf returns the node's pool, or else its instance type, or else the node.
func groupOf(node *v1.Node) ref {
	for _, label := range poolLabels {
		if pool := node.Labels[label]; pool != "" {
			return ref{kind: "NodePool", name: pool}
		}
	}
	if instanceType := instanceTypeOf(node); instanceType != "" {
		return ref{kind: "InstanceType", name: instanceType}
	}
	return ref{kind: kindNode, name: node.Name}
}

// isVirtual reports whether the node stands for a service that runs each pod on a machine of its own.
func isVirtual(node *v1.Node) bool {
	return node.Labels["type"] == "virtual-kubelet" || node.Labels["eks.amazonaws.com/compute-type"] == "fargate"
}

// kubeletFix returns the fix that gives the node's kubelet a setting. value is JSON, and so YAML too.
func kubeletFix(node *v1.Node, field, value string) fix {
	pool := node.Labels[karpenterPoolLabel]
	onAWS := node.Spec.ProviderID == "" || strings.HasPrefix(node.Spec.ProviderID, "aws:") || node.Labels[ec2NodeClassLabel] != ""
	if pool == "" || !onAWS {
		return kubeletFile("the pool", field, value)
	}
	class := `"$(` + ref{kind: "nodepool.karpenter.sh", name: pool}.kubectl("get", "-o", "jsonpath={.spec.template.spec.nodeClassRef.name}") + `)"`
	if name := node.Labels[ec2NodeClassLabel]; name != "" {
		class = output.Printable(output.Shell(name))
	}
	return patchNodeClass.of(comment("This sets spec.kubelet."+field+" for all instance types of the EC2NodeClass. Karpenter then replaces its nodes."),
		"kubectl patch ec2nodeclass/"+class+" --type=merge -p "+output.Shell(fmt.Sprintf(`{"spec":{"kubelet":{%q:%s}}}`, field, value)))
}

func kubeletFile(of, field, value string) fix {
	return configureKubelet.of(comment("Merge this into the kubelet configuration of "+of+", then replace the nodes or restart their kubelets."),
		comment("Drain each node first: a kubelet that restarts ends the pods that no longer fit."),
		"apiVersion: kubelet.config.k8s.io/v1beta1", "kind: KubeletConfiguration", field+": "+value)
}

// isSingledOut reports whether the node's own max-pods label gives it a lower cap than others in its group.
func (a *auditor) isSingledOut(node *v1.Node) bool {
	limit := a.limits[node].Cap
	return node.Labels[wellknown.MaxPodsLabel] == strconv.Itoa(limit) && limit < a.groups[groupOf(node)].highestCap
}

// maxPodsFix returns the fix that sets maxPods on the node's kubelet. That setting reaches the node's whole
// group. So a node that is singled out gets a fix of its own, and the fix warns of nodes that are too small for
// the limit.
func (a *auditor) maxPodsFix(node *v1.Node, limit int) fix {
	if a.isSingledOut(node) {
		return kubeletFile("node "+node.Name+" alone", "maxPods", strconv.Itoa(limit))
	}
	group, fix := a.groups[groupOf(node)], kubeletFix(node, "maxPods", strconv.Itoa(limit))
	if n := group.smallest.Status.Allocatable.Pods().Value(); n > 0 && n < int64(limit) {
		fix = fix.after(comment(fmt.Sprintf("First move nodes such as %s to a pool of their own. It advertises only %d pods, and may lack the addresses for %d.",
			group.smallest.Name, n, limit)))
	}
	return fix
}

// nodeGroup sums up the nodes that share a kubelet configuration.
type nodeGroup struct {
	highestCap int
	// smallest is the node that advertises the fewest pods.
	smallest *v1.Node
}

func (g nodeGroup) with(node *v1.Node, limit int) nodeGroup {
	if g.smallest == nil || node.Status.Allocatable.Pods().Cmp(*g.smallest.Status.Allocatable.Pods()) < 0 {
		g.smallest = node
	}
	g.highestCap = max(g.highestCap, limit)
	return g
}

func (a *auditor) nodeMaxPods(_ context.Context, r *recorder) {
	if !a.profiles.hasCaps(r) {
		return
	}
	groups := map[ref][]*v1.Node{}
	for _, node := range a.Nodes {
		advertised, known := node.Status.Allocatable[v1.ResourcePods]
		// A cap of 0 only closes a node for a while, so it is never suggested as maxPods.
		if limit := a.limits[node].Cap; !known {
			r.skipObject(ref{kind: kindNode, name: node.Name}, "its status has no allocatable pods")
		} else if limit > 0 && advertised.Value() > int64(limit) && !isVirtual(node) {
			groups[groupOf(node)] = append(groups[groupOf(node)], node)
		}
	}
	for group, nodes := range groups {
		byShape := map[string][]string{}
		for _, node := range nodes {
			limits := a.limits[node]
			shape := fmt.Sprintf("%d pods on %s, where the cap is %d (set by %s)",
				node.Status.Allocatable.Pods().Value(), phrase.Count(cpusOf(node), "CPU"), limits.Cap, limits.CapSource)
			if instanceType := instanceTypeOf(node); instanceType != "" {
				shape = "of type " + instanceType + " advertises " + shape
			} else {
				shape = "advertises " + shape
			}
			byShape[shape] = append(byShape[shape], node.Name)
		}
		var messages []string
		for _, shape := range slices.Sorted(maps.Keys(byShape)) {
			messages = append(messages, fmt.Sprintf("The kubelet %s, on %s: %s.", shape, phrase.Count(len(byShape[shape]), "node"), few(byShape[shape])))
		}
		if rest := slices.DeleteFunc(slices.Clone(nodes), a.isSingledOut); len(rest) > 0 {
			nodes = rest
		}
		lowest := slices.MinFunc(nodes, func(x, y *v1.Node) int { return cmp.Compare(a.limits[x].Cap, a.limits[y].Cap) })
		r.find(Warning, group, strings.Join(messages, " ")+" Other schedulers fill such a node past the cap, and autoscalers see room on it when it is full.",
			a.maxPodsFix(lowest, a.limits[lowest].Cap))
	}
}

func cpusOf(node *v1.Node) int64 {
	return max(node.Status.Capacity.Cpu().Value(), node.Status.Allocatable.Cpu().Value())
}

func (a *auditor) nodeNoReservation(_ context.Context, r *recorder) {
	for _, node := range a.Nodes {
		object := ref{kind: kindNode, name: node.Name}
		capacity, allocatable, limits := node.Status.Capacity, node.Status.Allocatable, a.limits[node]
		enforced := !a.profiles.all[0].capless && a.profiles.nodeArgs().Mode != density.ModeWarn
		reservedByUs := enforced && (limits.ReservedMilliCPU > 0 || limits.ReservedMemory > 0)
		switch {
		case isVirtual(node) || reservedByUs:
		case capacity.Cpu().IsZero() && capacity.Memory().IsZero():
			r.skipObject(object, "its status has no capacity")
		case allocatable.Cpu().Cmp(*capacity.Cpu()) >= 0 && allocatable.Memory().Cmp(*capacity.Memory()) >= 0:
			r.find(Warning, object,
				fmt.Sprintf("Allocatable equals capacity, %s CPU and %s of memory, so pods may request it all and nothing is kept for the kubelet, the runtime or the system.",
					capacity.Cpu(), capacity.Memory()),
				kubeletFix(node, "kubeReserved", reservationFor(node, limits.Cap)))
		}
	}
}

// reservationFor suggests a kubeReserved for the node: 60m plus 5m for each CPU, and 255Mi plus 11Mi for each
// pod. Neither is more than a quarter of the node.
func reservationFor(node *v1.Node, pods int) string {
	capacity := node.Status.Capacity
	milliCPU := min(60+5*cpusOf(node), capacity.Cpu().MilliValue()/4)
	mebibytes := min(255+11*int64(pods), capacity.Memory().Value()>>20/4)
	return fmt.Sprintf(`{"cpu": "%dm", "memory": "%dMi"}`, milliCPU, mebibytes)
}
