# 40 backends fill 10 nodes.
apiVersion: v1
kind: Node
metadata:
  name: worker
  annotations:
    evenkeel.dev/replicas: "10"
status:
  capacity: {cpu: "16", memory: 32Gi, pods: "110"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: backend
spec:
  replicas: 40
  selector:
    matchLabels: {app: backend}
  template:
    metadata:
      labels: {app: backend}
    spec:
      containers:
      - name: backend
        image: nginx
        resources:
          requests: {cpu: 10m, memory: 8Gi}
