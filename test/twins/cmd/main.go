// Command twins is `make twins`: it compares Evenkeel with kube-scheduler over many generated lives of
// a cluster. It exits with status 1 if Evenkeel has a loss that no deliberate trade explains, and
// with 2 for an error.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"evenkeel.dev/evenkeel/test/twins"
)

var (
	seeds    = flag.String("seeds", "1-200", "the seeds to run, as in 1-20,57")
	lifeFile = flag.String("life", "", "a life.yaml to run in place of the seeds")
	jobs     = flag.Int("jobs", min(2*runtime.NumCPU(), 8), "how many control planes run at once")
	shrink   = flag.String("shrink", "unlisted", "which losses to shrink: unlisted, all or none")
	out      = flag.String("out", filepath.Join("bin", "twins"), "the folder in which to save the results and each loss")
	resume   = flag.Bool("resume", false, "keep the results that are in that folder, and skip their seeds")
	rounds   = flag.Int("rounds", 4, "in how many rounds a win or a loss must show")
	verbose  = flag.Bool("v", false, "tell every life step by step, and not only the unlisted or shrunk losses")
	isWorker = flag.Bool("worker", false, "internal: judge the lives on standard input")
	settings []twins.Setting
)

var errUnlisted = errors.New("there are losses that no listed trade explains")

func main() {
	flag.Func("set", "an arg for Evenkeel, as in TaintAwareSpread.perRevision=false; the value is JSON", addSetting)
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "twins:", err)
		if errors.Is(err, errUnlisted) {
			os.Exit(1)
		}
		os.Exit(2)
	}
}

func addSetting(text string) error {
	name, value, hasValue := strings.Cut(text, "=")
	plugin, arg, hasArg := strings.Cut(name, ".")
	if !hasValue || !hasArg {
		return errors.New("want PLUGIN.ARG=VALUE")
	}
	settings = append(settings, twins.Setting{Plugin: plugin, Arg: arg, Value: value})
	return nil
}

func run(ctx context.Context) error {
	switch {
	case flag.NArg() > 0:
		return fmt.Errorf("unexpected argument %q", flag.Arg(0))
	case !slices.Contains([]string{"unlisted", "all", "none"}, *shrink):
		return fmt.Errorf("-shrink is %q; it must be unlisted, all or none", *shrink)
	case *jobs < 1:
		return fmt.Errorf("-jobs is %d; it must be at least 1", *jobs)
	case *rounds < 1:
		return fmt.Errorf("-rounds is %d; it must be at least 1", *rounds)
	case *isWorker:
		return work(ctx)
	}
	lives, err := chosenLives()
	if err != nil {
		return err
	}
	done, err := twins.OpenJournal(*out, *resume)
	if err != nil {
		return err
	}
	err = distribute(ctx, slices.DeleteFunc(lives, done.Has), func(r twins.Result) error { return errors.Join(done.Add(r), report(r)) })
	err = errors.Join(err, done.Close())
	fmt.Printf("\n%s\n", twins.Summary(done.Results))
	if err == nil && slices.ContainsFunc(done.Results, func(r twins.Result) bool { return r.Verdict() == twins.UnlistedLoss }) {
		return errUnlisted
	}
	return err
}

func chosenLives() ([]twins.Life, error) {
	if *lifeFile != "" {
		life, err := twins.Load(*lifeFile)
		return []twins.Life{life}, err
	}
	var lives []twins.Life
	for span := range strings.SplitSeq(*seeds, ",") {
		from, to, isRange := strings.Cut(span, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(from, 10, 32)
		last, lastErr := strconv.ParseUint(to, 10, 32)
		if firstErr != nil || lastErr != nil || last < first {
			return nil, fmt.Errorf("-seeds: %q is neither a number nor a range such as 1-20", span)
		}
		for seed := first; seed <= last; seed++ {
			lives = append(lives, twins.Generate(seed))
		}
	}
	return lives, nil
}

// report prints a result, and saves it if it is a loss.
func report(r twins.Result) error {
	switch {
	case r.Shrunk != nil:
		fmt.Printf("%s\nshrunk to %s\n", r.Headline(), r.Shrunk)
		r = *r.Shrunk
	case *verbose || r.Verdict() == twins.UnlistedLoss:
		fmt.Println(r)
	default:
		fmt.Println(r.Headline())
	}
	if len(r.Losses) == 0 {
		return nil
	}
	dir := filepath.Join(*out, fmt.Sprint("seed-", r.Life.Seed))
	if r.Verdict() == twins.UnlistedLoss {
		fmt.Printf("  replay: make twins TWINS='-life %s'\n", filepath.Join(dir, "life.yaml"))
	}
	return r.Life.Save(dir)
}
