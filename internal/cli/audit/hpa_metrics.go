package audit

import (
	"cmp"
	"fmt"
	"slices"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/apimachinery/pkg/api/resource"
)

// metricReading is an autoscaler's last value of a metric. ratio is that value divided by its target.
type metricReading struct {
	text  string
	ratio float64
}

// metricID pairs a metric in the spec with its entry in the status.
type metricID struct {
	source autoscalingv2.MetricSourceType
	name   string
}

// highestReading returns the metric that asks for the most replicas, or nil if none has a value.
func highestReading(hpa *autoscalingv2.HorizontalPodAutoscaler) *metricReading {
	statuses := hpa.Status.CurrentMetrics
	var readings []metricReading
	for i, spec := range hpa.Spec.Metrics {
		id, target := targetOf(spec)
		same := func(status autoscalingv2.MetricStatus) bool {
			other, _ := valueOf(status)
			return other == id
		}
		// The controller keeps the spec's order, which alone tells apart metrics that differ only in their selector.
		at := i
		if len(statuses) != len(hpa.Spec.Metrics) || statuses[i].Type != "" && !same(statuses[i]) {
			at = slices.IndexFunc(statuses, same)
		}
		if at < 0 {
			continue
		}
		_, value := valueOf(statuses[at])
		if r, ok := compare(id.name, value, target); ok {
			readings = append(readings, r)
		}
	}
	if len(readings) == 0 {
		return nil
	}
	highest := slices.MaxFunc(readings, func(a, b metricReading) int { return cmp.Compare(a.ratio, b.ratio) })
	return &highest
}

func compare(name string, value autoscalingv2.MetricValueStatus, target autoscalingv2.MetricTarget) (metricReading, bool) {
	if name == "cpu" {
		name = "CPU"
	}
	if now, want := value.AverageUtilization, target.AverageUtilization; now != nil && want != nil && *want > 0 {
		return metricReading{fmt.Sprintf("%d%% %s against a target of %d%%", *now, name, *want), float64(*now) / float64(*want)}, true
	}
	for _, pair := range [][2]*resource.Quantity{{value.AverageValue, target.AverageValue}, {value.Value, target.Value}} {
		if now, want := pair[0], pair[1]; now != nil && want != nil && want.Sign() > 0 {
			return metricReading{fmt.Sprintf("%s %s against a target of %s", now, name, want), now.AsApproximateFloat64() / want.AsApproximateFloat64()}, true
		}
	}
	return metricReading{}, false
}

func targetOf(m autoscalingv2.MetricSpec) (metricID, autoscalingv2.MetricTarget) {
	switch {
	case m.Resource != nil:
		return metricID{m.Type, string(m.Resource.Name)}, m.Resource.Target
	case m.ContainerResource != nil:
		return metricID{m.Type, string(m.ContainerResource.Name) + " of container " + m.ContainerResource.Container}, m.ContainerResource.Target
	case m.Pods != nil:
		return metricID{m.Type, m.Pods.Metric.Name}, m.Pods.Target
	case m.Object != nil:
		return metricID{m.Type, m.Object.Metric.Name}, m.Object.Target
	case m.External != nil:
		return metricID{m.Type, m.External.Metric.Name}, m.External.Target
	}
	return metricID{}, autoscalingv2.MetricTarget{}
}

func valueOf(m autoscalingv2.MetricStatus) (metricID, autoscalingv2.MetricValueStatus) {
	switch {
	case m.Resource != nil:
		return metricID{m.Type, string(m.Resource.Name)}, m.Resource.Current
	case m.ContainerResource != nil:
		return metricID{m.Type, string(m.ContainerResource.Name) + " of container " + m.ContainerResource.Container}, m.ContainerResource.Current
	case m.Pods != nil:
		return metricID{m.Type, m.Pods.Metric.Name}, m.Pods.Current
	case m.Object != nil:
		return metricID{m.Type, m.Object.Metric.Name}, m.Object.Current
	case m.External != nil:
		return metricID{m.Type, m.External.Metric.Name}, m.External.Current
	}
	return metricID{}, autoscalingv2.MetricValueStatus{}
}
