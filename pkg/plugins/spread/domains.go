package spread

import (
	"cmp"
	"encoding/json"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"evenkeel.dev/evenkeel/internal/placement/topology"
)

// standing is what a node is to one constraint of one pod. A domain stands as its best node does.
type standing uint8

const (
	// excluded nodes, and the pods on them, are left out of every count.
	excluded standing = iota
	// barred nodes have a lasting taint, as a control plane's do. Their pods count, but they do
	// not make their domain count.
	barred
	// down nodes are in an outage. They are like barred ones, except that their domain counts toward
	// minDomains, and counts in full while a pod waits for it.
	down
	// joining nodes are like down ones, but every pod waits for them a while.
	joining
	// usable nodes make their domain count.
	usable
)

var standingOf = [...]standing{topology.Reserved: barred, topology.Down: down, topology.Joining: joining, topology.Usable: usable}

// podReach is what a pod says about the nodes that it may use.
type podReach struct {
	logger              klog.Logger
	affinity            nodeaffinity.RequiredNodeAffinity
	tolerations         []v1.Toleration
	comparisonOperators bool
	// now tells new nodes from old ones.
	now time.Time
	// affinityID and tolerationsID are equal for pods that reach the same nodes.
	affinityID, tolerationsID string
}

func newPodReach(logger klog.Logger, pod *v1.Pod, comparisonOperators bool) (*podReach, error) {
	var required *v1.NodeSelector
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil {
		required = affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	affinityID, err := json.Marshal(struct {
		Selector map[string]string
		Required *v1.NodeSelector
	}{pod.Spec.NodeSelector, required})
	if err != nil {
		return nil, err
	}
	tolerationsID, err := json.Marshal(pod.Spec.Tolerations)
	if err != nil {
		return nil, err
	}
	return &podReach{
		logger:              logger,
		affinity:            nodeaffinity.GetRequiredNodeAffinity(pod),
		tolerations:         pod.Spec.Tolerations,
		comparisonOperators: comparisonOperators,
		now:                 time.Now(),
		affinityID:          string(affinityID),
		tolerationsID:       string(tolerationsID),
	}, nil
}

func (p *podReach) tolerates(taint *v1.Taint) bool {
	return corev1helpers.TolerationsTolerateTaint(p.logger, p.tolerations, taint, p.comparisonOperators)
}

// domainRule decides which domains count for a constraint.
type domainRule struct {
	key string
	// requiredKeys are the labels that a node must have besides key.
	requiredKeys  []string
	honorAffinity bool
	taints        v1.NodeInclusionPolicy
	// awaited is the constraint's. Its zero value waits for no domain.
	awaited standing
	reach   *podReach
}

// domainRuleID is equal for rules that give every node the same standing.
type domainRuleID struct {
	key, requiredKeys, affinity, tolerations string
	taints                                   v1.NodeInclusionPolicy
	awaited                                  standing
}

func (r domainRule) id() domainRuleID {
	id := domainRuleID{key: r.key, requiredKeys: strings.Join(r.requiredKeys, "\x00"), taints: r.taints, awaited: r.awaited}
	if r.honorAffinity {
		id.affinity = r.reach.affinityID
	}
	if r.taints != v1.NodeInclusionPolicyIgnore {
		id.tolerations = r.reach.tolerationsID
	}
	return id
}

// standing judges a node that has the rule's key.
func (r domainRule) standing(node *v1.Node) standing {
	for _, key := range r.requiredKeys {
		if _, ok := node.Labels[key]; !ok {
			return excluded
		}
	}
	if r.honorAffinity {
		// A term that does not parse matches no node, as in the NodeAffinity plugin.
		if match, _ := r.reach.affinity.Match(node); !match {
			return excluded
		}
	}
	switch {
	case r.taints == taintsUnset:
		return standingOf[topology.Of(node, r.reach.tolerates, r.reach.now)]
	case r.taints == v1.NodeInclusionPolicyHonor && topology.ByTaints(node, r.reach.tolerates, r.reach.now) != topology.Usable:
		return excluded
	default:
		return usable
	}
}

// domainID numbers the values of a topology key within one layout.
type domainID int32

// noDomain is the domain of a node that lacks the topology key.
const noDomain domainID = -1

// layout is a domainRule applied to every node. It does not change once built.
type layout struct {
	// domainOf and nodeStanding are indexed by nodeEntry.position.
	domainOf     []domainID
	nodeStanding []standing
	// domainStanding is indexed by domainID.
	domainStanding []standing
	// counted is the worst standing at which a domain takes part in the minimum.
	counted standing
	// countedDomains take part in the minimum, and awaitedDomains of them have no usable node. The
	// counted ones and downDomains count toward minDomains.
	countedDomains, awaitedDomains, downDomains int32
	// expires is when the first joining node ceases to be new, or zero if there is none.
	expires time.Time
}

func newLayout(rule domainRule, nodes []*nodeEntry) *layout {
	l := &layout{domainOf: make([]domainID, len(nodes)), nodeStanding: make([]standing, len(nodes)), counted: cmp.Or(rule.awaited, usable)}
	ids := map[string]domainID{}
	for i, entry := range nodes {
		value, ok := entry.node.Labels[rule.key]
		if !ok {
			l.domainOf[i] = noDomain
			continue
		}
		id, known := ids[value]
		if !known {
			id = domainID(len(ids))
			ids[value] = id
			l.domainStanding = append(l.domainStanding, excluded)
		}
		l.domainOf[i], l.nodeStanding[i] = id, rule.standing(entry.node)
		l.domainStanding[id] = max(l.domainStanding[id], l.nodeStanding[i])
		if l.nodeStanding[i] == joining {
			l.expires = earlier(l.expires, topology.NewUntil(entry.node))
		}
	}
	for _, s := range l.domainStanding {
		switch {
		case s == usable:
			l.countedDomains++
		case s >= l.counted:
			l.countedDomains++
			l.awaitedDomains++
		case s >= down:
			l.downDomains++
		}
	}
	return l
}

// countedIn returns the domain in which a pod on the node counts, if there is one.
func (l *layout) countedIn(node *nodeEntry) (domainID, bool) {
	domain := l.domainOf[node.position]
	return domain, l.nodeStanding[node.position] != excluded && l.domainStanding[domain] >= l.counted
}

// earlier returns the earlier of two times, of which a zero one stands for never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
