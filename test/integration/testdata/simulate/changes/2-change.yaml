# A rollout, a scale-up, and a node that gains a label and loses pod slots.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  replicas: 6
  minReadySeconds: 3600
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      schedulerName: someone-else
      priorityClassName: high
      topologySpreadConstraints:
      - {topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app: web}}}
      containers: [{name: web, image: "web:2"}]
---
apiVersion: v1
kind: Node
metadata:
  name: node-0
  labels: {gpu: "yes"}
status:
  capacity: {pods: "50"}
