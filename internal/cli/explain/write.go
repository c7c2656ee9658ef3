package explain

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"evenkeel.dev/evenkeel/internal/cli/ordered"
	"evenkeel.dev/evenkeel/internal/cli/output"
	"evenkeel.dev/evenkeel/internal/phrase"
)

// How many of each the text shows without --all, so that it stays a screen or two at any size.
const (
	shownGroups     = 8
	shownVariants   = 3
	shownCandidates = 5
	shownItems      = 10
)

// WriteText writes the report for people. Unless all is set, it cuts long lists short and says so.
func WriteText(w io.Writer, r *Report, all bool) error {
	p := &page{all: all, boundNode: r.Node, pending: r.State == Pending}
	p.line(0, "%s", r.headline())
	var requests []string
	for _, name := range slices.Sorted(maps.Keys(r.Requests)) {
		requests = append(requests, name+" "+r.Requests[name])
	}
	p.line(0, "It asks for %s, at priority %d. Judged by %s.", cmp.Or(strings.Join(requests, ", "), "no resources"), r.Priority, r.rules())
	if r.Recorded != "" {
		p.line(0, "Its scheduler last said: %s", r.Recorded)
	}
	p.judgement(&r.Judgement)

	if r.Other != nil {
		p.differences(r.Other, &r.Judgement)
	}
	if len(r.Notes) > 0 {
		p.heading("Notes:")
	}
	for _, note := range r.Notes {
		p.line(1, "%s", note)
	}
	_, err := io.WriteString(w, p.String())
	return err
}

func (r *Report) headline() string {
	switch {
	case r.State == Bound:
		return fmt.Sprintf("Pod %s is on node %s. Taken off it today, %s.", r.Pod, r.Node, r.Summary)
	case r.State == Finished && r.Node != "":
		return fmt.Sprintf("Pod %s has finished on node %s. Were it to run again today, %s.", r.Pod, r.Node, r.Summary)
	case r.State == Finished:
		return fmt.Sprintf("Pod %s has finished without a node. Were it to run again today, %s.", r.Pod, r.Summary)
	case r.NominatedNode != "":
		return fmt.Sprintf("Pod %s is Pending, nominated to node %s: %s.", r.Pod, r.NominatedNode, r.Summary)
	}
	return fmt.Sprintf("Pod %s is Pending: %s.", r.Pod, r.Summary)
}

func (j *Judgement) rules() string {
	if j.Rules == Stock {
		return "the stock scheduler's rules"
	}
	return "Evenkeel's rules (profile " + j.Profile + ")"
}

// page builds the text report, and escapes all that is written to it.
type page struct {
	strings.Builder
	all, pending bool
	boundNode    string
}

func (p *page) line(indent int, format string, args ...any) {
	p.WriteString(strings.Repeat("  ", indent) + output.Printable(fmt.Sprintf(format, args...)) + "\n")
}

func (p *page) heading(format string, args ...any) {
	p.WriteString("\n")
	p.line(0, format, args...)
}

func (p *page) limit(n int) int {
	if p.all {
		return math.MaxInt
	}
	return n
}

func (p *page) failures(indent int, failures []Failure) {
	for _, f := range failures {
		p.line(indent, "%s: %s", f.Filter, f.Message)
	}
}

func (p *page) judgement(j *Judgement) {
	if len(j.Blockers) > 0 {
		p.heading("Whatever the node:")
		p.failures(1, j.Blockers)
	}
	if miss, ok := j.missOf(p.boundNode); ok && len(miss.Failures) > 0 {
		p.heading("Its own node, %s, would not get it today:", p.boundNode)
		p.failures(1, miss.Failures)
	}
	p.scores(j.Feasible)
	p.groups(j.Groups)
	p.spreads(j.Spread)
	p.changes(j)
	p.preemption(j.Preemption)
}

