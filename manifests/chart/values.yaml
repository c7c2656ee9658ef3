# docs/configuration.md describes every value. An unknown key is an error.

image:
  # No image is published: build one, and name it here.
  repository: evenkeel
  # By default the chart's appVersion. A digest (sha256:...) takes the place of the tag.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The values of spec.schedulerName to serve. Each gets a profile, with the args below unless `profiles` has others.
schedulerNames: [evenkeel]

# The args of TaintAwareSpread: docs/spread.md.
spread:
  softSpread: Enforce
  perRevision: true
  deletionCost: true
  # Apart, Even or Score. Unset: Apart, except without workloadAware or where the pod or the profile has preferences of its own.
  replicaSpread: null
  # Unset: true, unless softSpread is Score.
  workloadAware: null
  outageWait: 0s
  claimWait: 1h
  # Unset: true if the profile's NodeResourcesFit packs.
  packing: null
  defaultingType: System
  defaultConstraints: []

# The args of PodDensity: docs/density.md.
density:
  mode: Enforce
  # Unset: 110, or 250 on a node with more than 30 CPUs.
  maxPods: null
  podsPerCore: 0
  maxStarting: 0
  # Unset: true if the profile's NodeResourcesFit packs.
  packing: null
  # Unset: as spread.workloadAware.
  workloadAware: null
  reserved: {cpu: "0", memory: "0"}
  # true taints the full nodes that pods wait for, so that an autoscaler adds one, and lets the
  # scheduler patch nodes. Unset is off, but on a cluster with Karpenter you have to choose.
  signalAutoscaler: null
  # Signalled nodes are kept from being drained for consolidation or scale-down, unless these allow it.
  allowKarpenterDisruption: false
  allowClusterAutoscalerScaleDown: false
  rules: []

# The args of LeastHarmPreemption: docs/preemption.md.
preemption:
  budgetOverridePriority: 2000000000
  displacePlaceholders: true

# The args of NodeHealth: docs/health.md. 0 turns a check off.
health:
  silentAfter: 25s
  rejections: 3
  # Both unset: 90, or 0 if the profile's NodeResourcesFit packs.
  cpuPercent: null
  memoryPercent: null

# More fields for each profile: plugins, percentageOfNodesToScore, and other plugins' pluginConfig.
# To turn off the fast path (docs/fast-path.md): {plugins: {multiPoint: {disabled: [{name: EvenkeelFastPath}]}}}
profile: {}
# What one of schedulerNames has of its own, laid over spread, density, preemption, health and profile. For example:
#   packing:
#     density: {maxPods: 200}
#     profile: {pluginConfig: [{name: NodeResourcesFit, args: {scoringStrategy: {type: MostAllocated}}}]}
profiles: {}
# More fields of the KubeSchedulerConfiguration, such as extenders or parallelism.
extraConfig: {}

clientConnection:
  qps: 500
  burst: 1000
# Gives the scheduler the stock one's levels under API Priority and Fairness, so that its lease does not wait behind its binds.
flowSchemas: true

leaderElection:
  # By default the scheduler's name, or the stock scheduler's lease if default-scheduler is served.
  resourceName: ""
  resourceNamespace: kube-system
  leaseDuration: 15s
  renewDeadline: 10s
  retryPeriod: 2s

# Each is true, false, or auto: on where the cluster has MutatingAdmissionPolicy v1 (1.36 and later).
admission:
  # Writes nodeTaintsPolicy: Honor into Evenkeel's pods, for the descheduler and autoscalers.
  honorTaints: auto
  # Sends the pods of namespaces labelled evenkeel.dev/schedule=true, or with one of several schedulerNames, to Evenkeel.
  routeNamespaces: auto

# The hook that takes the autoscaler signal off the nodes, on uninstall or once it is turned off.
cleanup:
  enabled: true
  timeoutSeconds: 240
  resources:
    requests: {cpu: 10m, memory: 64Mi}

replicas: 2
priorityClassName: system-cluster-critical
# A ResourceQuota that limits nothing, without which GKE refuses the pods of a system-* class.
priorityClassQuota: true
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1
# No memory limit: each replica caches all of the cluster's pods and nodes.
resources:
  requests: {cpu: 200m, memory: 256Mi}
# The pods always tolerate Evenkeel's own taint as well.
tolerations:
- {key: node-role.kubernetes.io/control-plane, operator: Exists}
- {key: node-role.kubernetes.io/controlplane, operator: Exists}
- {key: node-role.kubernetes.io/master, operator: Exists}
- {key: node-role.kubernetes.io/etcd, operator: Exists}
- {key: CriticalAddonsOnly, operator: Exists}
nodeSelector: {}
# Unless this has a podAntiAffinity, the replicas prefer different nodes and zones.
affinity: {}
podLabels: {}
podAnnotations: {}
# No runAsUser: the image has the user 65532, and OpenShift assigns its own.
podSecurityContext:
  runAsNonRoot: true
  # auto: 65532 if you set a runAsUser, which would otherwise run in root's group.
  runAsGroup: auto
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
logLevel: 1
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
fullnameOverride: ""

metrics:
  # Serves /metrics and the probes, over HTTPS.
  port: 10259
  # RBAC subjects that may read /metrics, for a scraper other than the ServiceMonitor's.
  readers: []
  # These two need the Prometheus operator. Set the labels that your Prometheus selects by.
  serviceMonitor:
    enabled: false
    labels: {}
    interval: 30s
    # Empty: the certificate is not verified, since the scheduler makes its own at each start.
    tlsConfig: {}
  prometheusRule:
    enabled: false
    labels: {}
    # The names of alerts to leave out.
    disabled: []
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}
    annotations: {}
