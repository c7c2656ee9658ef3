# The cluster that `hack/default-scheduler.sh kind` creates. It starts with the stock scheduler,
# because an image can be loaded only into a cluster that exists. See docs/default-scheduler.md.
apiVersion: kind.x-k8s.io/v1alpha4
kind: Cluster
name: evenkeel
nodes:
- role: control-plane
- role: worker
  labels: {topology.kubernetes.io/zone: a}
- role: worker
  labels: {topology.kubernetes.io/zone: b}
- role: worker
  labels: {topology.kubernetes.io/zone: c}
