package main

// suite is a package under upstream's test/integration/scheduler.
type suite struct {
	Dir string
	// evidence is what Evenkeel's plugins must be seen to do in a run of the whole suite.
	evidence []string
	// Tests are the package's test functions, as extract finds them.
	Tests []string
}

const (
	spreadFilters  = "TaintAwareSpread/Filter"
	spreadScores   = "TaintAwareSpread/Score"
	taintsFilter   = "EvenkeelTaintToleration/Filter"
	taintsScore    = "EvenkeelTaintToleration/Score"
	densityFilters = "PodDensity/Filter"
	evicts         = "LeastHarmPreemption/Evict"
)

func allSuites() []suite {
	return []suite{
		{Dir: "filters", evidence: []string{spreadFilters, taintsFilter, densityFilters}},
		{Dir: "scoring", evidence: []string{spreadScores, taintsScore}},
		{Dir: "preemption", evidence: []string{evicts}},
		{Dir: "preemption/misc", evidence: []string{evicts}},
		{Dir: "preemption/nominatednodename", evidence: []string{evicts}},
		{Dir: "preemption/podgroup", evidence: []string{evicts}},
		{Dir: "queueing", evidence: []string{spreadFilters, taintsFilter}},
		{Dir: "nominated_node_name", evidence: []string{evicts}},
		{Dir: "extender", evidence: []string{densityFilters}},
		{Dir: "plugins", evidence: []string{densityFilters, evicts}},
	}
}
