{apiVersion: v1, kind: Node, metadata: {annotations: {evenkeel.dev/selector: kubernetes.io/os, evenkeel.dev/action: fail}}}
