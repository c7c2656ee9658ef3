{apiVersion: v1, kind: Node, metadata: {name: node-3, annotations: {evenkeel.dev/action: recover}}}
