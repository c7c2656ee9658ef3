package offline

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/go-logr/logr"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	fwk "k8s.io/kube-scheduler/framework"
	corev1defaults "k8s.io/kubernetes/pkg/apis/core/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	"evenkeel.dev/evenkeel/internal/placement/harm"
	"evenkeel.dev/evenkeel/internal/placement/priority"
	"evenkeel.dev/evenkeel/pkg/plugins/preemption"
	"evenkeel.dev/evenkeel/pkg/plugins/spread"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

// copiesPerCycle is how many copies are added to one cycle's state before a new cycle begins. Each copy makes
// the next cost more, and a new cycle may cost a walk over all pods.
const copiesPerCycle = 256

// Room is how many more copies of a pod the cluster holds.
type Room struct {
	// Copies includes OnPlaceholders, which fit only once placeholders have been evicted.
	Copies, OnPlaceholders int
	// Obstacles say why the next copy would not fit, commonest first. It is empty if the limit was reached.
	Obstacles []Obstacle
}

// Obstacle is a reason, in a filter's words, and the number of nodes that are first refused for it.
type Obstacle struct {
	Plugin, Reason string
	Nodes          int
}

// Room places copies of a pod by the real filters until there are limit of them or the next fits
// nowhere, and takes them off again. The pod may be a bare template, or one of a workload's pods.
//
// The room of placeholders counts if the pod may preempt them, their preemption toleration included; that of other pods does
// not. maxStarting, which only delays a pod, is left out, and so are the volumes and devices that
// each replica has made for it.
func (p *Profile) Room(ctx context.Context, pod *v1.Pod, limit int) (room Room, err error) {
	if limit <= 0 || len(p.scheduler.Nodes()) == 0 {
		return Room{}, nil
	}
	f := &roomSearch{ctx: ctx, profile: p, pod: p.scheduler.replicaOf(pod), limit: limit, refusals: map[string]*fwk.Status{}}
	defer func() { err = errors.Join(err, p.scheduler.undo(f.log)) }()
	if err := f.begin(); err != nil {
		return Room{}, err
	}
	nodes := slices.Clone(p.scheduler.Nodes())
	open, err := f.fill(nodes)
	if err != nil {
		return Room{}, err
	}
	free := f.copies
	if f.copies < limit && priority.MayPreempt(f.pod) && p.preempter() != nil {
		if _, err := f.fill(f.reopen(open)); err != nil {
			return Room{}, err
		}
	}
	room = Room{Copies: f.copies, OnPlaceholders: f.copies - free}
	if f.copies < limit {
		room.Obstacles = obstaclesOf(f.refusals)
	}
	return room, nil
}

// replicaOf returns a new pod like this one, as admission would store it.
func (s *Scheduler) replicaOf(original *v1.Pod) *v1.Pod {
	pod := &v1.Pod{ObjectMeta: *original.ObjectMeta.DeepCopy(), Spec: *original.Spec.DeepCopy()}
	corev1defaults.SetObjectDefaults_Pod(pod)
	pod.UID, pod.DeletionTimestamp, pod.Spec.NodeName, pod.Spec.SchedulingGates = "replica", nil, "", nil
	// Soft constraints never limit the number of copies. Making them a score saves counting them for each copy.
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, wellknown.SoftSpreadAnnotation, string(spread.Score))

	pod.Spec.Volumes = slices.DeleteFunc(pod.Spec.Volumes, func(v v1.Volume) bool {
		// A StatefulSet's claim is named after its pod.
		return v.Ephemeral != nil || v.PersistentVolumeClaim != nil && strings.HasSuffix(v.PersistentVolumeClaim.ClaimName, "-"+pod.Name) && snapshot.HasController(pod, "StatefulSet")
	})
	pod.Spec.ResourceClaims = slices.DeleteFunc(pod.Spec.ResourceClaims, func(c v1.PodResourceClaim) bool { return c.ResourceClaimTemplateName != nil })
	priority.NewClasses(s.cluster.PriorityClasses).Admit(&pod.Spec)
	return pod
}

// roomSearch is the state of one call of Room.
type roomSearch struct {
	ctx           context.Context
	profile       *Profile
	pod           *v1.Pod
	copies, limit int
	// refusals has each node's last refusal.
	refusals map[string]*fwk.Status
	// evictable are the placeholders that may still make way, by node.
	evictable map[string][]fwk.PodInfo

	// pending has the changes that the scheduler's cache has not seen yet. They are already in the cycle's
	// state, and in nodeCopies, the changed copies of nodes.
	cycle      *Cycle
	nodeCopies map[string]fwk.NodeInfo
	pending    Change
	log        undoLog
}

// begin brings the cluster up to date, and starts a new cycle on it.
func (f *roomSearch) begin() error {
	if err := f.profile.scheduler.apply(f.pending, &f.log); err != nil {
		return err
	}
	f.cycle, f.nodeCopies, f.pending = f.profile.Begin(f.ctx, f.pod), map[string]fwk.NodeInfo{}, Change{}
	// Adding and removing a pod marks the cycle as a preemption dry run, in which PodDensity ignores
	// maxStarting.
	node, c := f.profile.scheduler.Nodes()[0], f.cycle
	info := f.newCopy(node)
	return errors.Join(
		f.profile.framework.RunPreFilterExtensionAddPod(c.ctx, c.hard, f.pod, info, node).AsError(),
		f.profile.framework.RunPreFilterExtensionRemovePod(c.ctx, c.hard, f.pod, info, node).AsError())
}

