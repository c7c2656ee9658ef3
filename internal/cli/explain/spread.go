package explain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"evenkeel.dev/evenkeel/internal/phrase"
	"evenkeel.dev/evenkeel/internal/placement/skew"
	"evenkeel.dev/evenkeel/internal/scheduler/refusal"
	"evenkeel.dev/evenkeel/internal/scheduler/upstream"
	"evenkeel.dev/evenkeel/pkg/plugins/spread"
)

// constraint is a topology spread constraint as the cycle counted it.
type constraint struct {
	skew.Reading
	// emptiest are the domains that hold the fewest pods, and least how many that is.
	emptiest []string
	least    int
}

func (a *attempt) readConstraints() []constraint {
	var all []constraint
	for _, r := range append(skew.PlanOf(a.State).Readings(), upstream.SpreadReadings(a.State, a.Pod)...) {
		c := constraint{Reading: r}
		for _, name := range slices.SortedFunc(maps.Keys(r.Domains), compareNames) {
			switch pods := r.Domains[name].Pods; {
			case len(c.emptiest) == 0 || pods < c.least:
				c.emptiest, c.least = []string{name}, pods
			case pods == c.least:
				c.emptiest = append(c.emptiest, name)
			}
		}
		all = append(all, c)
	}
	return all
}

func (a *attempt) spreads() []Spread {
	var all []Spread
	for _, c := range a.constraints() {
		s := Spread{TopologyKey: c.TopologyKey, MaxSkew: c.MaxSkew, Hard: c.Hard, Domains: make(map[string]int, len(c.Domains))}
		for name, domain := range c.Domains {
			s.Domains[name] = domain.Pods
		}
		all = append(all, s)
	}
	return all
}

func (a *attempt) spreadFailures(node *v1.Node) []Failure {
	var failures []Failure
	for _, c := range a.constraints() {
		name, labelled := node.Labels[c.TopologyKey]
		switch skew := c.Domains[name].Skew; {
		case !c.Hard:
		case !labelled:
			failures = append(failures, Failure{
				Reason: "no label " + c.TopologyKey, Message: "the node lacks the label " + c.TopologyKey + ", over which the pod must spread", gap: 1,
				fixes: []edit{c.amend("make the spread over "+c.TopologyKey+" ScheduleAnyway", func(spec *v1.TopologySpreadConstraint) {
					spec.WhenUnsatisfiable, spec.MinDomains = v1.ScheduleAnyway, nil
				})},
			})
		case skew > c.MaxSkew:
			failures = append(failures, Failure{
				Reason: fmt.Sprintf("over maxSkew %d by %s", c.MaxSkew, c.TopologyKey), Message: c.describe(node),
				gap: float64(skew-c.MaxSkew) / float64(skew), fixes: a.spreadFixes(&c, skew),
			})
		}
	}
	return failures
}

func (a *attempt) spreadFixes(c *constraint, skew int) []edit {
	var fixes []edit
	ignoresTaints := func(spec v1.TopologySpreadConstraint) bool {
		return c.is(&spec) && (spec.NodeTaintsPolicy == nil && a.rules == Stock || spec.NodeTaintsPolicy != nil && *spec.NodeTaintsPolicy == v1.NodeInclusionPolicyIgnore)
	}
	if slices.ContainsFunc(a.Pod.Spec.TopologySpreadConstraints, ignoresTaints) {
		fixes = append(fixes, c.amend("set nodeTaintsPolicy: Honor on the spread over "+c.TopologyKey+", so that nodes the pod cannot use do not count",
			func(spec *v1.TopologySpreadConstraint) { spec.NodeTaintsPolicy = new(v1.NodeInclusionPolicyHonor) }))
	}
	if domains := len(c.Domains); c.TooFewDomains && domains > 0 {
		fixes = append(fixes, c.amend(fmt.Sprintf("lower minDomains over %s from %d to %d", c.TopologyKey, c.MinDomains, domains),
			func(spec *v1.TopologySpreadConstraint) { spec.MinDomains = new(int32(domains)) }))
	}
	return append(fixes, c.amend(fmt.Sprintf("raise maxSkew over %s from %d to %d", c.TopologyKey, c.MaxSkew, skew),
		func(spec *v1.TopologySpreadConstraint) { spec.MaxSkew = int32(skew) }))
}

