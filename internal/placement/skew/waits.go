package skew

import (
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"evenkeel.dev/evenkeel/internal/placement/deadline"
)

// joinWait is the age up to which a pod's hard constraints count a domain whose nodes are joining.
const joinWait = 5 * time.Minute

// waits says until when a pod's hard constraints count the domains that it cannot use yet, as
// upstream's always do. The times follow from the pod's age, so a restart does not prolong them.
type waits struct {
	// outage is zero if the pod waits for no outage. join is never before it.
	outage, join time.Time
}

func (pl *Planner) waitsOf(pod *v1.Pod, choosesForGood bool) waits {
	wait := pl.OutageWait
	if choosesForGood {
		wait = max(wait, pl.ClaimWait)
	}
	w := waits{join: pod.CreationTimestamp.Add(max(wait, joinWait))}
	if wait > 0 {
		w.outage = pod.CreationTimestamp.Add(wait)
	}
	return w
}

// awaited returns the worst eligibility of a domain that counts now.
func (w waits) awaited(now time.Time) eligibility {
	switch {
	case now.Before(w.outage):
		return down
	case now.Before(w.join):
		return joining
	default:
		return usable
	}
}

// until returns when the wait for a domain of that eligibility ends.
func (w waits) until(domain eligibility) time.Time {
	if domain == down {
		return w.outage
	}
	return w.join
}

// describe says why a domain of that eligibility counts. It is empty for a usable one.
func (w waits) describe(domain eligibility) string {
	cause := "are joining"
	switch domain {
	case usable:
		return ""
	case down:
		cause = "are cordoned, failing or being drained"
	}
	return fmt.Sprintf("its nodes %s, and it counts until %s at the latest", cause, w.until(domain).UTC().Format(time.RFC3339))
}

// RecountAt is the first time at which a domain that the pod waits for may cease to count, or zero.
func (p *Plan) RecountAt() time.Time {
	var at time.Time
	for i := range p.hard {
		if m := p.hard[i].counts.domainMap; m.awaitedDomains > 0 {
			at = deadline.Earlier(at, deadline.Earlier(m.expires, p.waits.until(m.counted)))
		}
	}
	return at
}

// ExplainWaits names, for each hard constraint, an awaited domain that keeps the pod out of another.
func (p *Plan) ExplainWaits() []string {
	var reasons []string
	for i := range p.hard {
		t := &p.hard[i]
		if node := t.awaitedNode(p.index.nodes); node != nil {
			eligibility := t.counts.domainMap.nodeEligibility[node.position]
			reasons = append(reasons, fmt.Sprintf("waiting for %s=%s: %s", t.key, node.node.Labels[t.key], p.waits.describe(eligibility)))
		}
	}
	return reasons
}

// awaitedNode returns the best node of the emptiest awaited domain, if the term would allow some
// domain more without the awaited ones. Otherwise it returns nil.
func (t *term) awaitedNode(nodes []*nodeEntry) *nodeEntry {
	m := t.counts.domainMap
	if m.awaitedDomains == 0 || m.countedDomains+m.downDomains < t.minDomains {
		return nil
	}
	var usablePods []int32
	emptiest := noDomain
	for i, eligibility := range m.domainEligibility {
		switch domain := domainID(i); {
		case eligibility == usable:
			usablePods = append(usablePods, t.pods(t.bound, domain))
		case eligibility >= m.counted && t.pods(t.bound, domain) == t.bound.globalMinimum:
			emptiest = domain
		}
	}
	if emptiest == noDomain || len(usablePods) == 0 {
		return nil
	}
	minimumWithout := slices.Min(usablePods)
	if !slices.ContainsFunc(usablePods, func(pods int32) bool {
		return pods+t.self-t.bound.globalMinimum > t.maxSkew && pods+t.self-minimumWithout <= t.maxSkew
	}) {
		return nil
	}
	return nodes[slices.IndexFunc(nodes, func(node *nodeEntry) bool {
		return m.domainOf[node.position] == emptiest && m.nodeEligibility[node.position] == m.domainEligibility[emptiest]
	})]
}
