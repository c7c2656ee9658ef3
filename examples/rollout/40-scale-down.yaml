# The ReplicaSet controller knows nothing of zones when it picks pods to delete. Evenkeel has given
# each pod a deletion cost that keeps them even.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 12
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
