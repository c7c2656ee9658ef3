# On AWS, this node's kubelet advertises as many pods as it has network addresses for.
apiVersion: v1
kind: Node
metadata:
  name: worker
  labels:
    node.kubernetes.io/instance-type: m7a.4xlarge
status:
  capacity: {cpu: "16", memory: 64Gi, pods: "234"}
