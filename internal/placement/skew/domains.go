package skew

import (
	"cmp"
	"encoding/json"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/feature"

	"evenkeel.dev/evenkeel/internal/placement/deadline"
	"evenkeel.dev/evenkeel/internal/placement/topology"
)

// eligibility says how a node counts for one constraint of one pod. Greater is better.
type eligibility uint8

const (
	// excluded nodes, and the pods on them, are left out of every count.
	excluded eligibility = iota
	// reserved nodes have a lasting taint, as a control plane's do. Their pods count, but they do
	// not make their domain count.
	reserved
	// down nodes are in an outage. They are like reserved ones, except that their domain counts toward
	// minDomains, and counts in full while a pod waits for it.
	down
	// joining nodes are like down ones, but every young pod waits for them.
	joining
	// justJoined nodes are joining, and so new that a pod of any age waits for them.
	justJoined
	// usable nodes make their domain count.
	usable
)

var eligibilityOf = [...]eligibility{topology.Reserved: reserved, topology.Down: down, topology.Joining: joining, topology.Usable: usable}

// nodeRequirements is what a pod says about the nodes that it may use.
type nodeRequirements struct {
	logger              klog.Logger
	pod                 *v1.Pod
	affinity            nodeaffinity.RequiredNodeAffinity
	comparisonOperators bool
	// now tells new nodes from old ones.
	now time.Time
	// affinityID and tolerationsID are equal for pods that may use the same nodes. They are empty
	// until identify is called.
	affinityID, tolerationsID string
}

func newNodeRequirements(logger klog.Logger, pod *v1.Pod, features feature.Features, now time.Time) *nodeRequirements {
	return &nodeRequirements{
		logger: logger, pod: pod, affinity: nodeaffinity.GetRequiredNodeAffinity(pod),
		comparisonOperators: features.EnableTaintTolerationComparisonOperators, now: now,
	}
}

func (p *nodeRequirements) identify() {
	if p.affinityID != "" {
		return
	}
	var required *v1.NodeSelector
	if affinity := p.pod.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil {
		required = affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	// API types always marshal.
	affinityID, _ := json.Marshal(struct {
		Selector map[string]string
		Required *v1.NodeSelector
	}{p.pod.Spec.NodeSelector, required})
	tolerationsID, _ := json.Marshal(p.pod.Spec.Tolerations)
	p.affinityID, p.tolerationsID = string(affinityID), string(tolerationsID)
}

// matches takes a term that does not parse to match no node, as the NodeAffinity plugin does.
func (p *nodeRequirements) matches(node *v1.Node) bool {
	match, _ := p.affinity.Match(node)
	return match
}

func (p *nodeRequirements) tolerates(taint *v1.Taint) bool {
	return corev1helpers.TolerationsTolerateTaint(p.logger, p.pod.Spec.Tolerations, taint, p.comparisonOperators)
}

// domainRule decides which domains count for a constraint.
type domainRule struct {
	key string
	// requiredKeys are the labels that a node must have besides key.
	requiredKeys  []string
	honorAffinity bool
	taints        v1.NodeInclusionPolicy
	// awaited is the constraint's. Its zero value waits for no domain.
	awaited      eligibility
	requirements *nodeRequirements
}

// domainRuleID is equal for rules that give every node the same eligibility.
type domainRuleID struct {
	key, requiredKeys, affinity, tolerations string
	taints                                   v1.NodeInclusionPolicy
	awaited                                  eligibility
}

func (r domainRule) id() domainRuleID {
	r.requirements.identify()
	id := domainRuleID{key: r.key, requiredKeys: strings.Join(r.requiredKeys, "\x00"), taints: r.taints, awaited: r.awaited}
	if r.honorAffinity {
		id.affinity = r.requirements.affinityID
	}
	if r.taints != v1.NodeInclusionPolicyIgnore {
		id.tolerations = r.requirements.tolerationsID
	}
	return id
}

// eligibility judges a node that has the rule's key.
func (r domainRule) eligibility(node *v1.Node) eligibility {
	for _, key := range r.requiredKeys {
		if _, ok := node.Labels[key]; !ok {
			return excluded
		}
	}
	if r.honorAffinity && !r.requirements.matches(node) {
		return excluded
	}
	return r.byTaints(node)
}

// byTaints is usable for any node that has neither a taint nor a cordon.
func (r domainRule) byTaints(node *v1.Node) eligibility {
	switch {
	case r.taints == taintsUnset:
		e := eligibilityOf[topology.Of(node, r.requirements.tolerates, r.requirements.now)]
		if e == joining && r.requirements.now.Before(node.CreationTimestamp.Add(joinWait)) {
			return justJoined
		}
		return e
	case r.taints == v1.NodeInclusionPolicyHonor && topology.ByTaints(node, r.requirements.tolerates, r.requirements.now) != topology.Usable:
		return excluded
	default:
		return usable
	}
}

// domainID numbers the values of a topology key. A domain whose nodes have all gone is excluded.
type domainID int32

// noDomain is the domain of a node that lacks the topology key.
const noDomain domainID = -1

// domainMap is a domainRule applied to every node. What it says does not change once it is built.
type domainMap struct {
	key string
	// domainOf and nodeEligibility are indexed by nodeEntry.position.
	domainOf        []domainID
	nodeEligibility []eligibility
	// domainEligibility is indexed by domainID.
	domainEligibility []eligibility
	// counted is the worst eligibility at which a domain takes part in the minimum.
	counted eligibility
	// countedDomains take part in the minimum, and awaitedDomains of them have no usable node. The
	// counted ones and downDomains count toward minDomains.
	countedDomains, awaitedDomains, downDomains int32
	// expires is when age first changes a node's eligibility, or zero if it will not. justJoinedUntil is
	// when the last justJoined node ceases to be that.
	expires, justJoinedUntil time.Time
	// byDomain is nil until members is called.
	byDomain *members
}

func newDomainMap(rule domainRule, ix *index) *domainMap {
	column := ix.keyColumn(rule.key)
	m := &domainMap{key: rule.key, domainOf: column.domainOf, domainEligibility: make([]eligibility, len(column.ids)), counted: cmp.Or(rule.awaited, usable)}
	m.nodeEligibility = ix.eligibilities(rule)
	for i, id := range m.domainOf {
		if id == noDomain {
			continue
		}
		m.domainEligibility[id] = max(m.domainEligibility[id], m.nodeEligibility[i])
		switch m.nodeEligibility[i] {
		case joining:
			m.expires = deadline.Earlier(m.expires, topology.NewUntil(ix.nodes[i].node))
		case justJoined:
			until := ix.nodes[i].node.CreationTimestamp.Add(joinWait)
			m.expires, m.justJoinedUntil = deadline.Earlier(m.expires, until), deadline.Later(m.justJoinedUntil, until)
		}
	}
	for _, s := range m.domainEligibility {
		switch {
		case s == usable:
			m.countedDomains++
		case s >= m.counted:
			m.countedDomains++
			m.awaitedDomains++
		case s >= down:
			m.downDomains++
		}
	}
	return m
}

// countedIn returns the domain in which a pod on the node counts, if there is one.
func (m *domainMap) countedIn(node *nodeEntry) (domainID, bool) {
	return m.domainOf[node.position], m.counts(node.position)
}

func (m *domainMap) counts(position int) bool {
	return m.nodeEligibility[position] != excluded && m.domainEligibility[m.domainOf[position]] >= m.counted
}
