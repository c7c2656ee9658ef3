package spread

import (
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
)

// joinWait is the age up to which a pod's hard constraints count a domain whose nodes are joining.
const joinWait = 5 * time.Minute

// waits says until when a pod's hard constraints count the domains that it cannot use yet, as
// upstream's always do. The times follow from the pod's age, so a restart does not prolong them.
type waits struct {
	// outage is zero if the pod waits for no outage. join is never before it.
	outage, join time.Time
}

func newWaits(args Args, pod *v1.Pod, choosesForGood bool) waits {
	wait := args.OutageWait.Duration
	if choosesForGood {
		wait = max(wait, args.ClaimWait.Duration)
	}
	w := waits{join: pod.CreationTimestamp.Add(max(wait, joinWait))}
	if wait > 0 {
		w.outage = pod.CreationTimestamp.Add(wait)
	}
	return w
}

// awaited returns the worst standing of a domain that counts now.
func (w waits) awaited(now time.Time) standing {
	switch {
	case now.Before(w.outage):
		return down
	case now.Before(w.join):
		return joining
	default:
		return usable
	}
}

// until returns when the wait for a domain of that standing ends.
func (w waits) until(domain standing) time.Time {
	if domain == down {
		return w.outage
	}
	return w.join
}

// describe says why a domain of that standing counts. It is empty for a usable one.
func (w waits) describe(domain standing) string {
	cause := "are joining"
	switch domain {
	case usable:
		return ""
	case down:
		cause = "are cordoned, failing or being drained"
	}
	return fmt.Sprintf("its nodes %s, and it counts until %s at the latest", cause, w.until(domain).UTC().Format(time.RFC3339))
}

// recountAt is the first time at which a domain that the pod waits for may cease to count, or zero.
func (s *state) recountAt() time.Time {
	var at time.Time
	for i := range s.hard {
		if l := s.hard[i].tally.layout; l.awaitedDomains > 0 {
			at = earlier(at, earlier(l.expires, s.cycle.waits.until(l.counted)))
		}
	}
	return at
}

// explainWaits names, for each hard constraint, an awaited domain that keeps the pod out of another.
func (s *state) explainWaits() []string {
	var reasons []string
	for i := range s.hard {
		t := &s.hard[i]
		if node := t.awaitedNode(s.cycle.index.nodes); node != nil {
			standing := t.tally.layout.nodeStanding[node.position]
			reasons = append(reasons, fmt.Sprintf("waiting for %s=%s: %s", t.key, node.node.Labels[t.key], s.cycle.waits.describe(standing)))
		}
	}
	return reasons
}

// awaitedNode returns the best node of the emptiest awaited domain, if the term would allow some
// domain more without the awaited ones. Otherwise it returns nil.
func (t *term) awaitedNode(nodes []*nodeEntry) *nodeEntry {
	l := t.tally.layout
	if l.awaitedDomains == 0 || l.countedDomains+l.downDomains < t.minDomains {
		return nil
	}
	var usablePods []int32
	emptiest := noDomain
	for i, standing := range l.domainStanding {
		switch domain := domainID(i); {
		case standing == usable:
			usablePods = append(usablePods, t.pods(t.bound, domain))
		case standing >= l.counted && t.pods(t.bound, domain) == t.bound.floor:
			emptiest = domain
		}
	}
	if emptiest == noDomain || len(usablePods) == 0 {
		return nil
	}
	floorWithout := slices.Min(usablePods)
	if !slices.ContainsFunc(usablePods, func(pods int32) bool {
		return pods+t.self-t.bound.floor > t.maxSkew && pods+t.self-floorWithout <= t.maxSkew
	}) {
		return nil
	}
	return nodes[slices.IndexFunc(nodes, func(node *nodeEntry) bool {
		return l.domainOf[node.position] == emptiest && l.nodeStanding[node.position] == l.domainStanding[emptiest]
	})]
}
