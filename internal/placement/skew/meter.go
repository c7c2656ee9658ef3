package skew

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/klog/v2"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/feature"
	"k8s.io/utils/ptr"
)

// Skew is how the pods that one constraint selects lie over its domains.
type Skew struct {
	// Index is the constraint's place in the pod's spec, or -1 for one of the args' defaultConstraints.
	Index       int
	TopologyKey string
	MaxSkew     int32
	Hard        bool
	// Selector is the constraint's. Under perRevision, Usable leaves out of a soft constraint the
	// pods that a rollout is replacing.
	Selector labels.Selector
	// Usable is over the domains that the pod can use. An explicit Ignore makes no tainted node
	// usable, so here it is taken as unset.
	Usable Distribution
	// AsWritten is what kube-scheduler counts: all revisions, and tainted nodes unless the spec says Honor.
	AsWritten Distribution
}

// Distribution is the number of pods in each domain.
type Distribution struct {
	// Domains is the number of domains, empty ones included.
	Domains int
	// Pods is by the value of the topology key. It leaves out empty domains.
	Pods map[string]int32
	// Fullest holds Most pods and Emptiest holds Least. Of equals, they are the first in the order of the nodes.
	Fullest, Emptiest string
	Most, Least       int32
	// Skew is Most less Least. With fewer domains than minDomains it is Most, as Kubernetes defines it.
	Skew int32
}

// Meter measures skew on a fixed set of nodes and pods, by the plugin's rules. It indexes the pods
// once, so a measurement costs about as much as the workload has pods. It is not safe for concurrent use.
type Meter struct {
	// DefaultSelector gives the selector of a pod that falls under the args' defaultConstraints, as
	// upstream's helper of that name does. If it is nil, such a pod has no constraints.
	DefaultSelector func(*v1.Pod) labels.Selector
	Rollouts        Rollouts

	features feature.Features
	index    *index
	// domainNames has the topology key's values, by domainID.
	domainNames map[*domainMap][]string
}

// NewMeter counts the pods that are bound to one of the nodes, and are neither terminating nor finished.
func NewMeter(nodes []*v1.Node, pods []*v1.Pod) *Meter {
	ix := newIndex()
	ix.resize(len(nodes))
	for position, node := range nodes {
		entry := &nodeEntry{node: node, position: position}
		ix.nodes[position], ix.byName[node.Name] = entry, entry
		ix.columns.change(position, node)
	}
	for _, pod := range pods {
		if entry := ix.byName[pod.Spec.NodeName]; entry != nil && pod.DeletionTimestamp == nil && !podutil.IsPodTerminal(pod) {
			ix.podClasses.join(pod, entry)
		}
	}
	return &Meter{
		features:    feature.NewSchedulerFeaturesFromGates(utilfeature.DefaultFeatureGate),
		index:       ix,
		domainNames: map[*domainMap][]string{},
	}
}

// Measure returns the skew under each of the pod's constraints, in their order. The pod stands for
// its workload: it is counted only if NewMeter counted it. The system defaults, which are only a
// score, are left out, and so are the domains that a Pending pod would wait for.
func (meter *Meter) Measure(pod *v1.Pod, settings Settings) ([]Skew, error) {
	own := pod.Spec.TopologySpreadConstraints
	r := Resolver{Settings: settings, Features: meter.features, DefaultSelector: meter.DefaultSelector}
	constraints, err := r.Constraints(pod)
	if err != nil || len(constraints) == 0 {
		return nil, err
	}
	// The time only tells a joining node from one in an outage, and with no wait both count alike.
	requirements := newNodeRequirements(klog.Background(), pod, meter.features, time.Time{})

	skews := make([]Skew, len(constraints))
	for i, c := range constraints {
		s := Skew{Index: -1, TopologyKey: c.key, MaxSkew: c.maxSkew, Hard: c.hard, Selector: c.selector}
		usableOnly, written := c, c
		if len(own) > 0 {
			s.Index, written.taints = i, ptr.Deref(own[i].NodeTaintsPolicy, taintsUnset)
		}
		if written.taints == taintsUnset {
			written.taints = v1.NodeInclusionPolicyIgnore
		}
		if usableOnly.taints == v1.NodeInclusionPolicyIgnore {
			usableOnly.taints = taintsUnset
		}
		var replacing rollout
		if !c.hard && c.perRevision {
			replacing = meter.Rollouts.of(pod, constraints)
		}
		s.Usable = meter.distribution(newTerm(usableOnly, replacing, pod, meter.index, domainMapFor(meter.index, requirements, usableOnly, constraints)))
		s.AsWritten = meter.distribution(newTerm(written, rollout{}, pod, meter.index, domainMapFor(meter.index, requirements, written, constraints)))
		skews[i] = s
	}
	return skews, nil
}

func (meter *Meter) distribution(t term) Distribution {
	m := t.counts.domainMap
	if m.countedDomains == 0 {
		return Distribution{}
	}
	names := meter.namesOf(m, t.key)
	d := Distribution{Domains: int(m.countedDomains), Pods: make(map[string]int32, len(t.counts.pods)), Least: t.counts.least(nil)}
	fullest := domainID(slices.Index(m.domainEligibility, usable))
	for domain, pods := range t.counts.pods {
		d.Pods[names[domain]] = pods
		if pods > d.Most || pods == d.Most && domain < fullest {
			d.Most, fullest = pods, domain
		}
	}
	d.Fullest, d.Skew = names[fullest], d.Most-t.bound.globalMinimum
	for domain, eligibility := range m.domainEligibility {
		if eligibility == usable && t.counts.pods[domainID(domain)] == d.Least {
			d.Emptiest = names[domain]
			break
		}
	}
	return d
}

func (meter *Meter) namesOf(m *domainMap, key string) []string {
	names, ok := meter.domainNames[m]
	if ok {
		return names
	}
	if len(meter.domainNames) == maxDomainMaps {
		clear(meter.domainNames)
	}
	names = make([]string, len(m.domainEligibility))
	for position, domain := range m.domainOf {
		if domain != noDomain && names[domain] == "" {
			names[domain] = meter.index.nodes[position].node.Labels[key]
		}
	}
	meter.domainNames[m] = names
	return names
}
