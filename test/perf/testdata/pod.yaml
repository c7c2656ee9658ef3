apiVersion: v1
kind: Pod
metadata:
  generateName: app-{{ $app }}-
  labels: {app: app-{{ $app }}, pod-template-hash: first}
  ownerReferences:
  - {apiVersion: apps/v1, kind: ReplicaSet, name: app-{{ $app }}, uid: {{ $uid }}, controller: true}
spec:
  topologySpreadConstraints:
  - {topologyKey: topology.kubernetes.io/zone, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app: app-{{ $app }}}}}
  - {topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app: app-{{ $app }}}}}
  containers:
  - name: app
    image: app
    resources:
      requests: {cpu: 100m, memory: 500Mi}
