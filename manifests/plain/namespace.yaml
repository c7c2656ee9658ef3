apiVersion: v1
kind: Namespace
metadata:
  name: evenkeel-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
