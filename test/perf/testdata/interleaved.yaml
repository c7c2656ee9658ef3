# 500 Deployments with soft zone and host spread, on nodes with density rules and 20 DaemonSets.
# Their pods arrive in turn, so no two in a row are of one workload.
- name: Interleaved
  workloadTemplate:
  - opcode: createAny
    count: 20
    namespace: apps
    templatePath: daemonset.yaml
  - opcode: createNodes
    countParam: $initNodes
    nodeTemplatePath: node.yaml
  - opcode: createPods
    countParam: $measurePods
    namespace: apps
    # The benchmark writes this template, since it has to hold the UIDs of the ReplicaSets.
    podTemplatePath: generated-pod.yaml
    collectMetrics: true
  workloads:
  - name: 500Nodes
    params: {initNodes: 500, measurePods: 2000}
  - name: 5000Nodes
    params: {initNodes: 5000, measurePods: 5000}
  - name: 1500Nodes
    params: {initNodes: 1500, measurePods: 5000}
  - name: 15000Nodes
    params: {initNodes: 15000, measurePods: 5000}
  - name: 150Nodes
    params: {initNodes: 150, measurePods: 1000}
  - name: 1500Nodes_Quick
    params: {initNodes: 1500, measurePods: 1000}
