# A new image. The stock scheduler counts the old pods, which are about to go, and often ends
# lopsided. Evenkeel spreads the new revision by itself.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 30
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      topologySpreadConstraints:
      - topologyKey: topology.kubernetes.io/zone
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {app: web}
      containers:
      - name: web
        image: nginx:1.29
        resources:
          requests: {cpu: 100m, memory: 128Mi}
