apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
- schedulerName: evenkeel
  pluginConfig:
  - name: TaintAwareSpread
    args:
      defaultingType: List
      defaultConstraints:
      - {topologyKey: kubernetes.io/hostname, maxSkew: 4, whenUnsatisfiable: ScheduleAnyway}
