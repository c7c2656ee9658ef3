package skew

import (
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"evenkeel.dev/evenkeel/internal/placement/deadline"
)

// joinWait is how long a pod's hard constraints count a domain whose nodes are joining. It runs from the
// creation of the pod or of the node, whichever is later: a pod may have been Pending for an hour
// when its nodes arrive, one of them a moment before the others.
const joinWait = 5 * time.Minute

// waits says until when a pod's hard constraints count the domains that it cannot use yet, as
// upstream's always do. The times follow from creation times, so a restart does not prolong them.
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
		return justJoined
	}
}

// until returns when the pod is too old to wait for a domain of that eligibility, or zero if it never is.
func (w waits) until(domain eligibility) time.Time {
	switch domain {
	case down:
		return w.outage
	case joining:
		return w.join
	default:
		return time.Time{}
	}
}

// describe says why one of m's domains counts. It is empty for a usable one.
func (w waits) describe(m *domainMap, domain domainID) string {
	cause, until := "are joining", w.join
	switch m.domainEligibility[domain] {
	case usable:
		return ""
	case justJoined:
		until = deadline.Later(until, m.justJoinedUntil)
	case down:
		cause, until = "are cordoned, failing or being drained", w.outage
	}
	return fmt.Sprintf("its nodes %s, and it counts until %s at the latest", cause, until.UTC().Format(time.RFC3339))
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
			m := t.counts.domainMap
			reasons = append(reasons, fmt.Sprintf("waiting for %s=%s: %s", t.key, node.node.Labels[t.key], p.waits.describe(m, m.domainOf[node.position])))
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
