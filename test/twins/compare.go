package twins

import (
	"context"
	"fmt"
	"slices"
)

// Scheduler is one of the twins.
type Scheduler string

// The twins.
const (
	Stock    Scheduler = "stock"
	Evenkeel Scheduler = "evenkeel"
)

// Runner takes a scheduler with that configuration file through the steps, on an empty cluster.
type Runner func(ctx context.Context, scheduler Scheduler, configFile []byte, steps []Step) (End, error)

// Judge compares the schedulers. A round is one run of each.
type Judge struct {
	Run Runner
	// LossRounds is in how many rounds Evenkeel must do worse for a loss.
	LossRounds int
	// WinRounds is the same for a win.
	WinRounds int
	// Settings are given to Evenkeel in every run.
	Settings []Setting
}

// Verdict is how a life came out for Evenkeel.
type Verdict string

// The verdicts. A life with any loss is no win.
const (
	Win          Verdict = "win"
	Tie          Verdict = "tie"
	ListedLoss   Verdict = "listed loss"
	UnlistedLoss Verdict = "unlisted loss"
)

// Runs are the runs of one life under one scheduler.
type Runs struct {
	Scores []Score `json:"scores"`
	// Trace is that of the first.
	Trace []string `json:"trace"`
}

func (r Runs) of(harm Harm) []int {
	amounts := make([]int, len(r.Scores))
	for i, score := range r.Scores {
		amounts[i] = score[harm]
	}
	return amounts
}

// Loss is a harm of which Evenkeel's best run had more than stock's worst.
type Loss struct {
	Harm Harm `json:"harm"`
	// Trade names the deliberate difference that explains it, or is empty.
	Trade string `json:"trade,omitempty"`
}

// Result is the comparison of one life.
type Result struct {
	Life     Life   `json:"life"`
	Stock    Runs   `json:"stock"`
	Evenkeel Runs   `json:"evenkeel"`
	Losses   []Loss `json:"losses,omitempty"`
	// Shrunk is a smaller life with the same loss, if one was looked for.
	Shrunk *Result `json:"shrunk,omitempty"`
}

// Verdict sums the result up.
func (r Result) Verdict() Verdict {
	switch {
	case slices.ContainsFunc(r.Losses, unlisted):
		return UnlistedLoss
	case len(r.Losses) > 0:
		return ListedLoss
	case len(alwaysMore(r.Stock, r.Evenkeel)) > 0:
		return Win
	}
	return Tie
}

func unlisted(loss Loss) bool { return loss.Trade == "" }

// alwaysMore returns the harms of which every run of a has more than any run of b.
func alwaysMore(a, b Runs) []Harm {
	var more []Harm
	for _, harm := range harms {
		if slices.Min(a.of(harm.name)) > slices.Max(b.of(harm.name)) {
			more = append(more, harm.name)
		}
	}
	return more
}

// Compare runs rounds for as long as one scheduler does worse than the other, up to the limits, and
// then looks for the trade behind each loss.
func (j Judge) Compare(ctx context.Context, life Life) (Result, error) {
	r := Result{Life: life}
	for round := 1; ; round++ {
		if err := j.addRound(ctx, &r); err != nil {
			return r, err
		}
		if r.Verdict() == Tie || round >= j.LossRounds || r.Verdict() == Win && round >= j.WinRounds {
			return r, j.findTrades(ctx, &r)
		}
	}
}

func (j Judge) addRound(ctx context.Context, r *Result) error {
	if err := j.addRun(ctx, r.Life, Evenkeel, &r.Evenkeel, remedy{}); err != nil {
		return err
	}
	return j.finishRound(ctx, r)
}

// finishRound runs stock, after Evenkeel has run.
func (j Judge) finishRound(ctx context.Context, r *Result) error {
	if err := j.addRun(ctx, r.Life, Stock, &r.Stock, remedy{}); err != nil {
		return err
	}
	r.Losses = nil
	for _, harm := range alwaysMore(r.Evenkeel, r.Stock) {
		r.Losses = append(r.Losses, Loss{Harm: harm})
	}
	return nil
}

func (j Judge) addRun(ctx context.Context, life Life, scheduler Scheduler, runs *Runs, change remedy) error {
	var settings []Setting
	if scheduler == Evenkeel {
		settings = slices.Concat(j.Settings, change.settings)
	}
	changed := change.applyTo(life)
	configFile, err := changed.Config.File(settings...)
	if err != nil {
		return err
	}
	script, err := changed.Script(len(runs.Scores))
	if err != nil {
		return fmt.Errorf("seed %d: %w", life.Seed, err)
	}
	end, err := j.Run(ctx, scheduler, configFile, script.Steps)
	if err != nil {
		return fmt.Errorf("seed %d under %s: %w", life.Seed, scheduler, err)
	}
	if len(runs.Scores) == 0 {
		runs.Trace = end.Trace
	}
	// Skew is judged by the constraints as they were before the change.
	for i, w := range script.Wanted {
		script.Wanted[i].Spread = life.Workloads[slices.IndexFunc(life.Workloads, named(w.Name))].Spread
	}
	runs.Scores = append(runs.Scores, ending{End: end, config: life.Config, wanted: script.Wanted}.score())
	return nil
}

// findTrades tries, for each loss, each trade that applies, and then all of them together.
func (j Judge) findTrades(ctx context.Context, r *Result) error {
	restored := map[string]*Runs{}
	for i, loss := range r.Losses {
		for _, t := range tradesFor(*r, loss.Harm) {
			if restored[t.name] == nil {
				restored[t.name] = &Runs{}
			}
			vanishes, err := j.vanishes(ctx, *r, loss.Harm, t, restored[t.name])
			if err != nil {
				return err
			}
			if vanishes {
				r.Losses[i].Trade = t.name
				break
			}
		}
	}
	return nil
}

// vanishes reports whether, with the trade undone, Evenkeel is within stock's range in two of three
// runs. It adds to runs those that it lacks.
func (j Judge) vanishes(ctx context.Context, r Result, harm Harm, t trade, runs *Runs) (bool, error) {
	const majority = 2
	within, beyond := 0, 0
	for i := 0; within < majority && beyond < majority; i++ {
		if i == len(runs.Scores) {
			if err := j.addRun(ctx, r.Life, Evenkeel, runs, t.restore); err != nil {
				return false, err
			}
		}
		if runs.Scores[i][harm] <= slices.Max(r.Stock.of(harm)) {
			within++
		} else {
			beyond++
		}
	}
	return within == majority, nil
}
