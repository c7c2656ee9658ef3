apiVersion: v1
kind: Pod
metadata: {name: urgent, namespace: shop}
spec:
  containers: [{name: a, image: a, resources: {requests: {cpu: "1"}}}]
