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
