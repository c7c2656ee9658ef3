// Package audit is `evenkeel audit`. It finds placement trouble in a cluster by the plugins' own rules, and only
// reads. checks.go lists the checks, and says how to add one.
//
// Its terms:
//   - A finding is one fault of one object. Its fix is shell commands or YAML that would remove the fault.
//   - A skip is something that a check lacks the permission or the data to judge. A check passes only if
//     it reports no finding and no skip.
//   - A waiting pod has no node and no scheduling gate, and is neither finished nor terminating.
//   - A scheduler has answered a pod once it has bound it, nominated it or marked it unschedulable.
//   - A rehearsal replaces running pods in the offline scheduler. A fix that would replace some is given only if
//     all of them find a node there.
//   - The signal is the taint that PodDensity puts on a full node, so that an autoscaler adds another.
package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"

	"evenkeel.dev/evenkeel/internal/cli/offline"
	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	"evenkeel.dev/evenkeel/internal/placement/skew"
	"evenkeel.dev/evenkeel/pkg/plugins/density"
)

// Options says how to judge a cluster.
type Options struct {
	// Config comes from plugins.LoadConfig.
	Config *config.KubeSchedulerConfiguration
	// OtherLeases names the lease of each scheduler name that does not hold the one in Config.
	OtherLeases map[string]string
	// Live is nil for a snapshot that was read from files.
	Live *Live
	// Now is the wall clock, read before the cluster was.
	Now time.Time
	// TakenAt, if set, is when a snapshot was taken. Otherwise that is inferred from it.
	TakenAt time.Time
	// Namespace, if set, leaves out the findings and skips in other namespaces.
	Namespace string
	// HighPriority is the least priority that needs a disruption budget.
	HighPriority int32
	FailOn       Severity
}

// Kinds returns what an audit reads from a live cluster.
func Kinds() []snapshot.Kind {
	// The auditor reads these kinds whichever checks there are.
	kinds := append(offline.Kinds(), snapshot.Autoscalers, snapshot.Leases)
	for _, c := range checks {
		kinds = append(kinds, c.needs...)
	}
	slices.Sort(kinds)
	return slices.Compact(kinds)
}

// auditor holds the cluster, and the indexes of it that the checks share.
type auditor struct {
	*snapshot.Cluster
	Options
	clock
	profiles  profiles
	workloads *workloads

	nodeNames  []string
	nodeByName map[string]*v1.Node
	limits     map[*v1.Node]density.Limits
	groups     map[ref]nodeGroup
	podsOnNode map[string][]*v1.Pod
	// waiting and autoscalers have only the objects in Options.Namespace.
	waiting     []*v1.Pod
	autoscalers []*autoscaler

	// explained are the waiting pods, and skewed the workloads, that a check has reported. Later checks pass over
	// them, so that one fault is one finding.
	explained map[*v1.Pod]bool
	skewed    map[*workload]bool
	// trials is what the running check may still spend on rehearsals.
	trials int

	// meter measures skew, and scheduler runs the real filters. They are costly, so each is built on first use.
	meter, readyMeter func() *skew.Meter
	podUsage          func() snapshot.PodUsage
	scheduler         func() (*offline.Scheduler, error)
	coverage          func() coverage
	roomNotKnown      func() error
}

// Run runs every check on the cluster.
func Run(ctx context.Context, cluster *snapshot.Cluster, options Options) (Report, error) {
	a, err := newAuditor(ctx, cluster, options)
	if err != nil {
		return Report{}, err
	}
	report := Report{FailOn: options.FailOn, Findings: []Finding{}, Skipped: []Skip{}}
	if !a.now.Equal(options.Now) {
		report.TakenAt = a.now.UTC().Truncate(time.Second)
	}
	for _, c := range checks {
		r := &recorder{check: c.id, inScope: a.inScope}
		for _, kind := range c.needs {
			if missing := cluster.Missing[kind]; missing != nil {
				r.skipMissing(kind, missing)
			}
		}
		if len(r.skips) == 0 {
			a.renewTrials()
			c.run(a, ctx, r)
		}
		if err := ctx.Err(); err != nil {
			return Report{}, err
		}
		r.addTo(&report)
	}
	return report, nil
}

