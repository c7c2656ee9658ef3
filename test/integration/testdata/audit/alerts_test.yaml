# Run by `make test-audit-alerts`. Within 5 minutes only the autoscaler "stuck" may fire.
rule_files: [../../../../manifests/audit/prometheus/rules.yaml]
evaluation_interval: 1m
tests:
- name: the scale cannot be read while ScalingActive reads True
  interval: 1m
  input_series:
  - series: 'kube_horizontalpodautoscaler_status_condition{namespace="shop", horizontalpodautoscaler="stuck", condition="AbleToScale", status="false"}'
    values: 1x10
  - series: 'kube_horizontalpodautoscaler_status_condition{namespace="shop", horizontalpodautoscaler="stuck", condition="ScalingActive", status="false"}'
    values: 0x10
  - series: 'kube_horizontalpodautoscaler_status_condition{namespace="shop", horizontalpodautoscaler="healthy", condition="AbleToScale", status="false"}'
    values: 0x10
  alert_rule_test:
  - {eval_time: 4m, alertname: AutoscalerCannotScale, exp_alerts: []}
  - eval_time: 8m
    alertname: AutoscalerCannotScale
    exp_alerts:
    - exp_labels: {severity: critical, namespace: shop, horizontalpodautoscaler: stuck, condition: AbleToScale, status: "false"}
      exp_annotations:
        summary: Autoscaler shop/stuck cannot read or write its target's scale.
        description: evenkeel audit -n shop names the cause, and prints the command to scale by hand.
- name: no metrics
  interval: 1m
  input_series:
  - series: 'kube_horizontalpodautoscaler_status_condition{namespace="shop", horizontalpodautoscaler="stuck", condition="ScalingActive", status="false"}'
    values: 1x10
  - series: 'kube_horizontalpodautoscaler_status_current_replicas{namespace="shop", horizontalpodautoscaler="stuck"}'
    values: 3x10
  - series: 'kube_horizontalpodautoscaler_status_condition{namespace="shop", horizontalpodautoscaler="at-zero", condition="ScalingActive", status="false"}'
    values: 1x10
  - series: 'kube_horizontalpodautoscaler_status_current_replicas{namespace="shop", horizontalpodautoscaler="at-zero"}'
    values: 0x10
  alert_rule_test:
  - {eval_time: 4m, alertname: AutoscalerHasNoMetrics, exp_alerts: []}
  - eval_time: 8m
    alertname: AutoscalerHasNoMetrics
    exp_alerts:
    - exp_labels: {severity: warning, namespace: shop, horizontalpodautoscaler: stuck, condition: ScalingActive, status: "false"}
      exp_annotations:
        summary: Autoscaler shop/stuck has no metrics.
        description: evenkeel audit -n shop names the cause, and prints the command to scale by hand.
- name: over the target and not scaling
  interval: 1m
  input_series:
  - series: 'kube_horizontalpodautoscaler_status_current_replicas{namespace="shop", horizontalpodautoscaler="stuck"}'
    values: 3x10
  - series: 'kube_horizontalpodautoscaler_spec_max_replicas{namespace="shop", horizontalpodautoscaler="stuck"}'
    values: 10x10
  - series: 'kube_horizontalpodautoscaler_status_target_metric{namespace="shop", horizontalpodautoscaler="stuck", metric_name="cpu", metric_target_type="utilization"}'
    values: 96x10
  - series: 'kube_horizontalpodautoscaler_spec_target_metric{namespace="shop", horizontalpodautoscaler="stuck", metric_name="cpu", metric_target_type="utilization"}'
    values: 80x10
  - series: 'kube_horizontalpodautoscaler_status_current_replicas{namespace="shop", horizontalpodautoscaler="within-tolerance"}'
    values: 3x10
  - series: 'kube_horizontalpodautoscaler_spec_max_replicas{namespace="shop", horizontalpodautoscaler="within-tolerance"}'
    values: 10x10
  - series: 'kube_horizontalpodautoscaler_status_target_metric{namespace="shop", horizontalpodautoscaler="within-tolerance", metric_name="cpu", metric_target_type="utilization"}'
    values: 86x10
  - series: 'kube_horizontalpodautoscaler_spec_target_metric{namespace="shop", horizontalpodautoscaler="within-tolerance", metric_name="cpu", metric_target_type="utilization"}'
    values: 80x10
  - series: 'kube_horizontalpodautoscaler_status_current_replicas{namespace="shop", horizontalpodautoscaler="at-max"}'
    values: 10x10
  - series: 'kube_horizontalpodautoscaler_spec_max_replicas{namespace="shop", horizontalpodautoscaler="at-max"}'
    values: 10x10
  - series: 'kube_horizontalpodautoscaler_status_target_metric{namespace="shop", horizontalpodautoscaler="at-max", metric_name="cpu", metric_target_type="utilization"}'
    values: 96x10
  - series: 'kube_horizontalpodautoscaler_spec_target_metric{namespace="shop", horizontalpodautoscaler="at-max", metric_name="cpu", metric_target_type="utilization"}'
    values: 80x10
  - series: 'kube_horizontalpodautoscaler_status_current_replicas{namespace="shop", horizontalpodautoscaler="scaling"}'
    values: 3 3 3 3 3 4 4 4 4 4 4
  - series: 'kube_horizontalpodautoscaler_spec_max_replicas{namespace="shop", horizontalpodautoscaler="scaling"}'
    values: 10x10
  - series: 'kube_horizontalpodautoscaler_status_target_metric{namespace="shop", horizontalpodautoscaler="scaling", metric_name="cpu", metric_target_type="utilization"}'
    values: 96x10
  - series: 'kube_horizontalpodautoscaler_spec_target_metric{namespace="shop", horizontalpodautoscaler="scaling", metric_name="cpu", metric_target_type="utilization"}'
    values: 80x10
  alert_rule_test:
  - {eval_time: 4m, alertname: AutoscalerNotScaling, exp_alerts: []}
  - eval_time: 8m
    alertname: AutoscalerNotScaling
    exp_alerts:
    - exp_labels: {severity: critical, namespace: shop, horizontalpodautoscaler: stuck}
      exp_annotations:
        summary: Autoscaler shop/stuck is over its target and below maxReplicas, and has not scaled for 5 minutes.
        description: evenkeel audit -n shop names the cause, and prints the command to scale by hand.