// differences writes the parts of a second judgement that differ from the first.
func (p *page) differences(j, first *Judgement) {
	groups := slices.DeleteFunc(slices.Clone(j.Groups), func(g Group) bool {
		causes := g.Nodes[0].causes()
		return slices.ContainsFunc(first.Groups, func(theirs Group) bool {
			return len(theirs.Nodes) == len(g.Nodes) && slices.Equal(theirs.Nodes[0].causes(), causes)
		})
	})
	sameVictims := slices.Equal(j.victims(), first.victims())
	switch {
	case j.Summary != first.Summary:
		p.heading("By %s instead, %s.", j.rules(), j.Summary)
	case len(groups) > 0 || !sameVictims:
		p.heading("By %s the outcome is the same, but for what follows.", j.rules())
	default:
		p.heading("By %s the answer is the same.", j.rules())
	}
	if j.Verdict == Fits {
		return
	}
	p.groups(groups)
	if !sameVictims || j.Verdict != first.Verdict {
		p.preemption(j.Preemption)
	}
}

func (j *Judgement) victims() []Victim {
	if j.Preemption == nil {
		return nil
	}
	return j.Preemption.Victims
}

// causes returns the reasons of the failures that are not duplicates.
func (m Miss) causes() (reasons []string) {
	for _, f := range m.Failures {
		if !f.duplicate {
			reasons = append(reasons, f.Reason)
		}
	}
	return reasons
}

// scores writes the table of feasible nodes, with a column for each plugin whose scores differ among them.
func (p *page) scores(feasible []Candidate) {
	if len(feasible) == 0 {
		return
	}
	shown := slices.Clone(feasible[:min(len(feasible), p.limit(shownCandidates))])
	if at := slices.IndexFunc(feasible, func(c Candidate) bool { return c.Node == p.boundNode }); at >= len(shown) {
		shown = append(shown, feasible[at])
	}
	var columns, level []string
	for _, plugin := range slices.Sorted(maps.Keys(shown[0].Scores)) {
		if score := shown[0].Scores[plugin]; slices.ContainsFunc(shown, func(c Candidate) bool { return c.Scores[plugin] != score }) {
			columns = append(columns, plugin)
		} else {
			level = append(level, fmt.Sprintf("%s %d", plugin, score))
		}
	}

	rows := [][]string{append([]string{"NODE", "SCORE"}, columns...)}
	for _, c := range shown {
		row := []string{c.Node, strconv.FormatInt(c.Score, 10)}
		if c.Node == p.boundNode {
			row[0] += " (its node)"
		}
		for _, plugin := range columns {
			row = append(row, strconv.FormatInt(c.Scores[plugin], 10))
		}
		rows = append(rows, row)
	}
	p.heading("Nodes that pass every filter, best first:")
	for line := range strings.Lines(output.Table(rows)) {
		p.WriteString("  " + line)
	}
	if more := len(feasible) - len(shown); more > 0 {
		p.line(1, "and %d more", more)
	}
	if len(level) > 0 {
		p.line(1, "The same on each of these: %s", strings.Join(level, ", "))
	}
}

func (p *page) groups(groups []Group) {
	if len(groups) == 0 {
		return
	}
	p.heading("Nodes that do not get it, nearest miss first:")
	shown := min(len(groups), p.limit(shownGroups))
	for i, g := range groups[:shown] {
		p.line(1, "%s: %s", phrase.Count(len(g.Nodes), "node"), cmp.Or(strings.Join(g.Reasons, "; "), "nothing else is in the way"))
		if i == 0 || len(g.Nodes) <= shownVariants {
			p.variants(g.Nodes, shownVariants)
		} else {
			p.variants(g.Nodes, 1)
		}
	}
	if shown == len(groups) {
		return
	}
	nodes, byReason := 0, map[string]int{}
	for _, g := range groups[shown:] {
		nodes += len(g.Nodes)
		for _, reason := range g.Reasons {
			byReason[reason] += len(g.Nodes)
		}
	}
	reasons := slices.SortedFunc(maps.Keys(byReason), func(a, b string) int { return cmp.Or(byReason[b]-byReason[a], cmp.Compare(a, b)) })
	p.line(1, "%s further off, in %s (--all lists them):", phrase.Count(nodes, "node"), phrase.Count(len(groups)-shown, "group"))
	for _, reason := range reasons[:min(len(reasons), shownItems)] {
		p.line(2, "%d: %s", byReason[reason], reason)
	}
	if more := len(reasons) - shownItems; more > 0 {
		p.line(2, "and %s", phrase.Count(more, "rarer reason"))
	}
}

