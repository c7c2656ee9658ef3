apiVersion: v1
kind: Node
metadata:
  generateName: node-
  labels:
    topology.kubernetes.io/zone: zone-{{ Mod .Index 3 }}
    family: family-{{ Mod .Index 4 }}
status:
  capacity: {pods: "234", cpu: "16", memory: 64Gi}
  conditions: [{type: Ready, status: "True"}]
