package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
)

// report prints the medians as a Markdown table, and then another that holds them against the targets.
// Without judge that one has no verdicts.
func report(out io.Writer, results []result, judge bool) error {
	runsOf := func(workload string, v variant) []result {
		return slices.DeleteFunc(slices.Clone(results), func(r result) bool { return r.Workload != workload || r.Variant != v })
	}
	medians := [][]string{{"Workload", "Scheduler", "Runs", "Pods/s", "× stock", "Total s", "Algorithm ms", "PostFilter ms", "CPU ms", "Peak MiB", "Skew", "Fullest"}}
	targets := [][]string{{"Workload", "Measure", "Against", "Ratio", "Target", "Verdict"}}
	for _, w := range workloads {
		title := w.name
		for _, v := range w.variants {
			runs := runsOf(w.name, v)
			if len(runs) == 0 {
				continue
			}
			cell := func(format string, of func(result) float64) string { return orBlank(format, median(figures(runs, of))) }
			medians = append(medians, []string{
				title, string(v), fmt.Sprint(len(runs)),
				cell("%.0f", throughput.of),
				orBlank("%.2f", median(ratios(runs, runsOf(w.name, stock), throughput))),
				cell("%.1f", totalTime.of),
				cell("%.2f", algorithmTime.of),
				cell("%.2f", postFilterTime.of),
				cell("%.2f", cpuTime.of),
				cell("%.0f", func(r result) float64 { return max(r.PeakHeapMiB, r.PeakRSSMiB) }),
				cell("%.0f", func(r result) float64 { return r.Skew }),
				cell("%.0f", func(r result) float64 { return r.Fullest }),
			})
			title = ""
		}
		if runs := runsOf(w.name, evenkeel); len(runs) > 0 {
			for _, t := range w.targets {
				got := ratios(runs, runsOf(cmp.Or(t.baseWorkload, w.name), t.base), t.measure)
				targets = append(targets, append([]string{w.name, t.name, cmp.Or(t.baseWorkload, string(t.base))}, t.verdict(got, judge)...))
			}
		}
	}
	return errors.Join(writeTable(out, medians), writeTable(out, targets))
}

// writeTable takes the first row as the header.
func writeTable(out io.Writer, rows [][]string) error {
	var text strings.Builder
	for _, cells := range slices.Insert(rows, 1, slices.Repeat([]string{"---"}, len(rows[0]))) {
		text.WriteString("| " + strings.Join(cells, "\t| ") + "\t|\n")
	}
	table := tabwriter.NewWriter(out, 0, 0, 1, ' ', 0)
	if _, err := io.WriteString(table, text.String()+"\n"); err != nil {
		return err
	}
	return table.Flush()
}

// verdict returns the cells Ratio, Target and Verdict.
func (t target) verdict(ratios []float64, judge bool) []string {
	got := median(ratios)
	wanted, met := fmt.Sprintf("≥ %.2f", t.ratio), got >= t.ratio
	if t.ceiling {
		wanted, met = fmt.Sprintf("≤ %.2f", t.ratio), got <= t.ratio
	}
	if len(ratios) == 0 {
		return []string{"", wanted, "not compared"}
	}
	word := "MISSED"
	if !judge {
		word = "does not apply"
	} else if met {
		word = "met"
	}
	return []string{fmt.Sprintf("%.2f (%.2f to %.2f)", got, slices.Min(ratios), slices.Max(ratios)), wanted, word}
}

// ratios compares each run with the base's run of its round.
func ratios(runs, baseRuns []result, m measure) []float64 {
	var all []float64
	for _, run := range runs {
		for _, base := range baseRuns {
			if base.Round == run.Round && m.of(run) > 0 && m.of(base) > 0 {
				all = append(all, m.of(run)/m.of(base))
			}
		}
	}
	return all
}

func figures(runs []result, of func(result) float64) []float64 {
	all := make([]float64, len(runs))
	for i, run := range runs {
		all[i] = of(run)
	}
	return all
}

func median(values []float64) float64 {
	if len(values) == 0 {
		return 0
	}
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func orBlank(format string, value float64) string {
	if value == 0 {
		return ""
	}
	return fmt.Sprintf(format, value)
}
