# Their requests are small, so the stock scheduler puts all 200 on the one node. Evenkeel stops at
# 110, the most that Kubernetes recommends for a node.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
spec:
  replicas: 200
  selector:
    matchLabels: {app: api}
  template:
    metadata:
      labels: {app: api}
    spec:
      containers:
      - name: api
        image: nginx
        resources:
          requests: {cpu: 10m, memory: 16Mi}
