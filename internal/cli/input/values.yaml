# The defaults of manifests/chart/values.yaml that bear on the scheduler's config.
schedulerNames: [evenkeel]
spread: {softSpread: Enforce, perRevision: true, deletionCost: true, outageWait: 0s, claimWait: 1h, defaultingType: System, defaultConstraints: []}
density:
  mode: Enforce
  podsPerCore: 0
  maxStarting: 0
  reserved: {cpu: "0", memory: "0"}
  allowKarpenterDisruption: false
  allowClusterAutoscalerScaleDown: false
  rules: []
preemption: {budgetOverridePriority: 2000000000, displacePlaceholders: true}
health: {silentAfter: 25s, rejections: 3}
profile: {}
profiles: {}
extraConfig: {}
clientConnection: {qps: 500, burst: 1000}
leaderElection: {resourceNamespace: kube-system, leaseDuration: 15s, renewDeadline: 10s, retryPeriod: 2s}

# The chart's other values, which are passed over.
admission:
affinity:
cleanup:
extraArgs:
extraEnv:
extraVolumeMounts:
extraVolumes:
flowSchemas:
fullnameOverride:
global:
image:
imagePullSecrets:
logLevel:
metrics:
nodeSelector:
podAnnotations:
podDisruptionBudget:
podLabels:
podSecurityContext:
priorityClassName:
priorityClassQuota:
replicas:
resources:
securityContext:
tolerations:
