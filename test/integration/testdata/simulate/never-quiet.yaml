# Nothing removes the finalizer, so the namespace never finishes being deleted.
apiVersion: v1
kind: Service
metadata: {name: stuck, namespace: stuck, finalizers: [example.com/never]}
---
apiVersion: v1
kind: Namespace
metadata:
  name: stuck
  annotations: {evenkeel.dev/action: delete}
---
# Input without a node or a workload would be refused before it ran.
apiVersion: v1
kind: Node
metadata: {name: worker}
