package skew

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	fwk "k8s.io/kube-scheduler/framework"
)

// ExplainExcess says which soft constraints the pod exceeds on the named node, and why the emptiest
// domain of each could not take it. It is empty if there is no excess. refusals returns what
// refused the nodes that would have done better, by name.
func (p *Plan) ExplainExcess(name string, refusals func() map[string]*fwk.Status) string {
	node := p.index.byName[name]
	if node == nil {
		return ""
	}
	var notes []string
	for i := range p.promised {
		t := &p.preferred[i]
		var note string
		switch t.excess(node) {
		case 0:
			continue
		case outside:
			note = fmt.Sprintf("Placed outside the domains of %s: node %s lacks a topology label", t.key, node.node.Name)
		default:
			note = fmt.Sprintf("Exceeded maxSkew %d over %s: the skew is %d with this pod in %q", t.maxSkew, t.key,
				t.skew(t.expected, t.counts.domainMap.domainOf[node.position]), node.node.Labels[t.key])
		}
		notes = append(notes, note+". "+p.explainEmptiest(t, refusals()))
	}
	return strings.Join(notes, " ")
}

func (p *Plan) explainEmptiest(t *term, refusals map[string]*fwk.Status) string {
	m := t.counts.domainMap
	var emptiest *nodeEntry
	podsAt := func(node *nodeEntry) int32 { return t.pods(t.expected, m.domainOf[node.position]) }
	for _, node := range p.index.nodes {
		if m.nodeEligibility[node.position] != usable {
			continue
		}
		if emptiest == nil || cmp.Or(
			cmp.Compare(podsAt(node), podsAt(emptiest)),
			cmp.Compare(node.node.Labels[t.key], emptiest.node.Labels[t.key]),
		) < 0 {
			emptiest = node
		}
	}

	nodesByReason := map[string]int{}
	for _, node := range p.index.nodes {
		if m.domainOf[node.position] != m.domainOf[emptiest.position] || m.nodeEligibility[node.position] != usable {
			continue
		}
		// The search tries every node that ranks better. A node that it left out is worse under an earlier constraint.
		reasons := []string{"node(s) would exceed an earlier constraint by more"}
		if status := refusals[node.node.Name]; status != nil {
			reasons = status.Reasons()
		}
		for _, reason := range reasons {
			nodesByReason[reason]++
		}
	}
	var causes []string
	for _, reason := range slices.Sorted(maps.Keys(nodesByReason)) {
		causes = append(causes, fmt.Sprintf("%d %s", nodesByReason[reason], reason))
	}
	return fmt.Sprintf("%q holds %d and could not take it: %s.", emptiest.node.Labels[t.key], podsAt(emptiest), strings.Join(causes, ", "))
}
