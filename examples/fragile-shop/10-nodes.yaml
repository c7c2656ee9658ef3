# Three zones, each with 4 nodes of 4 CPUs.
apiVersion: v1
kind: Node
metadata:
  name: a
  labels: {topology.kubernetes.io/zone: a}
  annotations:
    evenkeel.dev/replicas: "4"
status:
  capacity: {cpu: "4", memory: 16Gi}
---
apiVersion: v1
kind: Node
metadata:
  name: b
  labels: {topology.kubernetes.io/zone: b}
  annotations:
    evenkeel.dev/replicas: "4"
status:
  capacity: {cpu: "4", memory: 16Gi}
---
apiVersion: v1
kind: Node
metadata:
  name: c
  labels: {topology.kubernetes.io/zone: c}
  annotations:
    evenkeel.dev/replicas: "4"
status:
  capacity: {cpu: "4", memory: 16Gi}
