package capacity

import (
	"evenkeel.dev/evenkeel/internal/cli/input"
	"evenkeel.dev/evenkeel/internal/cli/model"
)

// Report is the command's result: that for Evenkeel, and with --compare that for stock.
type Report struct {
	Config input.Origin `json:"config"`
	Run
	Stock *Run `json:"stock,omitempty"`
}

// Run is the result under one scheduler.
type Run struct {
	Scheduler string `json:"scheduler"`
	// Nodes counts those that the cluster has, and Pods the pods to hold, without those that come with a node.
	Nodes int `json:"nodes"`
	Pods  int `json:"pods"`
	// Needed counts the nodes of a placement that was found. No placement has fewer than LowerBound.
	Needed     int `json:"needed"`
	LowerBound int `json:"lowerBound"`
	// LimitedBy is that of the pool that needs most nodes.
	LimitedBy model.Obstacle `json:"limitedBy,omitempty"`
	Survive   Failure        `json:"survive,omitempty"`
	// Spare is how many of Needed are there only to survive.
	Spare int    `json:"spare"`
	Pools []Pool `json:"pools"`
	// Unplaced are the workloads with pods that no node holds, and which Needed therefore leaves out.
	Unplaced []Shortfall `json:"unplaced,omitempty"`
	// Stranded are those with pods that a failure stops, and that no further node brings back.
	Stranded []Shortfall `json:"stranded,omitempty"`
	Grow     *Growth     `json:"grow,omitempty"`
	// Notes says what was left out or assumed.
	Notes []string `json:"notes,omitempty"`
}

// Pool is one pool's part of a Run.
type Pool struct {
	Name   string `json:"name"`
	Nodes  int    `json:"nodes"`
	Needed int    `json:"needed"`
	Spare  int    `json:"spare"`
	// Zones splits Needed.
	Zones map[string]int `json:"zones,omitempty"`
	// LimitedBy is why the pool cannot do with one node fewer, before any is added to survive.
	LimitedBy model.Obstacle `json:"limitedBy,omitempty"`
	// These are the shares of the needed nodes that are requested, DaemonSet pods aside.
	CPUPercent    int `json:"cpuPercent"`
	MemoryPercent int `json:"memoryPercent"`
	CapsPercent   int `json:"capsPercent"`
}

// Shortfall is pods of one workload that do not run.
type Shortfall struct {
	model.ID
	Pods int `json:"pods"`
	// Lost is the zone or node whose loss stops them, and Down says that no replica is left then.
	Lost  string `json:"lost,omitempty"`
	Down  bool   `json:"down,omitempty"`
	Cause string `json:"cause"`
}

// Growth is the answer to --grow.
type Growth struct {
	model.ID
	Replicas int `json:"replicas"`
	// More is how many further replicas fit today. OnPlaceholders of them evict placeholders.
	More           int `json:"more"`
	OnPlaceholders int `json:"onPlaceholders,omitempty"`
	// Obstacles say why one more would not fit, the commonest first.
	Obstacles []Obstacle `json:"obstacles,omitempty"`
}

// Obstacle is a filter's reason, and how many nodes it refuses.
type Obstacle struct {
	Reason string `json:"reason"`
	Nodes  int    `json:"nodes"`
}
