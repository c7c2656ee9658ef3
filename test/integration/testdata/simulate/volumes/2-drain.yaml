{apiVersion: v1, kind: Node, metadata: {name: a, annotations: {evenkeel.dev/action: drain}}}
