# Three nodes of 8 CPUs are full: 6 critical pods, 8 standard, 6 reporting and 4 placeholders.
apiVersion: v1
kind: Node
metadata:
  name: worker
  annotations:
    evenkeel.dev/replicas: "3"
status:
  capacity: {cpu: "8", memory: 32Gi, pods: "110"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: checkout
spec:
  replicas: 6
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
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: catalog
spec:
  replicas: 8
  selector:
    matchLabels: {app: catalog}
  template:
    metadata:
      labels: {app: catalog}
    spec:
      priorityClassName: standard
      containers:
      - name: catalog
        image: nginx
        resources:
          requests: {cpu: "1", memory: 2Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: reports
spec:
  replicas: 6
  selector:
    matchLabels: {app: reports}
  template:
    metadata:
      labels: {app: reports}
    spec:
      priorityClassName: reporting
      containers:
      - name: reports
        image: nginx
        resources:
          requests: {cpu: "1", memory: 2Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: placeholder
spec:
  replicas: 4
  selector:
    matchLabels: {app: placeholder}
  template:
    metadata:
      labels: {app: placeholder}
    spec:
      priorityClassName: placeholder
      containers:
      - name: placeholder
        image: pause:3.10
        resources:
          requests: {cpu: "1", memory: 2Gi}
