apiVersion: v1
kind: Pod
metadata: {name: critical, labels: {app: critical}}
spec:
  priorityClassName: critical
  containers: [{name: app, image: app, resources: {requests: {cpu: "1"}}}]
