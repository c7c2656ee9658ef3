# Every pod runs, and nothing looks wrong. `evenkeel drill --compare` shows what is.
#
# web has to stay even over the zones. The stock scheduler goes on counting a zone that is lost.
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
        whenUnsatisfiable: DoNotSchedule
        labelSelector:
          matchLabels: {app: web}
      containers:
      - name: web
        image: nginx
        resources:
          requests: {cpu: "1", memory: 2Gi}
---
# search has two replicas, but only one zone.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: search
spec:
  replicas: 2
  selector:
    matchLabels: {app: search}
  template:
    metadata:
      labels: {app: search}
    spec:
      nodeSelector: {topology.kubernetes.io/zone: a}
      containers:
      - name: search
        image: nginx
        resources:
          requests: {cpu: "1", memory: 2Gi}
---
# ledger has one replica, and a budget that never lets it go.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ledger
spec:
  replicas: 1
  selector:
    matchLabels: {app: ledger}
  template:
    metadata:
      labels: {app: ledger}
    spec:
      containers:
      - name: ledger
        image: nginx
        resources:
          requests: {cpu: "1", memory: 2Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ledger
spec:
  minAvailable: 1
  selector:
    matchLabels: {app: ledger}
---
# cart is sound.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cart
spec:
  replicas: 6
  selector:
    matchLabels: {app: cart}
  template:
    metadata:
      labels: {app: cart}
    spec:
      containers:
      - name: cart
        image: nginx
        resources:
          requests: {cpu: "1", memory: 2Gi}
