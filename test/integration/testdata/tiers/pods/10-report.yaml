apiVersion: v1
kind: Pod
metadata: {name: report, labels: {app: report}}
spec:
  priorityClassName: reporting
  containers: [{name: app, image: app, resources: {requests: {cpu: "1"}}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: report}
spec: {minAvailable: 1, selector: {matchLabels: {app: report}}}
