apiVersion: v1
kind: Node
metadata: {name: node, labels: {topology.kubernetes.io/zone: a}}
status: {capacity: {cpu: "5", memory: 32Gi, pods: "110"}}
