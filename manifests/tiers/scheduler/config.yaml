# For evenkeel-scheduler --config: the critical tier may break a disruption budget, as a last resort.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
- schedulerName: evenkeel
  pluginConfig:
  - name: LeastHarmPreemption
    args:
      budgetOverridePriority: 100000
