# Runs `evenkeel audit` as a Sonobuoy plugin. docs/audit.md has the commands.
sonobuoy-config:
  driver: Job
  plugin-name: evenkeel-audit
  description: Finds placement trouble, each finding with its numbers and a fix.
  result-format: manual
  result-files: [evenkeel-audit.yaml]
# A podSpec replaces Sonobuoy's default whole, so this one repeats the account and the restart policy.
podSpec:
  serviceAccountName: sonobuoy-serviceaccount
  restartPolicy: Never
  containers: []
  nodeSelector: {kubernetes.io/os: linux}
  # Edit these to match your taints, and AggregatorTolerations in config.json likewise.
  tolerations:
  - {key: node-role.kubernetes.io/control-plane, operator: Exists}
  - {key: node-role.kubernetes.io/controlplane, operator: Exists}
  - {key: node-role.kubernetes.io/master, operator: Exists}
  - {key: node-role.kubernetes.io/etcd, operator: Exists}
  - {key: CriticalAddonsOnly, operator: Exists}
spec:
  name: plugin
  # Set this to the image that you built and pushed.
  image: evenkeel:dev
  command: [evenkeel]
  args: [audit, --output=sonobuoy, --fail-on=warning]
  resources:
    requests: {cpu: 100m, memory: 256Mi}
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    readOnlyRootFilesystem: true
    allowPrivilegeEscalation: false
    capabilities: {drop: [ALL]}
    seccompProfile: {type: RuntimeDefault}
  volumeMounts:
  - {name: results, mountPath: /tmp/sonobuoy/results}
