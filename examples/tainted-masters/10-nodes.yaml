# 16 workers beside 3 masters that ordinary pods may not use.
apiVersion: v1
kind: Node
metadata:
  name: worker
  annotations:
    evenkeel.dev/replicas: "16"
status:
  capacity: {cpu: "16", memory: 64Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: master
  annotations:
    evenkeel.dev/replicas: "3"
spec:
  taints:
  - {key: node-role.kubernetes.io/control-plane, effect: NoSchedule}
status:
  capacity: {cpu: "16", memory: 64Gi, pods: "110"}
