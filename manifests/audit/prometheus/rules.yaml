# Prometheus alerts for the causes of `evenkeel audit`'s hpa-stuck. They need kube-state-metrics v2.7 or later.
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
  # A controller that hangs changes no condition, and its reading stands still. 1.1 is its default tolerance.
  # Comparing with a minute ago has any scaling, or any new reading, start the 5 minutes again.
  #
  # kube-state-metrics does not export behavior.scaleUp. A policy that holds the replicas back shows as
  # ScalingLimited, unless that is left over from a lower maxReplicas. A controller that waits out a stabilization
  # window goes on writing new readings.
  #
  # From v2.19 the target metrics have a container label of their own, which replaces that of the scrape.
  - alert: AutoscalerNotScaling
    expr: |
      max without (metric_name, metric_target_type, container, exported_container) (
        kube_horizontalpodautoscaler_status_target_metric / kube_horizontalpodautoscaler_spec_target_metric
      ) > 1.1
      and ignoring (container)
        (0 < kube_horizontalpodautoscaler_status_current_replicas < kube_horizontalpodautoscaler_spec_max_replicas)
      unless ignoring (container)
        kube_horizontalpodautoscaler_status_current_replicas != kube_horizontalpodautoscaler_status_current_replicas offset 1m
      unless ignoring (container, condition, status) (
        kube_horizontalpodautoscaler_status_condition{condition="ScalingLimited", status="true"} == 1
        and ignoring (condition, status)
          kube_horizontalpodautoscaler_status_desired_replicas <= kube_horizontalpodautoscaler_status_current_replicas
          < min_over_time(kube_horizontalpodautoscaler_spec_max_replicas[1d])
      )
      unless ignoring (metric_name, metric_target_type, container, exported_container)
        kube_horizontalpodautoscaler_status_target_metric != kube_horizontalpodautoscaler_status_target_metric offset 1m
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: Autoscaler {{ $labels.namespace }}/{{ $labels.horizontalpodautoscaler }} is over its target and below maxReplicas, and has not scaled for 5 minutes.
      description: evenkeel audit -n {{ $labels.namespace }} names the cause, and prints the command to scale by hand.
  # The same for a controller that does write new readings. No stabilization window is longer than an hour.
  - alert: AutoscalerStaysOverTarget
    expr: |
      max without (metric_name, metric_target_type, container, exported_container) (
        kube_horizontalpodautoscaler_status_target_metric / kube_horizontalpodautoscaler_spec_target_metric
      ) > 1.1
      and ignoring (container)
        (0 < kube_horizontalpodautoscaler_status_current_replicas < kube_horizontalpodautoscaler_spec_max_replicas)
      unless ignoring (container)
        kube_horizontalpodautoscaler_status_current_replicas != kube_horizontalpodautoscaler_status_current_replicas offset 1m
      unless ignoring (container, condition, status)
        kube_horizontalpodautoscaler_status_condition{condition="ScalingLimited", status="true"} == 1
      and ignoring (metric_name, metric_target_type, container, exported_container)
        changes(kube_horizontalpodautoscaler_status_target_metric[10m]) > 0
    for: 65m
    labels: {severity: warning}
    annotations:
      summary: Autoscaler {{ $labels.namespace }}/{{ $labels.horizontalpodautoscaler }} is over its target and below maxReplicas, and has not scaled for over an hour.
      description: evenkeel audit -n {{ $labels.namespace }} names the cause, and prints the command to scale by hand.
