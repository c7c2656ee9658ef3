apiVersion: batch/v1
kind: Job
metadata:
  name: train
  annotations: {evenkeel.dev/action: delete}
---
apiVersion: v1
kind: Node
metadata:
  name: node-1
  annotations: {evenkeel.dev/action: delete}
