apiVersion: v1
kind: Pod
metadata: {name: standard-late, labels: {app: standard-late}}
spec:
  priorityClassName: standard
  containers: [{name: app, image: app, resources: {requests: {cpu: "1"}}}]
