{apiVersion: v1, kind: Node, metadata: {name: a, annotations: {evenkeel.dev/action: cordon}}}
---
{apiVersion: v1, kind: Node, metadata: {name: c, annotations: {evenkeel.dev/action: taint}}, spec: {taints: [{key: old, effect: NoSchedule}]}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: api, namespace: shop, annotations: {evenkeel.dev/action: restart}}}
---
{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent, namespace: kube-system, annotations: {evenkeel.dev/action: restart}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  replicas: 5
  strategy: {rollingUpdate: {maxUnavailable: 2}}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: main, image: "app:3"}]