func (f *roomSearch) newCopy(node fwk.NodeInfo) fwk.PodInfo {
	pod := *f.pod
	pod.UID, pod.Spec.NodeName = types.UID("replica-"+strconv.Itoa(f.copies)), node.Node().Name
	// A term that does not parse has already made PreFilter refuse the pod.
	info, _ := framework.NewPodInfo(&pod)
	return info
}

// fill places one copy on each open node in turn, until a round places none. A node drops out at its first
// refusal, unless that is for skew, which copies elsewhere can lift. It returns the nodes still open.
func (f *roomSearch) fill(open []fwk.NodeInfo) ([]fwk.NodeInfo, error) {
	for before := -1; before < f.copies; {
		before = f.copies
		kept := open[:0]
		for _, node := range open {
			if f.copies == f.limit {
				return nil, nil
			}
			status, err := f.offer(node)
			if err != nil {
				return nil, err
			}
			if status.IsSuccess() || isSkew(status) {
				kept = append(kept, node)
			}
		}
		open = kept
		if err := f.ctx.Err(); err != nil {
			return nil, err
		}
	}
	return open, nil
}

func isSkew(status *fwk.Status) bool {
	return status.Code() == fwk.Unschedulable && (status.Plugin() == spread.Name || status.Plugin() == names.PodTopologySpread)
}

// offer puts a copy on the node, or else returns why not.
func (f *roomSearch) offer(node fwk.NodeInfo) (*fwk.Status, error) {
	name, c := node.Node().Name, f.cycle
	for _, placeholder := range f.evictable[name] {
		nodeCopy := f.nodeCopy(node)
		if err := errors.Join(nodeCopy.RemovePod(logr.Discard(), placeholder.GetPod()),
			f.profile.framework.RunPreFilterExtensionRemovePod(c.ctx, c.hard, f.pod, placeholder, nodeCopy).AsError()); err != nil {
			return nil, err
		}
		f.pending.Without = append(f.pending.Without, placeholder.GetPod())
	}
	delete(f.evictable, name)

	if nodeCopy := f.nodeCopies[name]; nodeCopy != nil {
		node = nodeCopy
	}
	if status := c.Refusal(node); !status.IsSuccess() {
		f.refusals[name] = status
		return status, nil
	}
	nodeCopy, info := f.nodeCopy(node), f.newCopy(node)
	nodeCopy.AddPodInfo(info)
	f.copies++
	f.pending.With = append(f.pending.With, info.GetPod())
	// PodTopologySpread's AddPod is exact only for additions to one domain, so it needs a new cycle for each
	// copy.
	if len(f.pending.With) == copiesPerCycle || f.profile.plugins[names.PodTopologySpread] != nil && !c.hard.GetSkipFilterPlugins().Has(names.PodTopologySpread) {
		return nil, f.begin()
	}
	return nil, f.profile.framework.RunPreFilterExtensionAddPod(c.ctx, c.hard, f.pod, info, nodeCopy).AsError()
}

func (f *roomSearch) nodeCopy(node fwk.NodeInfo) fwk.NodeInfo {
	name := node.Node().Name
	if f.nodeCopies[name] == nil {
		f.nodeCopies[name] = node.Snapshot()
	}
	return f.nodeCopies[name]
}

// reopen lets placeholders make way, and adds their nodes to those that are still open.
func (f *roomSearch) reopen(open []fwk.NodeInfo) []fwk.NodeInfo {
	s, priority := f.profile.scheduler, corev1helpers.PodPriority(f.pod)
	tolerations := f.profile.preemptionTolerations()
	f.evictable = map[string][]fwk.PodInfo{}
	for _, node := range s.Nodes() {
		name := node.Node().Name
		for _, placeholder := range s.placeholders[name] {
			_, exempt := tolerations.Exempt(placeholder.GetPod(), priority, s.Now)
			if !exempt && corev1helpers.PodPriority(placeholder.GetPod()) < priority && f.refusals[name].Code() == fwk.Unschedulable {
				f.evictable[name] = append(f.evictable[name], placeholder)
			}
		}
		if len(f.evictable[name]) > 0 && !isSkew(f.refusals[name]) {
			open = append(open, node)
		}
	}
	if len(f.evictable) == 0 {
		return nil
	}
	return open
}

// preemptionTolerations returns those that the profile's preemption heeds. The stock plugin heeds none.
func (p *Profile) preemptionTolerations() harm.Tolerations {
	all := harm.Tolerations{}
	if p.Preempter() == preemption.Name {
		for _, class := range p.scheduler.cluster.PriorityClasses {
			_ = all.Add(class) // As in the plugin, a class with a malformed annotation tolerates nothing.
		}
	}
	return all
}

func placeholdersOn(nodes []fwk.NodeInfo) map[string][]fwk.PodInfo {
	byNode := map[string][]fwk.PodInfo{}
	for _, node := range nodes {
		for _, pod := range node.GetPods() {
			if harm.IsPlaceholder(pod.GetPod()) {
				byNode[node.Node().Name] = append(byNode[node.Node().Name], pod)
			}
		}
	}
	return byNode
}

func obstaclesOf(refusals map[string]*fwk.Status) []Obstacle {
	nodes := map[Obstacle]int{}
	for _, status := range refusals {
		for _, reason := range status.Reasons() {
			nodes[Obstacle{Plugin: status.Plugin(), Reason: reason}]++
		}
	}
	obstacles := slices.Collect(maps.Keys(nodes))
	for i := range obstacles {
		obstacles[i].Nodes = nodes[obstacles[i]]
	}
	slices.SortFunc(obstacles, func(a, b Obstacle) int {
		return cmp.Or(cmp.Compare(b.Nodes, a.Nodes), cmp.Compare(a.Reason, b.Reason), cmp.Compare(a.Plugin, b.Plugin))
	})
	return obstacles
}
