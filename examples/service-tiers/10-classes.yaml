# Four service tiers. A pod that names no class has priority 0, and so ranks as standard.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: critical
value: 100000
description: Services whose outage is an incident. They may preempt every other tier.
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: standard
value: 0
description: Ordinary services. They may preempt reporting and placeholders.
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: reporting
value: -5
description: Work that can wait. It may preempt only placeholders.
---
# cluster-autoscaler adds no node for a pod below -10.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: placeholder
value: -10
preemptionPolicy: Never
description: Pods that only hold spare room, and give it up to any other pod.
