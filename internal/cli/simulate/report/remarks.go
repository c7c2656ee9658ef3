package report

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"evenkeel.dev/evenkeel/internal/phrase"
)

// The most of each that the table's remarks name.
const (
	maxDifferences = 10
	maxPending     = 10
	maxReasons     = 3
	maxNodes       = 5
)

// headlines says where the runs differ: in the step where a difference arises or changes, and not
// again while it lasts.
func headlines(schedulers []string, steps []comparison, names labels) []string {
	if len(schedulers) < 2 {
		return nil
	}
	var fresh []difference
	var known map[string]bool
	for _, s := range steps {
		said := map[string]bool{}
		for _, d := range s.differences {
			sentence := d.sentence(schedulers, names)
			if !known[sentence] || d.isEvent() {
				fresh = append(fresh, d)
			}
			said[sentence] = true
		}
		known = said
	}
	if len(fresh) == 0 {
		return []string{"No difference between " + strings.Join(schedulers, " and ") + "."}
	}
	if len(fresh) > maxDifferences {
		slices.SortStableFunc(fresh, byImportance)
	}
	lines := each(fresh[:min(len(fresh), maxDifferences)], func(d difference) string {
		return "Difference in " + d.Step + ": " + d.sentence(schedulers, names) + "."
	})
	if more := len(fresh) - maxDifferences; more > 0 {
		lines = append(lines, fmt.Sprintf("For %s, see -o json or -o html.", phrase.Count(more, "more difference")))
	}
	return lines
}

// boilerplate matches the parts of a scheduler's message that say the same for most pods: the node
// count before the reasons, and what the PostFilter plugins could not do after them.
var boilerplate = regexp.MustCompile(`^0/\d+ nodes are available: |\.( .*)?$`)

// domainWait matches the domain that TaintAwareSpread says a pod waits for. A pod's condition is only text.
var domainWait = regexp.MustCompile(`waiting for \S+=\S*: its nodes [^:]*?(?:joining|drained)`)

// reasons says why pods are pending at the end, and why they were in earlier steps. A reason that
// lasts through several steps is given for the last of them.
func reasons(schedulers []string, steps []comparison, names labels) []string {
	var remarks []string
	var later map[WorkloadID][][]string
	pending := 0
	for i, s := range slices.Backward(steps) {
		state := " was pending after " + s.name
		if i == len(steps)-1 {
			state = " is pending"
		}
		rows := slices.DeleteFunc(slices.Clone(s.rows), func(r row) bool {
			return !slices.ContainsFunc(r.cells, func(w Workload) bool { return w.Pending > 0 })
		})
		slices.SortStableFunc(rows, func(a, b row) int { return cmp.Compare(b.interest(), a.interest()) })
		now := map[WorkloadID][][]string{}
		for _, r := range rows {
			now[r.id] = each(r.cells, shortReasons)
			if slices.EqualFunc(now[r.id], later[r.id], slices.Equal) {
				continue
			}
			if pending++; pending <= maxPending {
				remarks = append(remarks, attribute(schedulers, names[r.id]+state, now[r.id])...)
			}
		}
		later = now
	}
	if pending > maxPending {
		remarks = append(remarks, fmt.Sprintf("For %s with pending pods, see -o json or -o html.", phrase.Count(pending-maxPending, "more workload")))
	}
	return remarks
}

// shortReasons returns the commonest few reasons why w's pods are pending.
func shortReasons(w Workload) []string {
	var texts []string
	for _, reason := range w.Reasons {
		if text := shorten(reason.Message); len(texts) < maxReasons && !slices.Contains(texts, text) {
			texts = append(texts, text)
		}
	}
	return texts
}

func shorten(reason string) string {
	short := boilerplate.ReplaceAllString(reason, "")
	if wait := domainWait.FindString(reason); wait != "" {
		short += "; " + wait
	}
	// A budget is the one obstacle to preemption that its owner can lift.
	if _, preemption, ok := strings.Cut(reason, " preemption: "); ok && strings.Contains(strings.ToLower(preemption), "budget") {
		short += "; preemption: " + preemption
	}
	return short
}

func nodesOverCap(schedulers []string, last comparison) []string {
	return attribute(schedulers, "over the cap at the end", each(last.runs, func(step Step) []string {
		over := slices.DeleteFunc(slices.Clone(step.Nodes), func(n Node) bool { return !n.overCap() })
		if len(over) == 0 {
			return nil
		}
		slices.SortStableFunc(over, func(a, b Node) int { return byFullness(b, a) })
		return []string{phrase.ListFunc(over, maxNodes, func(n Node) string {
			return fmt.Sprintf("%s (%s, cap %d)", n.Name, phrase.Count(n.Pods, "pod"), n.Cap)
		})}
	}))
}

func notes(schedulers []string, steps []comparison) []string {
	var remarks []string
	for _, s := range steps {
		remarks = append(remarks, s.notes(schedulers, s.name)...)
	}
	return remarks
}

func (s comparison) notes(schedulers []string, subject string) []string {
	return attribute(schedulers, subject, each(s.runs, func(step Step) []string { return step.Notes }))
}

// attribute returns "subject: text" for each run's texts. It names the scheduler, unless all runs
// have that text.
func attribute(schedulers []string, subject string, textsByRun [][]string) []string {
	var remarks []string
	for i, texts := range textsByRun {
		for _, text := range texts {
			switch {
			case slices.ContainsFunc(textsByRun, func(others []string) bool { return !slices.Contains(others, text) }):
				remarks = append(remarks, fmt.Sprintf("%s under %s: %s", subject, schedulers[i], text))
			case i == 0:
				remarks = append(remarks, subject+": "+text)
			}
		}
	}
	return remarks
}
