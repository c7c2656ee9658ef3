# Prometheus alerts for the three causes of `evenkeel audit`'s hpa-stuck. They need kube-state-metrics v2.7 or later.
# For the Prometheus Operator, put `groups` under the `spec` of a PrometheusRule.
groups:
- name: evenkeel-autoscalers
  rules:
  # ScalingActive goes stale when the scale cannot be read, so an alert on it alone misses this.
  - alert: AutoscalerCannotScale
    expr: kube_horizontalpodautoscaler_status_condition{condition="AbleToScale", status="false"} == 1
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: Autoscaler {{ $labels.namespace }}/{{ $labels.horizontalpodautoscaler }} cannot read or write its target's scale.
      description: evenkeel audit -n {{ $labels.namespace }} names the cause, and prints the command to scale by hand.
  # A target that was scaled to zero on purpose has ScalingActive false too.
  - alert: AutoscalerHasNoMetrics
    expr: |
      kube_horizontalpodautoscaler_status_condition{condition="ScalingActive", status="false"} == 1
      and ignoring (condition, status) kube_horizontalpodautoscaler_status_current_replicas > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: Autoscaler {{ $labels.namespace }}/{{ $labels.horizontalpodautoscaler }} has no metrics.
      description: evenkeel audit -n {{ $labels.namespace }} names the cause, and prints the command to scale by hand.
  # A controller that hangs changes no condition. 1.1 is its default tolerance. The replicas are
  # compared with those of a minute ago, so that any scaling starts the 5 minutes again.
  - alert: AutoscalerNotScaling
    expr: |
      max without (metric_name, metric_target_type) (
        kube_horizontalpodautoscaler_status_target_metric / kube_horizontalpodautoscaler_spec_target_metric
      ) > 1.1
      and kube_horizontalpodautoscaler_status_current_replicas < kube_horizontalpodautoscaler_spec_max_replicas
      and kube_horizontalpodautoscaler_status_current_replicas > 0
      unless kube_horizontalpodautoscaler_status_current_replicas != kube_horizontalpodautoscaler_status_current_replicas offset 1m
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: Autoscaler {{ $labels.namespace }}/{{ $labels.horizontalpodautoscaler }} is over its target and below maxReplicas, and has not scaled for 5 minutes.
      description: evenkeel audit -n {{ $labels.namespace }} names the cause, and prints the command to scale by hand.
