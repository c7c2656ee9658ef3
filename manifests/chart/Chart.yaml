apiVersion: v2
name: evenkeel
description: A Kubernetes scheduler with taint-aware spread, pod-density caps and least-harm preemption
type: application
# `make dist` sets both versions in the package.
version: 0.1.0
appVersion: dev
keywords: [scheduler, topology-spread, preemption]