func newAuditor(ctx context.Context, cluster *snapshot.Cluster, options Options) (*auditor, error) {
	profiles, err := readProfiles(options.Config)
	if err != nil {
		return nil, err
	}
	profiles.otherLeases = options.OtherLeases
	a := &auditor{
		Cluster: cluster, Options: options, profiles: profiles, workloads: findWorkloads(cluster),
		nodeByName: map[string]*v1.Node{}, limits: map[*v1.Node]density.Limits{}, groups: map[ref]nodeGroup{}, podsOnNode: map[string][]*v1.Pod{},
		explained: map[*v1.Pod]bool{}, skewed: map[*workload]bool{},
	}
	switch {
	case options.Live != nil:
		a.clock = clock{now: options.Now, leasesAt: options.Now}
	case !options.TakenAt.IsZero():
		a.clock = clock{now: options.TakenAt, leasesAt: options.TakenAt}
	default:
		a.clock = clockOf(cluster, options.Now)
	}
	for _, node := range cluster.Nodes {
		a.nodeByName[node.Name], a.limits[node] = node, profiles.nodeArgs().Limits(node)
		a.nodeNames = append(a.nodeNames, node.Name)
		group := groupOf(node)
		a.groups[group] = a.groups[group].with(node, a.limits[node].Cap)
	}
	for _, pod := range cluster.Pods {
		if node := pod.Spec.NodeName; node != "" {
			a.podsOnNode[node] = append(a.podsOnNode[node], pod)
		} else if isWaiting(pod) && a.inScope(pod.Namespace) {
			a.waiting = append(a.waiting, pod)
		}
	}
	a.autoscalers = a.findAutoscalers(ctx)
	a.meter = sync.OnceValue(func() *skew.Meter { return newMeter(cluster, cluster.Nodes) })
	a.podUsage = sync.OnceValue(cluster.PodUsage)
	a.readyMeter = sync.OnceValue(a.newReadyMeter)
	a.coverage, a.roomNotKnown = sync.OnceValue(a.newCoverage), sync.OnceValue(a.unknownRoom)
	a.scheduler = sync.OnceValues(func() (*offline.Scheduler, error) {
		scheduler, err := offline.New(ctx, cluster, options.Config)
		if err == nil {
			scheduler.Now = a.now
		}
		return scheduler, err
	})
	return a, nil
}

// explain records that a finding gives the reason why these pods wait.
func (a *auditor) explain(pods ...*v1.Pod) {
	for _, pod := range pods {
		a.explained[pod] = true
	}
}

func (a *auditor) inScope(namespace string) bool {
	return a.Namespace == "" || namespace == "" || namespace == a.Namespace
}

// recorder collects the findings and skips of one check, and drops those outside Options.Namespace.
type recorder struct {
	check    string
	inScope  func(namespace string) bool
	findings []Finding
	skips    []Skip
}

// find records a finding. message is whole sentences with the numbers, and fix.go has the helpers for fix.
func (r *recorder) find(severity Severity, object ref, message string, fix fix) {
	if r.inScope(object.namespace) {
		r.findings = append(r.findings, Finding{Check: r.check, Severity: severity, Object: object.String(), Message: message, Fix: fix.text, FixKind: fix.kind})
	}
}

// skip records a skip that is not about one object. It joins all such reasons into one entry, because JUnit and
// Sonobuoy need a unique name for each.
func (r *recorder) skip(reason string) {
	if i := slices.IndexFunc(r.skips, func(s Skip) bool { return s.Object == "" }); i >= 0 {
		r.skips[i].Reason += "; " + reason
		return
	}
	r.skips = append(r.skips, Skip{Check: r.check, Reason: reason})
}

// skipObject records that the check could not judge one object.
func (r *recorder) skipObject(object ref, reason string) {
	if r.inScope(object.namespace) {
		r.skips = append(r.skips, Skip{Check: r.check, Object: object.String(), Reason: reason})
	}
}

func (r *recorder) skipMissing(kind snapshot.Kind, cause error) { r.skip(whyMissing(kind, cause)) }

func whyMissing(kind snapshot.Kind, cause error) string {
	switch {
	case errors.Is(cause, snapshot.ErrAbsent):
		return fmt.Sprintf("the snapshot holds no %s", kind)
	case apierrors.IsNotFound(cause):
		return fmt.Sprintf("the cluster serves no %s", kind)
	case apierrors.IsForbidden(cause):
		return fmt.Sprintf("no permission to list %s: %v", kind, cause)
	}
	return fmt.Sprintf("cannot list %s: %v", kind, cause)
}

func (r *recorder) addTo(report *Report) {
	status := Passed
	if len(r.findings) > 0 {
		status = Failed
	} else if len(r.skips) > 0 {
		status = Skipped
	}
	slices.SortStableFunc(r.findings, func(a, b Finding) int { return cmp.Compare(a.Object, b.Object) })
	slices.SortStableFunc(r.skips, func(a, b Skip) int { return cmp.Compare(a.Object, b.Object) })
	report.Checks = append(report.Checks, Outcome{Check: r.check, Status: status})
	report.Findings, report.Skipped = append(report.Findings, r.findings...), append(report.Skipped, r.skips...)
}
