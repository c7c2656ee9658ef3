apiVersion: v1
kind: Node
metadata:
  annotations: {evenkeel.dev/selector: topology.kubernetes.io/zone=a, evenkeel.dev/action: fail}
