# Two services and their placeholders fill each zone, a third each. The placeholders hold enough
# room to lose a zone.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: placeholder
value: -10
preemptionPolicy: Never
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 18
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      topologySpreadConstraints:
      - topologyKey: topology.kubernetes.io/zone
        maxSkew: 1
        whenUnsatisfiable: DoNotSchedule
        labelSelector:
          matchLabels: {app: web}
      containers:
      - name: web
        image: nginx
        resources:
          requests: {cpu: "1", memory: 2Gi}
---
# Honor tells the stock scheduler, too, to leave out a zone that is tainted.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
spec:
  replicas: 18
  selector:
    matchLabels: {app: api}
  template:
    metadata:
      labels: {app: api}
    spec:
      topologySpreadConstraints:
      - topologyKey: topology.kubernetes.io/zone
        maxSkew: 1
        whenUnsatisfiable: DoNotSchedule
        nodeTaintsPolicy: Honor
        labelSelector:
          matchLabels: {app: api}
      containers:
      - name: api
        image: nginx
        resources:
          requests: {cpu: "1", memory: 2Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: placeholder
spec:
  replicas: 18
  selector:
    matchLabels: {app: placeholder}
  template:
    metadata:
      labels: {app: placeholder}
    spec:
      priorityClassName: placeholder
      topologySpreadConstraints:
      - topologyKey: topology.kubernetes.io/zone
        maxSkew: 1
        whenUnsatisfiable: DoNotSchedule
        labelSelector:
          matchLabels: {app: placeholder}
      containers:
      - name: placeholder
        image: pause:3.10
        resources:
          requests: {cpu: "1", memory: 2Gi}
