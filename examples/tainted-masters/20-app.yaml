# The stock scheduler counts the masters as empty domains, so it stops at 2 pods a worker.
# Evenkeel counts only the nodes that the pod may use.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 64
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 2
        whenUnsatisfiable: DoNotSchedule
        labelSelector:
          matchLabels: {app: web}
      containers:
      - name: web
        image: nginx
        resources:
          requests: {cpu: 10m, memory: 16Mi}
