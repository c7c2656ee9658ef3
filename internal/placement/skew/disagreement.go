package skew

import (
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/helper"
	"k8s.io/utils/ptr"

	"evenkeel.dev/evenkeel/internal/phrase"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

// Disagreement is why an autoscaler sees room for a pod that a hard constraint keeps Pending.
//
// Autoscalers read nodeTaintsPolicy: Honor as kube-scheduler does, and leave tainted nodes and their
// pods out. Evenkeel counts them if the admission policy wrote the Honor, and always if the taint
// is the autoscaler signal. Say that zone a has two pods on a cordoned node and an empty node, and
// zone b has one pod and no room. Evenkeel counts 2/1 and waits for a node in b. An autoscaler
// counts 0/1, expects the pod in a, and adds nothing.
type Disagreement struct {
	// Index is the constraint's place in the pod's spec.
	Index       int
	TopologyKey string
	// Node is where an autoscaler expects the pod to go, and Domain is that node's.
	Node, Domain string
	// Uncounted is the number of pods in Domain that an autoscaler leaves out. They run on TaintedNodes.
	Uncounted    int
	TaintedNodes []string
	// Allowed are the domains in which the constraint lets the pod run. Hidden are those of them
	// whose usable nodes all carry the autoscaler signal.
	Allowed, Hidden []string
	// BySignal is true if the autoscaler signal is among the causes.
	BySignal bool
}

// Cause says what an autoscaler counts differently.
func (d *Disagreement) Cause() string {
	var omitted []string
	if d.Uncounted > 0 {
		omitted = append(omitted, fmt.Sprintf("%d matching pod(s) on tainted nodes in %q (%s)", d.Uncounted, d.Domain, firstNames(d.TaintedNodes)))
	}
	if len(d.Hidden) > 0 {
		omitted = append(omitted, fmt.Sprintf("the domain(s) whose nodes are signalled as full (%s)", firstNames(d.Hidden)))
	}
	return fmt.Sprintf("The DoNotSchedule spread over %s rules out node %s, but an autoscaler sees room there: under nodeTaintsPolicy Honor it leaves out %s, which Evenkeel counts.",
		d.TopologyKey, d.Node, strings.Join(omitted, " and "))
}

// Remedy says where a new node would let the pod run.
func (d *Disagreement) Remedy() string {
	switch {
	case d.TopologyKey == v1.LabelHostname:
		return "Add a node."
	case len(d.Allowed) == 0:
		return "Add a node in a new domain of " + d.TopologyKey + "."
	default:
		return "Add a node in a domain that the pod may use: " + firstNames(d.Allowed) + "."
	}
}

// firstNames lists a few of the names.
func firstNames(names []string) string { return phrase.List(names, 3) }

// HonorsTaintsHard reports whether an autoscaler reads the constraint as hard and as honouring
// taints. Only such a constraint can cause a Disagreement.
func HonorsTaintsHard(c v1.TopologySpreadConstraint) bool {
	return c.WhenUnsatisfiable == v1.DoNotSchedule && ptr.Deref(c.NodeTaintsPolicy, "") == v1.NodeInclusionPolicyHonor
}

// Disagreement judges a pod that no node took. It returns nil if an autoscaler sees no room either,
// or does so for a reason other than taints. seesRoom is asked only about nodes where it might.
func (p *Plan) Disagreement(seesRoom func(fwk.NodeInfo) bool) *Disagreement {
	for i := range p.hard {
		t := &p.hard[i]
		// The API allows one hard constraint for each key.
		specIndex := slices.IndexFunc(p.requirements.pod.Spec.TopologySpreadConstraints, func(c v1.TopologySpreadConstraint) bool {
			return c.TopologyKey == t.key && HonorsTaintsHard(c)
		})
		if specIndex < 0 {
			continue
		}
		survey := p.surveyTaints(t)
		for _, info := range survey.suspects() {
			if seesRoom(info) {
				return survey.disagreement(specIndex, info.Node())
			}
		}
	}
	return nil
}

// taintSurvey sorts the nodes that one hard term counts by whether an autoscaler counts them too.
type taintSurvey struct {
	// domains is keyed by the value of the topology key.
	domains map[string]*surveyedDomain
	key     string
	// allowed and hidden are as in Disagreement.
	allowed, hidden []string
}

type surveyedDomain struct {
	// allowed is true if the term lets the pod run in the domain.
	allowed bool
	// untainted are the nodes that an autoscaler counts.
	untainted []fwk.NodeInfo
	// signalled is true if the signal alone keeps the pod off some node, in an autoscaler's eyes.
	signalled bool
	// uncounted is the number of matching pods on the other nodes. taintedNodes are the nodes that
	// hold them, and bySignal is true if one of those is tainted only by the signal.
	uncounted    int
	taintedNodes []string
	bySignal     bool
}

func (p *Plan) surveyTaints(t *term) taintSurvey {
	untolerated := func(node *v1.Node, which func(*v1.Taint) bool) bool {
		return slices.ContainsFunc(node.Spec.Taints, func(taint v1.Taint) bool { return which(&taint) && !p.requirements.tolerates(&taint) })
	}
	blocking := helper.DoNotScheduleTaintsFilterFunc()
	blockingButSignal := func(taint *v1.Taint) bool { return blocking(taint) && taint.Key != wellknown.FullTaint }

	survey := taintSurvey{key: t.key, domains: map[string]*surveyedDomain{}}
	for position, info := range p.nodes {
		id, counted := t.counts.domainMap.countedIn(p.index.nodes[position])
		if !counted {
			continue
		}
		node := info.Node()
		domain := survey.domains[node.Labels[t.key]]
		if domain == nil {
			domain = &surveyedDomain{allowed: t.skew(t.bound, id) <= t.maxSkew}
			survey.domains[node.Labels[t.key]] = domain
		}
		if !untolerated(node, blocking) {
			domain.untainted = append(domain.untainted, info)
			continue
		}
		onlySignal := !untolerated(node, blockingButSignal)
		domain.signalled = domain.signalled || onlySignal
		if pods := countMatching(t, info); pods > 0 {
			domain.uncounted += pods
			domain.taintedNodes = append(domain.taintedNodes, node.Name)
			domain.bySignal = domain.bySignal || onlySignal
		}
	}
	for name, domain := range survey.domains {
		if domain.allowed {
			survey.allowed = append(survey.allowed, name)
			if domain.signalled && len(domain.untainted) == 0 {
				survey.hidden = append(survey.hidden, name)
			}
		}
	}
	return survey
}

func countMatching(t *term, node fwk.NodeInfo) (pods int) {
	for _, info := range node.GetPods() {
		if t.counts.group.matches(info.GetPod()) {
			pods++
		}
	}
	return pods
}

// suspects returns, by name, the nodes that the term refuses and where taints lower an autoscaler's
// skew: it counts fewer pods in their domain, or does not see an emptier domain.
func (s taintSurvey) suspects() []fwk.NodeInfo {
	var nodes []fwk.NodeInfo
	for _, domain := range s.domains {
		if !domain.allowed && (domain.uncounted > 0 || len(s.hidden) > 0) {
			nodes = append(nodes, domain.untainted...)
		}
	}
	slices.SortFunc(nodes, func(a, b fwk.NodeInfo) int { return strings.Compare(a.Node().Name, b.Node().Name) })
	return nodes
}

func (s taintSurvey) disagreement(index int, node *v1.Node) *Disagreement {
	domain := s.domains[node.Labels[s.key]]
	for _, names := range [][]string{domain.taintedNodes, s.allowed, s.hidden} {
		slices.Sort(names)
	}
	return &Disagreement{
		Index: index, TopologyKey: s.key, Node: node.Name, Domain: node.Labels[s.key],
		Uncounted: domain.uncounted, TaintedNodes: domain.taintedNodes,
		Allowed: s.allowed, Hidden: s.hidden, BySignal: domain.bySignal || len(s.hidden) > 0,
	}
}
