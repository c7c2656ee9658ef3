# The critical service grows by 4, and takes the placeholders' room. No real pod is lost.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: checkout
spec:
  replicas: 10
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
