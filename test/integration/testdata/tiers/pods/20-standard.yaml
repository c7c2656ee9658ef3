apiVersion: v1
kind: Pod
metadata: {name: standard, labels: {app: standard}}
spec:
  priorityClassName: standard
  containers: [{name: app, image: app, resources: {requests: {cpu: "4"}}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: standard}
spec: {minAvailable: 1, selector: {matchLabels: {app: standard}}}
