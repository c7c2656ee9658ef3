apiVersion: v1
kind: Node
metadata: {name: shared, labels: {pool: shared}, annotations: {evenkeel.dev/replicas: "3"}}
status: {capacity: {cpu: "4", memory: 8Gi, pods: "234", example.com/listed: "1"}}
---
{apiVersion: v1, kind: Node, metadata: {name: web}, status: {capacity: {cpu: "4", memory: 8Gi}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {nodeName: web, containers: [{name: main, image: web}]}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: batch}
spec:
  replicas: 3
  selector: {matchLabels: {app: batch}}
  template:
    metadata: {labels: {app: batch}}
    spec:
      schedulerName: batch
      nodeSelector: {pool: shared}
      # A constraint that every node meets takes the place of the default ones, which would outweigh the packing.
      topologySpreadConstraints: [{maxSkew: 9, topologyKey: pool, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: batch}}}]
      containers: [{name: main, image: batch, resources: {limits: {cpu: "1", memory: 2Gi, example.com/listed: "1", example.com/unlisted: "1"}}}]
