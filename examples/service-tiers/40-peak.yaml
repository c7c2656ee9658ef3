# It grows by 4 more, and now reporting makes way. The standard service is untouched.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: checkout
spec:
  replicas: 14
  selector:
    matchLabels: {app: checkout}
  template:
    metadata:
      labels: {app: checkout}
    spec:
      priorityClassName: critical
      containers:
      - name: checkout
        image: nginx
        resources:
          requests: {cpu: "1", memory: 2Gi}
