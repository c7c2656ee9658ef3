apiVersion: v1
kind: Node
metadata:
  name: spare
  annotations: {evenkeel.dev/like: a, evenkeel.dev/replicas: "2"}
---
apiVersion: v1
kind: Node
metadata:
  annotations: {evenkeel.dev/selector: topology.kubernetes.io/zone, evenkeel.dev/action: recover}
