{apiVersion: v1, kind: Node, metadata: {name: node-0, annotations: {evenkeel.dev/action: taint}}, spec: {taints: [{key: out, effect: NoExecute}]}}
