apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: agent-{{ .Index }}
spec:
  selector:
    matchLabels: {agent: "{{ .Index }}"}
  template:
    metadata:
      labels: {agent: "{{ .Index }}"}
    spec:
      containers:
      - name: agent
        image: agent
        resources:
          requests: {cpu: 50m, memory: 64Mi}
