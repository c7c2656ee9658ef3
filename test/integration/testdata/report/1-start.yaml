# Every pod has one place to go. Zone b has room for one pod, and zone c for none that may use it.
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Node
  metadata: {name: a, labels: {topology.kubernetes.io/zone: a}}
  status: {capacity: {cpu: "5", memory: 8Gi}}
- apiVersion: v1
  kind: Node
  metadata: {name: b, labels: {topology.kubernetes.io/zone: b}}
  status: {capacity: {cpu: "1", memory: 8Gi}}
- apiVersion: v1
  kind: Node
  metadata: {name: c, labels: {topology.kubernetes.io/zone: c, evenkeel.dev/max-pods: "7"}}
  spec: {unschedulable: true, taints: [{key: team, value: data, effect: NoSchedule}]}
  status: {capacity: {cpu: "8", memory: 8Gi}}
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: low}, value: -5}
- apiVersion: v1
  kind: Pod
  metadata: {name: batch}
  spec:
    nodeName: a
    priorityClassName: low
    containers: [{name: a, image: a, resources: {requests: {cpu: "1"}}}]
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: web}
  spec:
    replicas: 5
    selector: {matchLabels: {app: web}}
    template:
      metadata: {labels: {app: web}}
      spec:
        topologySpreadConstraints:
        - {topologyKey: topology.kubernetes.io/zone, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app: web}}}
        containers: [{name: a, image: a, resources: {requests: {cpu: "1"}}}]
