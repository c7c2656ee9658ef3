package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
)

// report prints the medians as one Markdown table. With judge it also holds them against the targets.
func report(out io.Writer, results []result, judge bool) error {
	var rows strings.Builder
	row := func(cells ...string) { rows.WriteString("| " + strings.Join(cells, "\t| ") + "\t|\n") }
	header := []string{"Workload", "Scheduler", "Runs", "Pods/s", "× stock", "Total s", "Algorithm ms", "PostFilter ms", "Peak MiB", "Skew", "Fullest", "Target"}
	row(header...)
	row(slices.Repeat([]string{"---"}, len(header))...)

	for _, w := range workloads {
		runsOf := func(v variant) []result {
			return slices.DeleteFunc(slices.Clone(results), func(r result) bool { return r.Workload != w.name || r.Variant != v })
		}
		title := w.name
		for _, v := range w.variants {
			runs := runsOf(v)
			if len(runs) == 0 {
				continue
			}
			cell := func(format string, of func(result) float64) string { return orBlank(format, median(figures(runs, of))) }
			var verdicts []string
			if v == evenkeel && judge {
				for _, t := range w.targets {
					verdicts = append(verdicts, t.verdict(ratios(runs, runsOf(stock), t.measure)))
				}
			}
			row(title, string(v), fmt.Sprint(len(runs)),
				cell("%.0f", throughput.of),
				orBlank("%.2f", median(ratios(runs, runsOf(stock), throughput))),
				cell("%.1f", totalTime.of),
				cell("%.2f", func(r result) float64 { return r.AlgorithmMS }),
				cell("%.2f", postFilterTime.of),
				cell("%.0f", func(r result) float64 { return max(r.PeakHeapMiB, r.PeakRSSMiB) }),
				cell("%.0f", func(r result) float64 { return r.Skew }),
				cell("%.0f", func(r result) float64 { return r.Fullest }),
				strings.Join(verdicts, "; "))
			title = ""
		}
	}

	table := tabwriter.NewWriter(out, 0, 0, 1, ' ', 0)
	if _, err := io.WriteString(table, rows.String()); err != nil {
		return err
	}
	return table.Flush()
}

func (t target) verdict(ratios []float64) string {
	if len(ratios) == 0 {
		return t.name + " not compared"
	}
	got := median(ratios)
	relation, met := "≥", got >= t.ratio
	if t.ceiling {
		relation, met = "≤", got <= t.ratio
	}
	word := "MISSED"
	if met {
		word = "met"
	}
	return fmt.Sprintf("%s: %s %.2f× (%.2f to %.2f), wanted %s %.2f×", word, t.name, got, slices.Min(ratios), slices.Max(ratios), relation, t.ratio)
}

// ratios compares each run with the stock run of its round.
func ratios(runs, stockRuns []result, m measure) []float64 {
	var all []float64
	for i := range min(len(runs), len(stockRuns)) {
		if figure, base := m.of(runs[i]), m.of(stockRuns[i]); figure > 0 && base > 0 {
			all = append(all, figure/base)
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
