# A cluster with every awkward thing in it, the kinds in no useful order. Node c is not ready. All
# hashes are ones that this version of Kubernetes would not give.
apiVersion: v1
kind: List
items:
# A Deployment whose pods have a class, a runtime, merged matchLabelKeys and a debug container.
- apiVersion: v1
  kind: Pod
  metadata: &web
    name: web-6c8-1
    namespace: shop
    uid: web-1
    resourceVersion: "4711"
    finalizers: [example.com/never]
    labels: &webLabels {app: web, pod-template-hash: 6c8}
    managedFields: [{manager: kubelet, operation: Update}]
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-6c8, uid: web-set, controller: true}]
  spec: &webSpec
    nodeName: a
    containers: &main [{name: main, image: "app:1"}]
    ephemeralContainers: [{name: debug, image: shell}]
    serviceAccountName: missing
    priorityClassName: gold
    priority: 1000
    runtimeClassName: sandbox
    overhead: {cpu: 100m}
    topologySpreadConstraints:
    - &spread
      topologyKey: topology.kubernetes.io/zone
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      matchLabelKeys: [pod-template-hash]
      labelSelector: {matchLabels: {app: web}, matchExpressions: [{key: pod-template-hash, operator: In, values: [6c8]}]}
  status: &ready {phase: Running, conditions: [{type: Ready, status: "True"}]}
- {apiVersion: v1, kind: Pod, metadata: {<<: *web, name: web-6c8-2, uid: web-2}, spec: *webSpec, status: *ready}
- apiVersion: v1
  kind: Pod
  metadata: {<<: *web, name: web-6c8-3, uid: web-3}
  spec: {<<: *webSpec, nodeName: c}
  status: &unready {phase: Running, conditions: [{type: Ready, status: "False"}]}
- {apiVersion: v1, kind: Pod, metadata: {<<: *web, name: gone-evicted, uid: web-4}, spec: *webSpec, status: {phase: Failed}}
- apiVersion: v1
  kind: Pod
  metadata: {<<: *web, name: gone-terminating, uid: web-5, deletionTimestamp: "2024-01-01T00:00:00Z"}
  spec: *webSpec
  status: *ready
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata:
    name: web-6c8
    namespace: shop
    uid: web-set
    labels: *webLabels
    ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, uid: web, controller: true}]
  spec:
    replicas: 3
    selector: {matchLabels: *webLabels}
    template:
      metadata: {labels: *webLabels}
      spec: &webTemplate
        containers: *main
        priorityClassName: gold
        runtimeClassName: sandbox
        topologySpreadConstraints: [{<<: *spread, labelSelector: {matchLabels: {app: web}}}]
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: web, namespace: shop, uid: web, generation: 9}
  spec: {replicas: 3, selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: *webTemplate}}

# A Deployment in the middle of a rollout.
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: api, namespace: shop, uid: api}
  spec: {replicas: 2, selector: {matchLabels: {app: api}}, template: {metadata: {labels: {app: api}}, spec: &next {containers: [{name: main, image: "app:2"}]}}}
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata: &apiSet
    name: api-old
    namespace: shop
    uid: api-old
    labels: &old {app: api, pod-template-hash: old}
    ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: api, uid: api, controller: true}]
  spec: {replicas: 1, selector: {matchLabels: *old}, template: {metadata: {labels: *old}, spec: {containers: *main}}}
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata: {<<: *apiSet, name: api-new, uid: api-new, labels: &new {app: api, pod-template-hash: new}}
  spec: {replicas: 1, selector: {matchLabels: *new}, template: {metadata: {labels: *new}, spec: *next}}
- apiVersion: v1
  kind: Pod
  metadata: {name: api-old-1, namespace: shop, uid: api-1, labels: *old, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: api-old, uid: api-old, controller: true}]}
  spec: &onB {nodeName: b, containers: *main}
  status: *ready
- apiVersion: v1
  kind: Pod
  metadata: {name: api-new-1, namespace: shop, uid: api-2, labels: *new, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: api-new, uid: api-new, controller: true}]}
  spec: {<<: *next, nodeName: b}
  status: *ready

# A StatefulSet with no ControllerRevision. The volume of db-0 is in zone a, and that of db-1 is missing.
- apiVersion: apps/v1
  kind: StatefulSet
  metadata: {name: db, namespace: shop, uid: db}
  spec:
    replicas: 2
    serviceName: db
    selector: {matchLabels: {app: db}}
    template: {metadata: {labels: {app: db}}, spec: {containers: *main}}
    volumeClaimTemplates: [{metadata: {name: data}, spec: &claim {accessModes: [ReadWriteOnce], storageClassName: disk, resources: {requests: {storage: 1Gi}}}}]
  status: {replicas: 2, currentRevision: db-77f, updateRevision: db-77f}
- apiVersion: v1
  kind: Pod
  metadata: &db
    name: db-0
    namespace: shop
    uid: db-0
    labels: {app: db, controller-revision-hash: db-77f, statefulset.kubernetes.io/pod-name: db-0}
    ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: db, controller: true}]
  spec: {nodeName: a, containers: *main, volumes: [{name: data, persistentVolumeClaim: {claimName: data-db-0}}]}
  status: *ready
- apiVersion: v1
  kind: Pod
  metadata: {<<: *db, name: db-1, uid: db-1, labels: {app: db, controller-revision-hash: db-77f, statefulset.kubernetes.io/pod-name: db-1}}
  spec: {nodeName: b, containers: *main, volumes: [{name: data, persistentVolumeClaim: {claimName: data-db-1}}]}
  status: *ready
- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data-db-0, namespace: shop, uid: claim-0}, spec: {<<: *claim, volumeName: disk-0}}
- apiVersion: v1
  kind: PersistentVolume
  metadata: {name: disk-0, uid: disk-0, finalizers: [kubernetes.io/pv-protection]}
  spec:
    accessModes: [ReadWriteOnce]
    capacity: {storage: 1Gi}
    claimRef: {namespace: shop, name: data-db-0, uid: claim-0}
    csi: {driver: disk.example.com, volumeHandle: "0"}
    nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [a]}]}]}}

# A privileged DaemonSet with no ControllerRevision.
- apiVersion: apps/v1
  kind: DaemonSet
  metadata: {name: agent, namespace: kube-system, uid: agent}
  spec: {selector: {matchLabels: {app: agent}}, template: {metadata: {labels: {app: agent}}, spec: &host {hostNetwork: true, containers: [{name: main, image: agent, securityContext: {privileged: true}}]}}}
- apiVersion: v1
  kind: Pod
  metadata: &agent
    name: agent-a
    namespace: kube-system
    uid: agent-a
    labels: {app: agent, controller-revision-hash: 59c}
    ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: agent, uid: agent, controller: true}]
  spec: {<<: *host, nodeName: a}
  status: *ready
- {apiVersion: v1, kind: Pod, metadata: {<<: *agent, name: agent-b, uid: agent-b}, spec: {<<: *host, nodeName: b}, status: *ready}
- {apiVersion: v1, kind: Pod, metadata: {<<: *agent, name: agent-c, uid: agent-c}, spec: {<<: *host, nodeName: c}, status: *unready}

# A CronJob's Job that is long past its deadline, with one of its two pods done.
- {apiVersion: batch/v1, kind: CronJob, metadata: {name: report, namespace: shop, uid: cron}}
- apiVersion: batch/v1
  kind: Job
  metadata: {name: report-1, namespace: shop, uid: job, ownerReferences: [{apiVersion: batch/v1, kind: CronJob, name: report, uid: cron, controller: true}]}
  spec:
    parallelism: 2
    completions: 2
    activeDeadlineSeconds: 60
    selector: {matchLabels: &jobLabels {batch.kubernetes.io/controller-uid: job}}
    template: {metadata: {labels: *jobLabels}, spec: {restartPolicy: Never, containers: *main}}
  status: {startTime: "2024-01-01T00:00:00Z", active: 1, succeeded: 1}
- apiVersion: v1
  kind: Pod
  metadata: &job {name: report-1-a, namespace: shop, uid: job-1, labels: *jobLabels, ownerReferences: [{apiVersion: batch/v1, kind: Job, name: report-1, uid: job, controller: true}]}
  spec: {<<: &onA {nodeName: a, containers: *main}, restartPolicy: Never}
  status: *ready
- {apiVersion: v1, kind: Pod, metadata: {<<: *job, name: gone-done, uid: job-2}, spec: *onA, status: {phase: Succeeded}}

# Owners of unknown kinds, a static pod's mirror and a pod with no owner.
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata: {name: canary-9, namespace: shop, uid: canary-set, ownerReferences: [{apiVersion: argoproj.io/v1alpha1, kind: Rollout, name: canary, uid: canary, controller: true}]}
  spec: {replicas: 1, selector: {matchLabels: {app: canary}}, template: {metadata: {labels: {app: canary}}, spec: {containers: *main}}}
- apiVersion: v1
  kind: Pod
  metadata: {name: canary-9-a, namespace: shop, uid: canary-1, labels: {app: canary}, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: canary-9, uid: canary-set, controller: true}]}
  spec: *onA
  status: *ready
- apiVersion: v1
  kind: Pod
  metadata: {name: kafka-0, namespace: shop, uid: kafka-0, ownerReferences: [{apiVersion: core.strimzi.io/v1beta2, kind: StrimziPodSet, name: kafka, uid: kafka, controller: true}]}
  spec: *onB
  status: *ready
- apiVersion: v1
  kind: Pod
  metadata:
    name: etcd-a
    namespace: kube-system
    uid: etcd-a
    annotations: {kubernetes.io/config.mirror: "1"}
    ownerReferences: [{apiVersion: v1, kind: Node, name: a, uid: node-a, controller: true}]
  spec: *onA
  status: *ready
- {apiVersion: v1, kind: Pod, metadata: {name: shell, namespace: shop, uid: shell}, spec: *onB, status: *ready}

- apiVersion: v1
  kind: Node
  metadata: {name: a, uid: node-a, labels: {topology.kubernetes.io/zone: a}}
  status: &up {capacity: &room {cpu: "8", memory: 16Gi, pods: "110"}, conditions: [{type: Ready, status: "True"}]}
- {apiVersion: v1, kind: Node, metadata: {name: b, uid: node-b, labels: {topology.kubernetes.io/zone: b}}, status: *up}
- apiVersion: v1
  kind: Node
  metadata: {name: c, uid: node-c, labels: {topology.kubernetes.io/zone: c}}
  spec: {taints: [{key: node.kubernetes.io/unreachable, effect: NoSchedule}, {key: node.kubernetes.io/unreachable, effect: NoExecute}]}
  status: {capacity: *room, conditions: [{type: Ready, status: Unknown}]}
- {apiVersion: v1, kind: Secret, metadata: {name: password, namespace: shop, uid: secret}}
