{apiVersion: v1, kind: Node, metadata: {name: node-2, annotations: {evenkeel.dev/action: delete}}}