// is reports whether spec is this constraint. The API allows a pod only one hard constraint for a topology key.
func (c *constraint) is(spec *v1.TopologySpreadConstraint) bool {
	return spec.TopologyKey == c.TopologyKey && spec.WhenUnsatisfiable == v1.DoNotSchedule
}

// amend returns an edit of the constraint in the pod's spec. For a default constraint from the configuration the
// edit has no effect, so the search drops it.
func (c *constraint) amend(text string, change func(*v1.TopologySpreadConstraint)) edit {
	return edit{Step: Step{Text: text}, pod: func(pod *v1.Pod) {
		for i := range pod.Spec.TopologySpreadConstraints {
			if spec := &pod.Spec.TopologySpreadConstraints[i]; c.is(spec) {
				change(spec)
			}
		}
	}}
}

// describe gives the counts behind a node's skew.
func (c *constraint) describe(node *v1.Node) string {
	name := node.Labels[c.TopologyKey]
	domain, subject := c.Domains[name], c.TopologyKey+"="+name
	// Leaving out the hostname lets nodes with the same counts share a line.
	if c.TopologyKey == v1.LabelHostname {
		subject = "the node"
	}
	text := fmt.Sprintf("%s holds %s", subject, phrase.Count(domain.Pods, "matching pod"))
	if domain.Nominated > 0 {
		text += fmt.Sprintf(" with %d more nominated", domain.Nominated)
	}
	if c.TooFewDomains {
		text += fmt.Sprintf(", measured from 0 since minDomains is %d and there %s", c.MinDomains, areThere(len(c.Domains), "domain"))
	} else {
		text += fmt.Sprintf(", against %d in %s", c.least, phrase.List(c.emptiest, fewNames))
		if i := slices.IndexFunc(c.emptiest, func(name string) bool { return c.Domains[name].Awaited != "" }); i >= 0 {
			text += fmt.Sprintf(" (the pod waits for %s: %s)", c.emptiest[i], c.Domains[c.emptiest[i]].Awaited)
		}
	}
	return fmt.Sprintf("%s: the skew would be %d, and maxSkew is %d", text, domain.Skew, c.MaxSkew)
}

// softFailures says why a node that could take the pod loses to another under a soft constraint.
func (a *attempt) softFailures(node fwk.NodeInfo) []Failure {
	verdict := a.Verdict(node)
	if r := refusal.Of(verdict); r.Kind == refusal.Tier && r.Subject != skew.TierName {
		return attribute(nil, verdict)
	}
	var failures []Failure
	for _, c := range a.constraints() {
		name, labelled := node.Node().Labels[c.TopologyKey]
		reason := fmt.Sprintf("another node keeps the soft maxSkew %d by %s better", c.MaxSkew, c.TopologyKey)
		switch skew := c.Domains[name].Skew; {
		case c.Hard || len(c.Domains) == 0:
		case !labelled:
			failures = append(failures, Failure{Reason: reason, Message: "the node lacks the label " + c.TopologyKey})
		case skew > c.MaxSkew:
			failures = append(failures, Failure{Reason: reason, Message: c.describe(node.Node())})
		}
	}
	if len(failures) == 0 {
		failures = []Failure{{
			Reason:  "another node keeps the spread more even",
			Message: "the node is within the constraints as written, but another does better within or across the pod's revisions",
		}}
	}
	for i := range failures {
		failures[i].Filter = cmp.Or(verdict.Plugin(), spread.Name)
	}
	return failures
}
