# Three zones of 10 nodes.
apiVersion: v1
kind: Node
metadata:
  name: worker-a
  labels: {topology.kubernetes.io/zone: a}
  annotations:
    evenkeel.dev/replicas: "10"
status:
  capacity: {cpu: "16", memory: 64Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: worker-b
  labels: {topology.kubernetes.io/zone: b}
  annotations:
    evenkeel.dev/replicas: "10"
status:
  capacity: {cpu: "16", memory: 64Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: worker-c
  labels: {topology.kubernetes.io/zone: c}
  annotations:
    evenkeel.dev/replicas: "10"
status:
  capacity: {cpu: "16", memory: 64Gi, pods: "110"}
