# 12 more backends get the placeholders' room at once, with no wait for a node.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: backend
spec:
  replicas: 52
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
