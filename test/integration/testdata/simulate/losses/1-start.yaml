# Four nodes that mention no ephemeral storage. Each has an agent and a pod with no owner.
{apiVersion: v1, kind: Node, metadata: {name: node, annotations: {evenkeel.dev/replicas: "4"}}, status: {capacity: {cpu: "16", memory: 64Gi}}}
---
apiVersion: v1
kind: PodList
items:
- {metadata: {name: tainted}, spec: {nodeName: node-0, containers: &main [{name: main, image: app}]}}
- {metadata: {name: drained}, spec: {nodeName: node-1, containers: *main}}
- {metadata: {name: guarded, labels: {app: guarded}}, spec: {nodeName: node-1, containers: *main}}
- {metadata: {name: deleted}, spec: {nodeName: node-2, containers: *main}}
- {metadata: {name: patient}, spec: {nodeName: node-3, containers: *main, tolerations: [{operator: Exists}]}}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: guarded}, spec: {minAvailable: 1, selector: {matchLabels: {app: guarded}}}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec:
      containers: [{name: main, image: agent}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 12
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      nodeSelector: {kubernetes.io/hostname: node-3}
      containers: [{name: main, image: web, resources: {requests: {ephemeral-storage: 1Gi}}}]
