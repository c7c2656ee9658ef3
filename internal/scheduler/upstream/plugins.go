package upstream

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/imagelocality"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/podtopologyspread"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/tainttoleration"
	"k8s.io/kubernetes/pkg/scheduler/util"

	"evenkeel.dev/evenkeel/internal/placement/skew"
)

// SystemDefaultConstraints are those of PodTopologySpread under defaultingType System.
var SystemDefaultConstraints = []v1.TopologySpreadConstraint{
	{TopologyKey: v1.LabelHostname, MaxSkew: 3, WhenUnsatisfiable: v1.ScheduleAnyway},
	{TopologyKey: v1.LabelTopologyZone, MaxSkew: 5, WhenUnsatisfiable: v1.ScheduleAnyway},
}

// NewSpreadFilter returns a PodTopologySpread outside any profile, with no default constraints.
func NewSpreadFilter(ctx context.Context, handle fwk.Handle) (*podtopologyspread.PodTopologySpread, error) {
	return concrete[*podtopologyspread.PodTopologySpread](podtopologyspread.New(ctx, &config.PodTopologySpreadArgs{DefaultingType: config.ListDefaulting}, handle, Features()))
}

// NewTaintToleration returns TaintToleration with all its methods, for a plugin to embed.
func NewTaintToleration(ctx context.Context, args runtime.Object, handle fwk.Handle) (*tainttoleration.TaintToleration, error) {
	return concrete[*tainttoleration.TaintToleration](tainttoleration.New(ctx, args, handle, Features()))
}

func concrete[T fwk.Plugin](plugin fwk.Plugin, err error) (T, error) {
	typed, ok := plugin.(T)
	if err == nil && !ok {
		err = fmt.Errorf("upstream's %s is a %T", plugin.Name(), plugin)
	}
	return typed, err
}

// Lacks reports whether a refusal by NodeResourcesFit names a resource. Upstream's refusals have no
// type, so this goes by their words.
func Lacks(refusal *fwk.Status, resource v1.ResourceName) bool {
	return slices.ContainsFunc(refusal.Reasons(), func(reason string) bool {
		if resource == v1.ResourcePods {
			return reason == "Too many pods"
		}
		name, insufficient := strings.CutPrefix(reason, "Insufficient ")
		return insufficient && name == string(resource)
	})
}

// SpreadReadings takes the counts of PodTopologySpread from its state, whose fields are exported
// although its type is not.
func SpreadReadings(state fwk.CycleState, pod *v1.Pod) []skew.Reading {
	data, err := state.Read("PreFilter" + names.PodTopologySpread)
	if err != nil {
		return nil
	}
	fields := reflect.ValueOf(data).Elem()
	counts, _ := reflect.TypeAssert[[]map[string]int](fields.FieldByName("TpValueToMatchNum"))
	var readings []skew.Reading
	for i, pods := range counts {
		c := fields.FieldByName("Constraints").Index(i)
		r := skew.Reading{
			TopologyKey: c.FieldByName("TopologyKey").String(), Hard: true, Domains: map[string]skew.DomainReading{},
			MaxSkew: int(c.FieldByName("MaxSkew").Int()), MinDomains: int(c.FieldByName("MinDomains").Int()),
		}
		self, floor := 0, 0
		if selector, ok := reflect.TypeAssert[labels.Selector](c.FieldByName("Selector")); ok && selector.Matches(labels.Set(pod.Labels)) {
			self = 1
		}
		if r.TooFewDomains = len(pods) < max(1, r.MinDomains); !r.TooFewDomains {
			floor = slices.Min(slices.Collect(maps.Values(pods)))
		}
		for domain, n := range pods {
			r.Domains[domain] = skew.DomainReading{Pods: n, Skew: n + self - floor}
		}
		readings = append(readings, r)
	}
	return readings
}

// RunsPostFilter reports whether the handle's profile runs the named plugin at PostFilter. Call it after
// the profile has been built.
func RunsPostFilter(handle fwk.Handle, name string) bool {
	profile, ok := handle.(framework.Framework)
	return !ok || slices.ContainsFunc(profile.ListPlugins().PostFilter.Enabled, func(p config.Plugin) bool { return p.Name == name })
}

// NewImageLocality returns an ImageLocality outside any profile. It scores as the profile's own does, which
// the framework gives no access to.
func NewImageLocality(ctx context.Context, handle fwk.Handle) (*imagelocality.ImageLocality, error) {
	return concrete[*imagelocality.ImageLocality](imagelocality.New(ctx, nil, handle))
}

// AsksDeviceClass reports whether the pod requests an extended resource that a DeviceClass stands for.
// NodeResourcesFit then filters and scores by devices, which are not in a NodeInfo.
func AsksDeviceClass(handle fwk.Handle, pod *v1.Pod) bool {
	manager := handle.SharedDRAManager()
	if manager == nil {
		return false
	}
	for _, containers := range [][]v1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			for name := range containers[i].Resources.Requests {
				if util.IsScalarResourceName(name) && manager.DeviceClassResolver().GetDeviceClass(name) != nil {
					return true
				}
			}
		}
	}
	return false
}
