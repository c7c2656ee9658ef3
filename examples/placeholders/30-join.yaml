# Three nodes join, and the placeholders take them.
apiVersion: v1
kind: Node
metadata:
  name: worker
  annotations:
    evenkeel.dev/replicas: "13"
status:
  capacity: {cpu: "16", memory: 32Gi, pods: "110"}
