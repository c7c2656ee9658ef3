# Three zones, each with 3 nodes of 6 CPUs.
apiVersion: v1
kind: Node
metadata:
  name: worker-a
  labels: {topology.kubernetes.io/zone: a}
  annotations:
    evenkeel.dev/replicas: "3"
status:
  capacity: {cpu: "6", memory: 24Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: worker-b
  labels: {topology.kubernetes.io/zone: b}
  annotations:
    evenkeel.dev/replicas: "3"
status:
  capacity: {cpu: "6", memory: 24Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: worker-c
  labels: {topology.kubernetes.io/zone: c}
  annotations:
    evenkeel.dev/replicas: "3"
status:
  capacity: {cpu: "6", memory: 24Gi, pods: "110"}
