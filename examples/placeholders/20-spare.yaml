# Placeholders do nothing but ask for room. While they wait, an autoscaler adds nodes.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: placeholder
value: -1
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: placeholder
spec:
  replicas: 12
  selector:
    matchLabels: {app: placeholder}
  template:
    metadata:
      labels: {app: placeholder}
    spec:
      priorityClassName: placeholder
      terminationGracePeriodSeconds: 0
      containers:
      - name: placeholder
        image: pause:3.10
        resources:
          requests: {cpu: 10m, memory: 8Gi}