// variants writes the nodes of a group, with one entry for those that have the same numbers.
func (p *page) variants(misses []Miss, most int) {
	variants := ordered.GroupBy(misses, func(miss Miss) (key string) {
		for _, f := range miss.Failures {
			key += f.Message + "\x00"
		}
		return key
	})
	left := len(misses)
	for _, alike := range variants[:min(len(variants), p.limit(most))] {
		p.line(2, "%s", phrase.ListFunc(alike, p.limit(shownCandidates), func(miss Miss) string { return miss.Node }))
		p.failures(3, alike[0].Failures)
		left -= len(alike)
	}
	if left > 0 {
		p.line(2, "and %d more with other numbers (--all lists them)", left)
	}
}

func (p *page) spreads(all []Spread) {
	for _, s := range all {
		kind := "ScheduleAnyway"
		if s.Hard {
			kind = "DoNotSchedule"
		}
		p.heading("Matching pods by %s (maxSkew %d, %s):", s.TopologyKey, s.MaxSkew, kind)
		holding := map[int][]string{}
		for _, name := range slices.SortedFunc(maps.Keys(s.Domains), compareNames) {
			holding[s.Domains[name]] = append(holding[s.Domains[name]], name)
		}
		counts := slices.Sorted(maps.Keys(holding))
		for _, n := range counts[:min(len(counts), p.limit(shownItems))] {
			p.line(1, "%d in %s", n, phrase.List(holding[n], p.limit(shownCandidates)))
		}
		switch {
		case len(counts) == 0:
			p.line(1, "no domain counts")
		case len(counts) > p.limit(shownItems):
			p.line(1, "up to %d in the others", counts[len(counts)-1])
		}
	}
}

func (p *page) changes(j *Judgement) {
	if len(j.Changes) == 0 && j.Verdict == Unschedulable && p.pending {
		p.heading("No change to the pod or to one node was found that lets it in.")
	}
	for i, c := range j.Changes {
		switch {
		case i > 0:
			p.line(0, "Or:")
		case j.Verdict == Preempts:
			p.heading("The smallest change that lets it in without evictions:")
		default:
			p.heading("The smallest change that lets it in:")
		}
		for _, step := range c.Steps {
			p.line(1, "- %s", step.Text)
			if step.Command != "" {
				p.line(3, "%s", step.Command)
			}
		}
		where := c.Node
		if c.Node == newNode {
			where = "the new node"
		}
		if c.NodeCount > 1 {
			where += " and " + phrase.Count(c.NodeCount-1, "other")
		}
		if c.Verified {
			p.line(1, "Checked: every filter then passes on %s.", where)
		} else if c.Node != "" {
			p.line(1, "Not checked with the volume itself; the other filters pass on %s.", where)
		}
	}
}

func (p *page) preemption(d *Preemption) {
	if d == nil {
		return
	}
	if d.Plugin == "" {
		p.heading("Preemption:")
	} else {
		p.heading("Preemption (%s):", d.Plugin)
	}
	p.line(1, "%s", d.Message)
	for _, v := range d.Victims[:min(len(d.Victims), p.limit(shownItems))] {
		kind := ""
		if v.Placeholder {
			kind = ", a placeholder"
		}
		p.line(2, "victim %s (priority %d%s)", v.Pod, v.Priority, kind)
	}
	if more := len(d.Victims) - p.limit(shownItems); more > 0 {
		p.line(2, "and %d more", more)
	}
	if len(d.Leaving) > 0 {
		p.line(1, "it counts on the room of the terminating %s %s", phrase.Plural(len(d.Leaving), "pod"), phrase.List(d.Leaving, p.limit(shownItems)))
	}
	for _, obstacle := range d.Obstacles[:min(len(d.Obstacles), p.limit(shownItems))] {
		p.line(1, "%s", obstacle)
	}
	if more := len(d.Obstacles) - p.limit(shownItems); more > 0 {
		p.line(1, "and %d more", more)
	}
	if d.Unblock != "" {
		p.line(1, "%s", d.Unblock)
	}
}
