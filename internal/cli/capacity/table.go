package capacity

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"evenkeel.dev/evenkeel/internal/cli/model"
	"evenkeel.dev/evenkeel/internal/cli/output"
	"evenkeel.dev/evenkeel/internal/phrase"
)

// maxListed is how many workloads the table names in each list.
const maxListed = 8

// WriteTable writes the count, the pools, and what no count helps.
func WriteTable(w io.Writer, r Report) error {
	var text strings.Builder
	text.WriteString(output.Paragraph(r.headline()))
	if r.Stock != nil {
		text.WriteString(output.Paragraph("Under stock: " + r.Stock.headline()))
	}
	text.WriteString("\n" + r.table())
	writeShortfalls(&text, "No node of any pool holds these pods, so the count leaves them out:", r.Unplaced, func(s Shortfall) string {
		return phrase.Count(s.Pods, "pod")
	})
	writeShortfalls(&text, "More nodes do not bring these pods back:", r.Stranded, func(s Shortfall) string {
		if s.Down {
			return fmt.Sprintf("down without %s %s", r.Survive, s.Lost)
		}
		return fmt.Sprintf("%s short without %s %s", phrase.Count(s.Pods, "pod"), r.Survive, s.Lost)
	})
	if r.Grow != nil {
		text.WriteString("\n" + output.Paragraph(r.Grow.describe()))
		if r.Stock != nil {
			text.WriteString(output.Paragraph("Under stock: " + r.Stock.Grow.describe()))
		}
	}
	text.WriteString("\n" + r.Config.String())
	for _, note := range r.Notes {
		text.WriteString(output.Paragraph("Note: " + note))
	}
	_, err := io.WriteString(w, text.String())
	return err
}

func podsIn(shortfalls []Shortfall) (pods int) {
	for _, s := range shortfalls {
		pods += s.Pods
	}
	return pods
}

func (r *Run) headline() string {
	text := fmt.Sprintf("%s needed for %s", phrase.Count(r.Needed, "node"), phrase.Count(r.Pods, "pod"))
	if r.Survive != "" {
		text += fmt.Sprintf(", %d of them to survive the loss of a %s", r.Spare, r.Survive)
	}
	text += fmt.Sprintf(". The cluster has %d. Lower bound: %d.", r.Nodes, r.LowerBound)
	if unplaced := podsIn(r.Unplaced); unplaced > 0 {
		text += fmt.Sprintf(" No node holds %s.", phrase.Count(unplaced, "pod"))
	}
	if len(r.Stranded) > 0 {
		text += fmt.Sprintf(" The loss still stops pods of %s.", phrase.Count(len(r.Stranded), "workload"))
	}
	return text
}

func (r *Run) table() string {
	rows := [][]string{{"POOL", "NOW", "NEEDED", "LIMITED BY", "CPU", "MEMORY", "CAPS", "BY ZONE"}}
	for _, pool := range r.Pools {
		row := []string{pool.Name, strconv.Itoa(pool.Nodes), strconv.Itoa(pool.Needed)}
		if pool.Spare > 0 {
			row[2] += fmt.Sprintf(" (%d spare)", pool.Spare)
		}
		if pool.Needed > 0 {
			zones := phrase.ListFunc(slices.Sorted(maps.Keys(pool.Zones)), 6, func(zone string) string { return fmt.Sprintf("%s: %d", zone, pool.Zones[zone]) })
			percent := func(n int) string { return strconv.Itoa(n) + "%" }
			row = append(row, cmp.Or(string(pool.LimitedBy), "-"), percent(pool.CPUPercent), percent(pool.MemoryPercent), percent(pool.CapsPercent), zones)
		}
		rows = append(rows, row)
	}
	return output.Table(rows)
}

func writeShortfalls(text *strings.Builder, title string, all []Shortfall, size func(Shortfall) string) {
	if len(all) == 0 {
		return
	}
	text.WriteString("\n" + title + "\n")
	for _, s := range all[:min(len(all), maxListed)] {
		text.WriteString(output.Paragraph(fmt.Sprintf("%s, %s: %s.", s.ID, size(s), s.Cause)))
	}
	if len(all) > maxListed {
		fmt.Fprintf(text, "... and %d more, which -o json shows.\n", len(all)-maxListed)
	}
}

func (g *Growth) describe() string {
	text := fmt.Sprintf("%s has %s, and room for %d more today", g.ID, phrase.Count(g.Replicas, "replica"), g.More)
	if g.OnPlaceholders > 0 {
		text += fmt.Sprintf(", %d of them in the place of placeholders", g.OnPlaceholders)
	}
	if len(g.Obstacles) == 0 {
		return text + ", where the count stops."
	}
	nodes := map[string]int{}
	for _, obstacle := range g.Obstacles {
		nodes[obstacle.Reason] += obstacle.Nodes
	}
	return text + ". Then: " + model.DescribeReasons(nodes) + "."
}