- name: behavior.scaleUp, with the container label of kube-state-metrics v2.19
  interval: 1m
  input_series:
  # The controller hung just after it had asked for more replicas.
  - series: 'kube_horizontalpodautoscaler_status_current_replicas{namespace="shop", horizontalpodautoscaler="stuck"}'
    values: 3x70
  - series: 'kube_horizontalpodautoscaler_status_desired_replicas{namespace="shop", horizontalpodautoscaler="stuck"}'
    values: 7x70
  - series: 'kube_horizontalpodautoscaler_spec_max_replicas{namespace="shop", horizontalpodautoscaler="stuck"}'
    values: 10x70
  - series: 'kube_horizontalpodautoscaler_status_condition{namespace="shop", horizontalpodautoscaler="stuck", condition="ScalingLimited", status="true"}'
    values: 1x70
  - series: 'kube_horizontalpodautoscaler_status_target_metric{namespace="shop", horizontalpodautoscaler="stuck", metric_name="cpu", metric_target_type="utilization", container="app"}'
    values: 96x70
  - series: 'kube_horizontalpodautoscaler_spec_target_metric{namespace="shop", horizontalpodautoscaler="stuck", metric_name="cpu", metric_target_type="utilization", container="app"}'
    values: 80x70
  - series: 'kube_horizontalpodautoscaler_status_current_replicas{namespace="shop", horizontalpodautoscaler="held-by-policy"}'
    values: 3x70
  - series: 'kube_horizontalpodautoscaler_status_desired_replicas{namespace="shop", horizontalpodautoscaler="held-by-policy"}'
    values: 3x70
  - series: 'kube_horizontalpodautoscaler_spec_max_replicas{namespace="shop", horizontalpodautoscaler="held-by-policy"}'
    values: 10x70
  - series: 'kube_horizontalpodautoscaler_status_condition{namespace="shop", horizontalpodautoscaler="held-by-policy", condition="ScalingLimited", status="true"}'
    values: 1x70
  - series: 'kube_horizontalpodautoscaler_status_target_metric{namespace="shop", horizontalpodautoscaler="held-by-policy", metric_name="cpu", metric_target_type="utilization", container="app"}'
    values: 96x70
  - series: 'kube_horizontalpodautoscaler_spec_target_metric{namespace="shop", horizontalpodautoscaler="held-by-policy", metric_name="cpu", metric_target_type="utilization", container="app"}'
    values: 80x70
  - series: 'kube_horizontalpodautoscaler_status_current_replicas{namespace="shop", horizontalpodautoscaler="stabilizing"}'
    values: 3x70
  - series: 'kube_horizontalpodautoscaler_status_desired_replicas{namespace="shop", horizontalpodautoscaler="stabilizing"}'
    values: 3x70
  - series: 'kube_horizontalpodautoscaler_spec_max_replicas{namespace="shop", horizontalpodautoscaler="stabilizing"}'
    values: 10x70
  - series: 'kube_horizontalpodautoscaler_status_condition{namespace="shop", horizontalpodautoscaler="stabilizing", condition="ScalingLimited", status="true"}'
    values: 0x70
  - series: 'kube_horizontalpodautoscaler_status_target_metric{namespace="shop", horizontalpodautoscaler="stabilizing", metric_name="cpu", metric_target_type="utilization", container="app"}'
    values: 96+1x70
  - series: 'kube_horizontalpodautoscaler_spec_target_metric{namespace="shop", horizontalpodautoscaler="stabilizing", metric_name="cpu", metric_target_type="utilization", container="app"}'
    values: 80x70
  promql_expr_test:
  - eval_time: 60m
    expr: count by (alertname, horizontalpodautoscaler) (ALERTS{alertstate="firing"})
    exp_samples:
    - {labels: '{alertname="AutoscalerNotScaling", horizontalpodautoscaler="stuck"}', value: 1}
  - eval_time: 70m
    expr: count by (alertname, horizontalpodautoscaler) (ALERTS{alertstate="firing"})
    exp_samples:
    - {labels: '{alertname="AutoscalerNotScaling", horizontalpodautoscaler="stuck"}', value: 1}
    - {labels: '{alertname="AutoscalerStaysOverTarget", horizontalpodautoscaler="stabilizing"}', value: 1}
