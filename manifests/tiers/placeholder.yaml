# Spare room. Make a replica as large as the largest pod that must start at once, and run as many as
# a burst needs before a new node can join.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: placeholder
spec:
  replicas: 4
  selector:
    matchLabels: {app: placeholder}
  template:
    metadata:
      labels: {app: placeholder}
    spec:
      schedulerName: evenkeel
      priorityClassName: placeholder
      terminationGracePeriodSeconds: 0
      automountServiceAccountToken: false
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: topology.kubernetes.io/zone
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {app: placeholder}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65535
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: pause
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: "1", memory: 2Gi}
        securityContext:
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
