package explain

// Report is the answer for one pod.
type Report struct {
	// Pod is NAMESPACE/NAME.
	Pod           string `json:"pod"`
	SchedulerName string `json:"schedulerName"`
	State         State  `json:"state"`
	// Node is where the pod is bound.
	Node          string            `json:"node,omitempty"`
	NominatedNode string            `json:"nominatedNode,omitempty"`
	Priority      int32             `json:"priority"`
	Requests      map[string]string `json:"requests"`
	// Recorded is the message that the pod's scheduler last left on it.
	Recorded string `json:"recorded,omitempty"`

	Judgement
	// Other is set for a pod of default-scheduler where the configuration has no such profile. One of
	// the two judgements is then by Evenkeel's rules, and one by the stock scheduler's.
	Other *Judgement `json:"other,omitempty"`
	// Notes say what the answer rests on, and what could not be read.
	Notes []string `json:"notes"`
}

// State is how far a pod has come.
type State string

// A pod is Bound from when it has a node, whatever its containers do.
const (
	Pending  State = "pending"
	Bound    State = "bound"
	Finished State = "finished"
)

// Rules says whose plugins judged.
type Rules string

// The rules are those of a profile of the configuration, or kube-scheduler's defaults.
const (
	Evenkeel Rules = "evenkeel"
	Stock    Rules = "stock"
)

// Verdict is what the scheduler would do with the pod now.
type Verdict string

const (
	// Fits means that a node takes the pod as it is.
	Fits Verdict = "fits"
	// Preempts means that the pod gets a node by evicting others.
	Preempts Verdict = "preempts"
	// Waits means that it gets one once pods there have left or started, with no more evictions. A pod that
	// waits for its siblings has no node yet.
	Waits Verdict = "waits"
	// Gated means that the scheduler does not try the pod yet.
	Gated Verdict = "gated"
	// Unschedulable means that no node takes the pod, and preemption does not help.
	Unschedulable Verdict = "unschedulable"
)

// Judgement is what one profile makes of the pod. A pod that has a node is first taken off it.
type Judgement struct {
	Rules   Rules   `json:"rules"`
	Profile string  `json:"profile,omitempty"`
	Verdict Verdict `json:"verdict"`
	Summary string  `json:"summary"`
	// Target is the node that the pod would go to.
	Target    string `json:"target,omitempty"`
	NodeCount int    `json:"nodeCount"`
	// Blockers are the failures that hold on every node.
	Blockers []Failure `json:"blockers"`
	// Feasible are the nodes that take the pod, best first. Groups have all others, nearest miss first.
	Feasible []Candidate `json:"feasible"`
	Groups   []Group     `json:"groups"`
	Spread   []Spread    `json:"spread,omitempty"`
	// Changes would each let the pod in, smallest first.
	Changes    []Change    `json:"changes"`
	Preemption *Preemption `json:"preemption,omitempty"`
}

// Candidate is a node that takes the pod.
type Candidate struct {
	Node string `json:"node"`
	// Score is the sum of Scores, which are weighted, by plugin.
	Score  int64            `json:"score"`
	Scores map[string]int64 `json:"scores"`
}

// Group is the nodes that are refused for the same reasons. A Group without reasons has the nodes on which only
// the Blockers fail.
type Group struct {
	Reasons []string `json:"reasons"`
	// Nodes are nearest miss first.
	Nodes []Miss `json:"nodes"`
}

// Miss is a refused node, with all its failures.
type Miss struct {
	Node     string    `json:"node"`
	Failures []Failure `json:"failures"`
}

// Failure is one reason for which a filter refuses the pod.
type Failure struct {
	// Filter is the plugin's name.
	Filter string `json:"filter"`
	// Reason is the same on all nodes of a group, and Message has this node's numbers.
	Reason  string `json:"reason"`
	Message string `json:"message"`

	// gap is how far the node is from passing, such as the share of a request that does not fit. It is 0 if
	// waiting is enough, and 1 for a failure that has no degrees, such as a taint.
	gap float64
	// duplicate marks a failure that only repeats another of the same node.
	duplicate bool
	// fixes are the edits that may each remove the failure, the most natural first.
	fixes []edit
}

// Spread is how the pods that one topology spread constraint counts are spread.
type Spread struct {
	TopologyKey string `json:"topologyKey"`
	MaxSkew     int    `json:"maxSkew"`
	Hard        bool   `json:"hard"`
	// Domains has the pods in each domain that counts.
	Domains map[string]int `json:"domains"`
}

// Change is a set of steps after which the pod has a node.
type Change struct {
	Steps []Step `json:"steps"`
	// Node then takes the pod, as one of NodeCount.
	Node      string `json:"node"`
	NodeCount int    `json:"nodeCount"`
	// Verified is true if the filters passed the pod with all the steps taken. It is false if a step cannot be
	// tried: binding a volume, for one, is checked only by leaving the volume out.
	Verified bool `json:"verified"`
}

// Step is one thing to do.
type Step struct {
	Text string `json:"text"`
	// Command is a shell command that takes the step, if there is one.
	Command string `json:"command,omitempty"`
}

// Preemption is the decision of the profile's preemption plugin.
type Preemption struct {
	Plugin string `json:"plugin,omitempty"`
	// Message is in the plugin's words.
	Message string `json:"message"`
	// Node is empty if the pod cannot preempt.
	Node    string   `json:"node,omitempty"`
	Victims []Victim `json:"victims"`
	// Leaving are the terminating pods whose room the pod counts on.
	Leaving []string `json:"leaving,omitempty"`
	// Budgets and PriorityClasses protect the pods that are in the way.
	Budgets         []string `json:"budgets,omitempty"`
	PriorityClasses []string `json:"priorityClasses,omitempty"`
	// Obstacles give the numbers behind what stops it.
	Obstacles []string `json:"obstacles,omitempty"`
	// Unblock is a change with which the plugin does find victims.
	Unblock string `json:"unblock,omitempty"`
}

// Victim is a pod that would be evicted.
type Victim struct {
	Pod         string `json:"pod"`
	Priority    int32  `json:"priority"`
	Placeholder bool   `json:"placeholder,omitempty"`
}
